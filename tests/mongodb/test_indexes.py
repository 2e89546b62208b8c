"""Indexes: what connecting creates and drops, and that each read has one."""

import asyncio
from datetime import timedelta
from itertools import product

import pytest
from motor.motor_asyncio import AsyncIOMotorClient
from pymongo import AsyncMongoClient

from conformance import NewEvent
from reference_providers import MongoDBProvider
from reference_providers.base.configuration import SchemaError
from reference_providers.mongodb.connection import Connection
from tests.mongodb.support import NOON, Recorder, save, say

NEWEST = "createdAt_-1_seq_-1"
OF_TYPESCRIPT = {
    "conversations": {
        *(f"agentId_1_{NEWEST}", f"userId_1_{NEWEST}", NEWEST),
        *("updatedAt_-1_seq_-1", "actionDueAt_1"),
    },
    "messages": {"conversationId_1_createdAt_1_seq_1"},
    "files": {"conversationId_1_createdAt_1_seq_1", "messageId_1", "expiresAt_1", "storageKey_1"},
    "files.files": {"filename_1_uploadDate_1"},
    "files.chunks": {"files_id_1_n_1"},
    "tasks": {
        *(f"agentId_1_{NEWEST}", f"userId_1_{NEWEST}", f"status_1_{NEWEST}", NEWEST),
        "conversationId_1",
    },
    "task_results": {"taskId_1"},
    "events": {"conversationId_1_seq_1", "createdAt_1"},
    "leases": {"expiresAt_1"},
}
OPTIONS = {
    **dict.fromkeys(
        ["storageKey_1", "taskId_1", "conversationId_1_seq_1", "files_id_1_n_1"], ("unique", True)
    ),
    "actionDueAt_1": ("partialFilterExpression", {"actionDueAt": {"$type": "date"}}),
}
OF_0_1 = {
    "conversations": [{"agentId": 1}, {"userId": 1}, {"createdAt": -1}],
    "messages": [{"conversationId": 1}, {"conversationId": 1, "createdAt": 1}],
    "files": [{"conversationId": 1}],
    "tasks": [{"agentId": 1}, {"userId": 1}, {"status": 1}, {"createdAt": -1}],
}


def options_of(index):
    return {name: value for name, value in index.items() if name not in ("v", "key")}


async def test_instances_that_connect_together_reconcile_an_old_database(on_blank, blank):
    old = {name: {blank[name].create_index(key) for key in keys} for name, keys in OF_0_1.items()}
    blank["tasks"].create_index("metadata.theirs")
    providers = [on_blank() for _ in range(4)]
    await asyncio.gather(*(provider.connect() for provider in providers))
    await asyncio.gather(*(provider.disconnect() for provider in providers))
    for collection, names in OF_TYPESCRIPT.items():
        found = blank[collection].index_information()
        assert not found.keys() & old.get(collection, set())
        for name in names:
            expected = dict([OPTIONS[name]]) if name in OPTIONS else {}
            if (collection, name) == ("files", "expiresAt_1"):
                expected = {"partialFilterExpression": {"expiresAt": {"$type": "date"}}}
            assert options_of(found[name]) == expected
    assert "metadata.theirs_1" in blank["tasks"].index_information()


@pytest.mark.parametrize("client_class", [AsyncMongoClient, AsyncIOMotorClient])
async def test_a_build_has_no_deadline(mongodb_url, blank, client_class):
    recorder = Recorder()
    client = client_class(mongodb_url, timeoutMS=5000, event_listeners=[recorder])
    build = {"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a_1"}]}
    connection = Connection(client, blank.database.name)
    await connection.send_patiently(build, connection.hello)
    await connection.close(client)
    assert "a_1" in blank.database["c"].index_information()
    assert "maxTimeMS" not in recorder.commands[0]


async def test_an_index_in_conflict_is_named_and_nothing_is_dropped(on_blank, blank):
    blank["conversations"].create_index("agentId")
    blank["files"].create_index("storageKey")
    provider = on_blank()
    with pytest.raises(SchemaError, match=r"agent_server_files.*storageKey_1"):
        await provider.connect()
    assert not provider.is_connected()
    assert "agentId_1" in blank["conversations"].index_information()


