"""Raw documents against the TypeScript package's layout, in both directions."""

from datetime import timedelta

import gridfs
import pytest
import time_machine
from bson import Int64, ObjectId

from conformance import (
    Conversation,
    Event,
    EventSummary,
    FileRecord,
    Lease,
    Message,
    NewEvent,
    Task,
    TaskComment,
    TaskResult,
)
from tests.mongodb.support import NOON, save, say, tomorrow

TIMES = {"createdAt": NOON, "updatedAt": NOON}
LATER = NOON + timedelta(hours=1)
UNESCAPED = {"$set": 1, "a.b": "\x00\x01"}
COMMENT = TaskComment(id="c", task_id="t", role="user", content="why", created_at=NOON)
STORED_COMMENT = {
    "id": "c",
    "taskId": "t",
    "role": "user",
    "content": "why",
    "metadata": {},
    "createdAt": "2024-05-06T12:00:00.123Z",
}


def conversation_document(id):
    absent = dict.fromkeys(["userId", "title"])
    return {"_id": id, "agentId": "a", "metadata": UNESCAPED, "state": {}, "version": 0} | (
        absent | TIMES
    )


def message_document(id, conversation_id):
    absent = dict.fromkeys(["name", "toolCalls", "toolCallId"])
    own = {"_id": id, "conversationId": conversation_id, "role": "user", "content": "hello"}
    return own | {"files": [], "metadata": {}} | absent | TIMES


def file_document(id, key, size):
    absent = dict.fromkeys(["conversationId", "messageId", "userId", "agentId", "expiresAt"])
    own = {"_id": id, "name": "a.txt", "mimeType": "text/plain", "size": size, "storageKey": key}
    return own | {"metadata": {}, "createdAt": NOON} | absent


def task_document(id):
    absent = ["userId", "conversationId", "callbackUrl", "startedAt", "completedAt", "error"]
    own = {"_id": id, "agentId": "a", "status": "pending", "input": "go", "files": []}
    return own | {"comments": [STORED_COMMENT], "metadata": {}} | dict.fromkeys(absent) | TIMES


def result_document(id, task_id):
    own = {"_id": id, "taskId": task_id, "content": "done", "files": []}
    return own | {"metadata": {}, "usage": None, "createdAt": NOON}


def event_document(conversation_id, seq):
    own = {"conversationId": conversation_id, "seq": seq, "type": "t"}
    return own | {"data": {}, "runId": None, "createdAt": NOON}


def only(collection):
    """The one document, without its `seq`, which is a double of at least milliseconds x 1000."""
    [document] = collection.find()
    seq = document.pop("seq")
    assert type(seq) is float
    assert seq >= 1_714_996_800_123_000
    return document


@pytest.fixture
def at_noon():
    with time_machine.travel(NOON, tick=False):
        yield


@pytest.mark.usefixtures("at_noon")
class TestWhatWeWrite:
    async def test_conversation_and_message(self, provider, raw):
        conversation = await provider.create_conversation(agent_id="a", metadata=UNESCAPED)
        message = await say(provider, conversation.id)
        assert only(raw["conversations"]) == conversation_document(conversation.id)
        assert only(raw["messages"]) == message_document(message.id, conversation.id)

    async def test_a_cleared_deadline_is_removed(self, provider, conversation, raw):
        await provider.update_conversation(conversation, action_due_at=LATER)
        assert only(raw["conversations"])["actionDueAt"] == LATER
        await provider.update_conversation(conversation, action_due_at=None)
        assert "actionDueAt" not in only(raw["conversations"])

    @pytest.mark.parametrize("size", [0, 261_120, 600_000])
    async def test_file_is_in_gridfs_under_its_storage_key(self, provider, raw, size):
        content = (bytes(range(251)) * 2400)[:size]
        file = await save(provider, content)
        assert only(raw["files"]) == file_document(file.id, file.storage_key, size)
        bucket = gridfs.GridFSBucket(raw.database, raw.prefix + "files")
        with bucket.open_download_stream(file.storage_key) as stored:
            assert stored.read() == content
            assert (stored.filename, stored.chunk_size, stored.metadata) == ("a.txt", 261_120, None)
        assert "file_contents" not in raw.counts()

    async def test_task_and_result(self, provider, raw):
        task = await provider.create_task(agent_id="a", input="go")
        await provider.update_task(task.id, comments=[COMMENT])
        result = await provider.create_task_result(task_id=task.id, content="done")
        assert only(raw["tasks"]) == task_document(task.id)
        assert list(raw["task_results"].find()) == [result_document(result.id, task.id)]

    async def test_events_and_their_stream(self, provider, conversation, raw):
        await provider.events.append(conversation, [NewEvent(type="t")] * 2)
        events = list(raw["events"].find())
        assert {type(event.pop("_id")) for event in events} == {ObjectId}
        assert events == [event_document(conversation, 1), event_document(conversation, 2)]
        idle = NewEvent(type="session.status_idle", data={"stop_reason": "$end"})
        await provider.events.append(conversation, [idle])
        counters = {"lastSeq": 3, "committedSeq": 3, "stopReason": "$end", "updatedAt": NOON}
        assert list(raw["event_streams"].find()) == [{"_id": conversation, **counters}]

    async def test_lease(self, provider, raw):
        await provider.acquire_lease(key="$k", owner="$o", ttl=timedelta(hours=1))
        lease = {"owner": "$o", "expiresAt": LATER, "data": {}, "cancelRequested": False}
        assert list(raw["leases"].find()) == [{"_id": "$k", **lease}]


