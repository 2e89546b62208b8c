"""What we store is what the TypeScript package expects to find."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from conformance import NewEvent, TaskComment
from tests.sql.databases import MOMENT

PLAIN, ESCAPED = "é\x00\x01\x010", "é\x010\x01\x01\x01\x010"


@pytest.fixture(autouse=True)
def frozen_clock():
    with time_machine.travel(MOMENT + timedelta(microseconds=999), tick=False):
        yield


@pytest.fixture
async def conversation(provider):
    return await provider.create_conversation(agent_id="agent")


def has(row, **columns):
    assert {name: row[name] for name in columns} == columns


async def test_a_conversation(database, provider):
    made = await provider.create_conversation(
        agent_id="a\x01", user_id="", title=PLAIN, metadata={"k\x01": [PLAIN]}
    )
    stored, now = database.text(PLAIN, ESCAPED), database.time(MOMENT)
    has(
        await database.row("conversations", "metadata", "state"),
        id=made.id,
        agent_id="a\x01",
        user_id=None,
        title=stored,
        metadata={database.text("k\x01", "k\x01\x01"): [stored]},
        state={},
        version=0,
        action_due_at=None,
        created_at=now,
        updated_at=now,
    )


async def test_a_message(database, provider, conversation):
    await provider.create_message(
        conversation_id=conversation.id, role="user", content=PLAIN, name=PLAIN
    )
    stored = database.text(PLAIN, ESCAPED)
    has(
        await database.row("messages", "content", "files", "metadata"),
        conversation_id=conversation.id,
        content=stored,
        name=stored,
        tool_calls=None,
        tool_call_id=None,
        files=[],
        metadata={},
    )


@pytest.mark.parametrize("size", [0, 3, 5 << 20])
async def test_a_file(database, provider, size):
    content = b"\xff" * size
    file = await provider.save_file(name=PLAIN, mime_type="a/b", content=content, expires_at=MOMENT)
    has(
        await database.row("files"),
        name=database.text(PLAIN, ESCAPED),
        size=size,
        storage_key=file.storage_key,
        expires_at=database.time(MOMENT),
    )
    assert await database.row("file_contents") == {
        "storage_key": file.storage_key,
        "content": content,
    }


async def test_a_task_and_its_result(database, provider):
    task = await provider.create_task(agent_id="agent", input=PLAIN)
    comment = TaskComment(id="c", task_id="t", role="user", content=PLAIN, created_at=MOMENT)
    await provider.update_task(task.id, error=PLAIN, comments=[comment])
    await provider.create_task_result(task_id=task.id, content=PLAIN)
    stored = database.text(PLAIN, ESCAPED)
    stored_comment = {
        "id": "c",
        "taskId": "t",
        "role": "user",
        "content": stored,
        "metadata": {},
        "createdAt": "2031-02-03T04:05:06.070Z",
    }
    row = await database.row("tasks", "files", "comments")
    has(row, status="pending", input=stored, error=stored, files=[], comments=[stored_comment])
    has(await database.row("task_results", "files"), content=stored, files=[], usage=None)


async def test_an_event_and_its_stream(database, provider, conversation):
    data = {"stop_reason": "end\x01"}
    await provider.events.append(conversation.id, [NewEvent(type="session.status_idle", data=data)])
    now = database.time(MOMENT)
    stored = {"stop_reason": database.text("end\x01", "end\x01\x01")}
    has(await database.row("events", "data"), seq=1, data=stored, run_id=None, created_at=now)
    has(await database.row("event_streams"), last_seq=1, stop_reason="end\x01", updated_at=now)


async def test_a_lease(database, provider):
    await provider.acquire_lease(key="k\x01", owner="o", ttl=timedelta(seconds=1))
    await provider.mark_lease_cancel("k\x01")
    assert await database.row("leases", "data") == {
        "key": "k\x01",
        "owner": "o",
        "expires_at": database.time(MOMENT + timedelta(seconds=1)),
        "data": {},
        "cancel_requested": 1,
    }


@pytest.mark.parametrize(
    ("moment", "text"),
    [
        (datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), "2030-01-02T03:04:05.000Z"),
        (datetime(2030, 1, 2, 3, 4, 5, 100000, tzinfo=UTC), "2030-01-02T03:04:05.100Z"),
        (datetime(1, 1, 1, tzinfo=UTC), "0001-01-01T00:00:00.000Z"),
        (datetime.max.replace(tzinfo=UTC), "9999-12-31T23:59:59.999Z"),
    ],
)
async def test_sqlite_times_are_24_characters(sqlite, moment, text):
    async with sqlite.provider() as provider:
        await provider.save_file(name="f", mime_type="a/b", content=b"", expires_at=moment)
    has(await sqlite.row("files"), expires_at=text)


async def test_sqlite_json_is_compact_text(sqlite):
    async with sqlite.provider() as provider:
        await provider.create_conversation(agent_id="agent", state={"é": [1, "\x00"]})
    has(await sqlite.row("conversations"), state='{"é":[1,"\\u0000"]}')


async def test_two_prefixes_see_nothing_of_each_other(database, provider, conversation):
    await provider.events.append(conversation.id, [NewEvent(type="t")])
    await provider.save_file(name="f", mime_type="a/b", content=b"", expires_at=MOMENT)
    await provider.acquire_lease(key="k", owner="first")
    async with database.provider(table_prefix="Other_") as other:
        assert await other.get_conversation(conversation.id) is None
        assert await other.events.prune(MOMENT + timedelta(days=1)) == 0
        assert await other.purge_expired_files(before=MOMENT) == 0
        assert await other.acquire_lease(key="k", owner="second")
        file = await other.save_file(name="f", mime_type="a/b", content=bytes(5 << 20))
        assert await other.get_file_content(file.id) == bytes(5 << 20)
    assert await provider.count_file_contents() == 1
    assert [lease.owner for lease in await provider.get_leases(["k"])] == ["first"]
