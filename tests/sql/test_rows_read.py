"""Rows that JavaScript, an old version or a hand wrote read alike alone and in their list."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance import EventSummary, Lease, NewEvent, TaskComment
from reference_providers.postgres.dialect import escape, unescape
from tests.sql.databases import MOMENT

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
PROSE = "word " * 30_000
TIMES = {"created_at": MOMENT, "updated_at": MOMENT}

ODD_ANYWHERE = [
    ({"metadata": "null", "files": "null", "tool_calls": "null"}, {}),
    ({"metadata": None, "files": None}, {}),
    ({"metadata": "[1]", "files": '{"a":1}', "tool_calls": '"x"'}, {}),
    ({"name": "", "tool_call_id": ""}, {}),
    ({"tool_calls": "[]"}, {"tool_calls": []}),
    ({"content": "null"}, {"content": ""}),
    ({"content": "42"}, {"content": "42"}),
    ({"content": "[100000000000000000000000]"}, {"content": [1e23]}),
    ({"metadata": '{"n":[1e23,9223372036854775807]}'}, {"metadata": {"n": [1e23, 2**63 - 1]}}),
    ({"metadata": '{"n":12345678901234567000}'}, {"metadata": {"n": 1.2345678901234567e19}}),
    (
        {"content": f'["{PROSE}",[12345678901234567000]]'},
        {"content": [PROSE, [1.2345678901234567e19]]},
    ),
    ({"role": "a\x1fb"}, {"role": "a\x1fb"}),
    ({"updated_at": None}, {"updated_at": EPOCH}),
    ({"created_at": None}, {"created_at": EPOCH}),
]
ODD_ON_SQLITE = [
    ({"content": "not JSON"}, {"content": "not JSON"}),
    ({"content": ""}, {"content": ""}),
    ({"content": '"a"\n"b"'}, {"content": '"a"\n"b"'}),
    ({"content": '"a","role":"system"'}, {"content": '"a","role":"system"'}),
    ({"content": '"x\\ud83d"'}, {"content": "x\ud83d"}),
    ({"metadata": '{"a":"\\udc00","b":NaN}'}, {"metadata": {"a": "\udc00", "b": None}}),
    ({"metadata": b'{"a":"\xff"}'}, {"metadata": {"a": "\ufffd"}}),
    ({"content": b"not \xff"}, {"content": "not \ufffd"}),
    ({"metadata": "{broken", "files": "1,2"}, {}),
    ({"metadata": '{"a":' + "[" * 100_000}, {}),
    ({"created_at": "2031-02-03 04:05:06"}, {"created_at": MOMENT.replace(microsecond=0)}),
    ({"created_at": "2031-02-03T09:35:06.070999+05:30"}, {}),
    ({"updated_at": "soon"}, {"updated_at": EPOCH}),
]
ODD_ON_POSTGRES = [
    ({"content": '"\\u00010\\u0001\\u0001\\u0001x"'}, {"content": "\x00\x01\x01x"}),
    ({"metadata": '{"\\u00010":1}'}, {"metadata": {"\x00": 1}}),
    ({"created_at": MOMENT + timedelta(microseconds=999)}, {}),
    ({"created_at": datetime.max}, {"created_at": datetime(9999, 12, 31, 23, 59, 59, 999000, UTC)}),
]


async def check_messages(database, cases):
    """Each odd message gets a conversation of its own, beside a plain one."""
    plain = {"role": "user", "content": '"hi"', **TIMES}
    usual = {"role": "user", "content": "hi", "metadata": {}, **TIMES}
    usual |= dict.fromkeys(["name", "tool_calls", "tool_call_id", "files"])
    async with database.provider() as provider:
        for columns, fields in cases:
            parent = (await provider.create_conversation(agent_id="agent")).id
            good = await provider.create_message(conversation_id=parent, role="user", content="ok")
            id = f"odd_{parent}"
            await database.insert("messages", id=id, conversation_id=parent, **plain | columns)
            odd = await provider.get_message(id)
            assert {name: getattr(odd, name) for name in usual} == usual | fields, columns
            listed = (await provider.get_messages(parent)).data
            assert listed in ([good, odd], [odd, good]), columns


async def test_odd_messages_on_sqlite(sqlite):
    await check_messages(sqlite, ODD_ANYWHERE + ODD_ON_SQLITE)


async def test_odd_messages_on_postgres(postgres):
    await check_messages(postgres, ODD_ANYWHERE + ODD_ON_POSTGRES)


@pytest.mark.parametrize("number", [7, 2**63 - 1, -(2**63), 2**63, -(2**63) - 1, 10**30])
async def test_only_an_integer_past_64_bits_reads_as_a_float_at_any_depth(database, number):
    value, read = number, number if -(2**63) <= number < 2**63 else float(number)
    async with database.provider() as provider:
        for depth in range(12):
            value, read = ({"k": value}, {"k": read}) if depth % 2 else ([value], [read])
            id = (await provider.create_conversation(agent_id="agent")).id
            columns = {"conversation_id": id, "created_at": MOMENT}
            content, data = json.dumps([value]), json.dumps({"k": value})
            await database.insert("messages", id=id, role="user", content=content, **columns)
            await database.insert("events", seq=1, type="t", data=data, **columns)
            found = [
                *(await provider.get_message(id)).content,
                *(await provider.get_messages(id)).data[0].content,
                (await provider.events.list(id)).events[0].data["k"],
            ]
            assert repr(found) == repr([read] * 3)


async def test_text_that_is_not_utf8_on_sqlite(sqlite):
    async with sqlite.provider() as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        await provider.create_message(conversation_id=id, role="user", content="hi")
        await sqlite.sql("UPDATE conversations SET title = CAST(x'61eda0bd' AS TEXT)")
        await sqlite.sql("UPDATE messages SET content = CAST(x'2261ff22' AS TEXT)")
        assert (await provider.get_conversations()).data[0].title == "a\ufffd\ufffd\ufffd"
        assert (await provider.update_conversation(id)).title == "a\ufffd\ufffd\ufffd"
        assert (await provider.get_messages(id)).data[0].content == "a\ufffd"


async def test_cursors_tell_old_microseconds_apart_on_postgres(postgres):
    async with postgres.provider() as provider:
        parent = (await provider.create_conversation(agent_id="agent")).id
        for id, microseconds in [("c", 900), ("a", 100), ("b", 500)]:
            moment = MOMENT + timedelta(microseconds=microseconds)
            columns = {"role": "user", "content": '""', "created_at": moment}
            await postgres.insert("messages", id=id, conversation_id=parent, **columns)
        before = await provider.get_messages(parent, before="b")
        after = await provider.get_messages(parent, after="b")
    assert [[message.id for message in page.data] for page in (before, after)] == [["a"], ["c"]]


async def test_a_task_as_javascript_writes_it(database, provider):
    comment = {"id": "c", "taskId": "t", "role": "user", "content": "hi"}
    comments = json.dumps([comment | {"createdAt": "2031-02-03T04:05:06.070Z"}, None])
    columns = {"conversation_id": "", "error": "", "comments": comments, "metadata": "null"}
    await database.insert("tasks", id="t", agent_id="a", input="", status="old", **columns)
    (task,) = (await provider.get_tasks()).data
    assert (task.status, task.conversation_id, task.error, task.metadata) == ("old", None, None, {})
    assert task.comments == [
        TaskComment(id="c", task_id="t", role="user", content="hi", created_at=MOMENT)
    ]


async def test_a_log_goes_on_from_a_co_writers_stream(database, provider):
    id = (await provider.create_conversation(agent_id="agent")).id
    await database.insert("event_streams", conversation_id=id, last_seq=0, updated_at=MOMENT)
    assert await provider.events.summary([id]) == {}
    for seq, data in enumerate(["null", '{"n":100000000000000000000000}'], 1):
        columns = {"type": "t", "data": data, "run_id": "", "created_at": MOMENT}
        await database.insert("events", conversation_id=id, seq=seq, **columns)
    await database.sql("UPDATE event_streams SET last_seq = 2, stop_reason = 'done'")
    await provider.events.append(id, [NewEvent(type="t", run_id="r")])
    events = (await provider.events.list(id)).events
    assert [(event.seq, event.data, event.run_id) for event in events] == [
        (1, {}, None),
        (2, {"n": 1e23}, None),
        (3, {}, "r"),
    ]
    assert await provider.events.summary([id]) == {id: EventSummary(last_seq=3, stop_reason="done")}


@time_machine.travel(MOMENT - timedelta(milliseconds=1), tick=False)
async def test_a_co_writers_lease_holds(database, provider):
    await database.insert("leases", key="k", owner="js", expires_at=MOMENT)
    attempt = await provider.acquire_lease(key="k", owner="python")
    assert not attempt
    assert attempt.lease == Lease(key="k", owner="js", expires_at=MOMENT)


async def test_odd_metadata_is_not_pinned(database, provider):
    for id, metadata in enumerate(['{"pinned": true}', "null", '["pinned"]', None]):
        await database.insert("conversations", id=str(id), agent_id="a", metadata=metadata, **TIMES)
    page = await provider.get_conversations(pinned_first=True)
    assert [conversation.id for conversation in page.data] == ["0", "3", "2", "1"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("beside", ["", PROSE], ids=["alone", "in prose"])
async def test_floats_of_every_size_read_back_equal(provider, sign, beside):
    numbers = [sign * float(f"1.2345678901234567e{power}") for power in range(-323, 309)]
    for some in (numbers, *([sign * n] for n in (1e16, 1e23, 1.2345678901234567e18, 5e-324))):
        state = {"n": some, "text": beside}
        id = (await provider.create_conversation(agent_id="agent", state=state)).id
        assert (await provider.get_conversation(id)).state == state
        await provider.events.append(id, [NewEvent(type="a"), NewEvent(type="b", data=state)])
        assert [event.data for event in (await provider.events.list(id)).events] == [{}, state]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(alphabet="\x00\x010a"))
def test_the_nul_escape_is_undone_exactly(text):
    assert "\x00" not in escape(text)
    assert unescape(escape(text)) == text