async def test_a_partial_index_on_the_same_keys_hides_no_message(on_blank, blank):
    key = {"conversationId": 1, "createdAt": 1, "seq": 1}
    blank["messages"].create_index(key, name="theirs", partialFilterExpression={"role": "tool"})
    async with on_blank() as provider:
        message = await say(provider, (await provider.create_conversation(agent_id="a")).id)
        assert (await provider.get_messages(message.conversation_id)).data == [message]


async def test_with_auto_index_off_nothing_is_created_and_all_works(on_blank, blank):
    async with on_blank(auto_index=False) as provider:
        assert blank.database.list_collection_names() == []
        id = (await provider.create_conversation(agent_id="a")).id
        task = await provider.create_task(agent_id="a", input="")
        file = await save(provider, conversation_id=id)
        await asyncio.gather(
            *(provider.create_task_result(task_id=task.id, content="") for _ in range(8)),
            *(provider.events.append(id, [NewEvent(type="t")] * 2) for _ in range(8)),
        )
        assert await provider.get_file_content(file.id) == b"bytes"
        assert [e.seq for e in (await provider.events.list(id)).events] == list(range(1, 17))
        assert (await provider.get_conversations(pinned_first=True)).total == 1
    assert blank["task_results"].count_documents({}) == 1
    for name in blank.database.list_collection_names():
        assert list(blank.database[name].index_information()) == ["_id_"]


def fill(raw, rows):
    """Everything in one millisecond, so that only `seq` can lead a cursor to its place."""
    times = dict.fromkeys(["createdAt", "updatedAt", "actionDueAt", "expiresAt"], NOON)
    for name in "conversations", "messages", "tasks", "files", "events", "leases":
        raw[name].insert_many(
            {"_id": str(n), "seq": n + 1, "storageKey": str(n), "status": f"status{n % 3}"}
            | dict.fromkeys(["agentId", "userId", "conversationId"], str(n % 3))
            | {"metadata": {"pinned": n in (100, 101, 102)}}
            | times
            for n in range(rows)
        )


async def read_every_way(provider):
    for order, order_by in product(["asc", "desc"], ["created_at", "updated_at"]):
        page = {"order": order, "order_by": order_by, "limit": 5}
        for only in {}, {"agent_id": "1"}, {"user_id": "1"}:
            await provider.get_conversations(**only, **page)
            await provider.get_conversations(pinned_first=True, **only, **page)
            await provider.get_tasks(**only, **page)
        await provider.get_tasks(conversation_id="1", **page)
        await provider.get_tasks(status="running", **page)
        await provider.get_messages("1", order=order, limit=5)
        await provider.list_files("1", order=order, limit=5)
        await provider.events.list("1", order=order, after=100, before=200, limit=5)
    for side, offset in product(["before", "after"], [0, 1]):
        await provider.get_messages("1", limit=5, offset=offset, **{side: "151"})
    await provider.get_conversations(action_due_before=NOON, limit=5)
    await provider.list_expired_leases(limit=5)
    await provider.get_leases(["1", "2"])
    await provider.get_task_result("1")
    await provider.get_file_content((await save(provider)).id)
    await provider.purge_expired_files(before=NOON, limit=5)
    await provider.events.prune(NOON - timedelta(days=1))
    await say(provider, "299")
    await provider.delete_conversation("299")


async def test_no_read_examines_much_more_than_it_returns(mongodb_url, place, provider, raw):
    fill(raw, 300)
    recorder = Recorder()
    async with (
        AsyncMongoClient(mongodb_url, event_listeners=[recorder]) as client,
        MongoDBProvider(client=client, **place) as watched,
    ):
        await read_every_way(watched)
    finds = [command for command in recorder.commands if "find" in command]
    assert len(finds) > 70
    for command in finds:
        query = {key: value for key, value in command.items() if key[0] != "$" and key != "lsid"}
        work = raw.database.command("explain", query, verbosity="executionStats")["executionStats"]
        assert max(work["totalKeysExamined"], work["totalDocsExamined"]) <= 15, query
