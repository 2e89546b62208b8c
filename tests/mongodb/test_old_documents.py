"""Documents as 0.1.x wrote them, and values that JSON does not have."""

import json
from datetime import UTC, datetime

import pytest
from bson import Binary, Code, DatetimeMS, Decimal128, Int64, MinKey, ObjectId, Regex, Timestamp

from conformance import NewEvent, NotFoundError
from tests.mongodb.support import NOON, say

OLD = {"metadata": None, "createdAt": NOON, "updatedAt": NOON}
ODD_VALUES = {
    "date": (NOON, "2024-05-06T12:00:00.123Z"),
    "latest JavaScript date": (DatetimeMS(8_640_000_000_000_000), "+275760-09-13T00:00:00.000Z"),
    "earliest one": (DatetimeMS(-8_640_000_000_000_000), "-271821-04-20T00:00:00.000Z"),
    "year zero": (DatetimeMS(-62_167_219_200_000), "0000-01-01T00:00:00.000Z"),
    "long": (Int64(2**60 + 1), 2**60 + 1),
    "not a number": (float("nan"), None),
    "infinities": ([float("inf"), float("-inf"), 1.5], [None, None, 1.5]),
    "id": (ObjectId("0123456789abcdef01234567"), "0123456789abcdef01234567"),
    "buffer": (b"\x00\xff", "AP8="),
    "uuid": (Binary(b"\x00" * 16, 4), "AAAAAAAAAAAAAAAAAAAAAA=="),
    "decimal": (Decimal128("1.10"), {"$numberDecimal": "1.10"}),
    "regex": (Regex("(", "i"), {"$regularExpression": {"pattern": "(", "options": "i"}}),
    "timestamp": (Timestamp(1, 2), {"$timestamp": {"t": 1, "i": 2}}),
    "code": (Code("f()"), {"$code": "f()"}),
    "least key": (MinKey(), {"$minKey": 1}),
}


def old_conversation(id, **fields):
    return {"_id": id, "agentId": "a", "userId": None, "title": None, "state": {}} | OLD | fields


@pytest.mark.parametrize("beside", [{}, {"$ref": "x", "$id": 1}], ids=["alone", "with $ref"])
async def test_bson_values_read_as_json(provider, raw, beside):
    for name, (stored, _) in ODD_VALUES.items():
        raw["conversations"].insert_one(old_conversation(name, state={"in": [stored], **beside}))
    listed = (await provider.get_conversations()).data
    assert {each.id: json.dumps(each.state) for each in listed} == {
        name: json.dumps({"in": [expected], **beside}) for name, (_, expected) in ODD_VALUES.items()
    }


async def test_reference_keys_stay_a_plain_dict(on_each_driver):
    provider = on_each_driver
    value = {"$ref": "x", "$id": {"$ref": "y", "$id": 2**40, "$db": None}, "$db": None}
    id = (await provider.create_conversation(agent_id="a")).id
    await provider.events.append(id, [NewEvent(type="t", data=value)])
    await provider.acquire_lease(key="k", owner="o", data=value)
    assert (await provider.update_conversation(id, state=value)).state == value
    assert (await provider.events.list(id)).events[0].data == value
    assert (await provider.acquire_lease(key="k", owner="other")).lease.data == value
    assert type((await provider.get_conversation(id)).state["$id"]["$id"]) is int


async def test_a_time_that_python_cannot_hold_reads_as_the_nearest(provider, raw):
    times = {"createdAt": DatetimeMS(-(10**15)), "actionDueAt": DatetimeMS(10**15)}
    raw["conversations"].insert_one(old_conversation("c", **times))
    [read] = (await provider.get_conversations()).data
    assert read.created_at == datetime(1, 1, 1, tzinfo=UTC)
    assert read.action_due_at == datetime(9999, 12, 31, 23, 59, 59, 999000, tzinfo=UTC)


async def test_a_missing_version_counts_as_zero(provider, raw):
    raw["conversations"].insert_one(old_conversation("c"))
    read = await provider.get_conversation("c")
    assert (read.version, read.metadata) == (0, {})
    assert await provider.update_conversation_if("c", 1) is None
    assert (await provider.update_conversation_if("c", 0)).version == 1
    assert await provider.update_conversation_if("c", 0) is None
    assert "seq" not in raw["conversations"].find_one()


async def test_a_task_without_comments_or_conversation(provider, raw):
    raw["tasks"].insert_one({"_id": "t", "agentId": "a", "status": "failed", "input": "go"} | OLD)
    [task] = (await provider.get_tasks(status="failed")).data
    assert (task.comments, task.conversation_id, task.files) == ([], None, None)


@pytest.mark.parametrize("way", ["delete_file", "delete_conversation"])
async def test_old_content_is_read_and_deleted_though_its_parent_is_gone(provider, raw, way):
    record = {"name": "n", "mimeType": "m", "size": 3, "storageKey": "k.a/b", "conversationId": "x"}
    raw["files"].insert_one({"_id": "x"} | record | OLD)
    raw["file_contents"].insert_one({"_id": "k.a/b", "content": b"old"})
    assert (await provider.list_files("x")).data[0].storage_key == "k.a/b"
    assert await provider.get_file_content("x") == b"old"
    await getattr(provider, way)("x")
    assert raw.counts() == {}


async def test_a_refused_message_leaves_old_orphans_alone(provider, raw):
    raw["messages"].insert_one({"_id": "m", "conversationId": "gone", "content": None} | OLD)
    with pytest.raises(NotFoundError):
        await say(provider, "gone")
    assert [(m.id, m.content) for m in (await provider.get_messages("gone")).data] == [("m", "")]