class TestWhatTypeScriptWrote:
    @pytest.mark.parametrize("number", [int, float, Int64])
    async def test_conversation_with_any_type_of_number(self, provider, raw, number):
        fields = {"seq": number(7), "version": number(2), "title": "", "actionDueAt": LATER}
        raw["conversations"].insert_one(conversation_document("c") | fields)
        read = await provider.get_conversation("c")
        assert type(read.version) is int
        assert read == Conversation(
            id="c",
            agent_id="a",
            metadata=UNESCAPED,
            version=2,
            action_due_at=LATER,
            created_at=NOON,
            updated_at=NOON,
        )
        assert (await provider.update_conversation_if("c", 2)).version == 3

    async def test_message_task_and_result(self, provider, raw):
        raw["messages"].insert_one(message_document("m", "c") | {"seq": 1.0})
        raw["tasks"].insert_one(task_document("t") | {"seq": 2.0})
        raw["task_results"].insert_one(result_document("r", "t"))
        times = {"created_at": NOON, "updated_at": NOON}
        assert await provider.get_message("m") == Message(
            id="m", conversation_id="c", role="user", content="hello", **times
        )
        assert await provider.get_task("t") == Task(
            id="t", agent_id="a", status="pending", input="go", comments=[COMMENT], **times
        )
        assert await provider.get_task_result("t") == TaskResult(
            id="r", task_id="t", content="done", created_at=NOON
        )
        assert (await provider.create_task_result(task_id="t", content="again")).id == "r"

    async def test_file_with_chunks_of_another_size(self, provider, raw):
        content = bytes(range(256)) * 4
        bucket = gridfs.GridFSBucket(raw.database, raw.prefix + "files", chunk_size_bytes=10)
        bucket.upload_from_stream_with_id("key", "a.txt", content)
        raw["files"].insert_one(file_document("f", "key", 1024.0))
        assert await provider.get_file("f") == FileRecord(
            id="f",
            name="a.txt",
            mime_type="text/plain",
            size=1024,
            storage_key="key",
            created_at=NOON,
        )
        assert await provider.get_file_content("f") == content
        raw["files.chunks"].delete_one({"n": 50})
        assert await provider.get_file_content("f") is None
        await provider.delete_file("f")
        assert raw.counts() == {}

    async def test_lease(self, provider, raw):
        expiry = tomorrow().replace(microsecond=0)
        stored = {"owner": "o", "expiresAt": expiry, "data": {"a": 1}, "cancelRequested": True}
        raw["leases"].insert_one({"_id": "k", **stored})
        assert (await provider.acquire_lease(key="k", owner="me")).lease == Lease(
            key="k", owner="o", expires_at=expiry, data={"a": 1}, cancel_requested=True
        )

    @pytest.mark.parametrize(
        ("stream", "summarized"),
        [
            pytest.param({"lastSeq": 5, "committedSeq": 1}, 1, id="numbers left unused"),
            pytest.param({"lastSeq": 5.0, "committedSeq": 1.0}, 1, id="doubles"),
            pytest.param({"lastSeq": 5}, 5, id="no committedSeq"),
            pytest.param({"lastSeq": 5, "committedSeq": 0}, None, id="nothing committed"),
        ],
    )
    async def test_a_stream_goes_on(self, provider, conversation, raw, stream, summarized):
        raw["event_streams"].insert_one({"_id": conversation, "stopReason": "end", **stream})
        raw["events"].insert_one(event_document(conversation, 1))
        summary = (await provider.events.summary([conversation])).get(conversation)
        assert (summary and summary.last_seq) == summarized
        [appended] = await provider.events.append(conversation, [NewEvent(type="t")])
        assert (type(appended.seq), appended.seq) == (int, 6)
        assert (await provider.events.list(conversation)).events == [
            Event(conversation_id=conversation, seq=1, type="t", created_at=NOON),
            appended,
        ]
        assert await provider.events.summary([conversation]) == {
            conversation: EventSummary(last_seq=6, stop_reason="end")
        }
