"""A client that is given, a client that is built, and what each write asks the server for."""

import asyncio
from collections import OrderedDict
from datetime import UTC, timedelta, timezone

import pytest
from bson.codec_options import TypeDecoder, TypeRegistry
from motor.motor_asyncio import AsyncIOMotorClient
from pymongo import AsyncMongoClient

from conformance import NewEvent, NotFoundError, UnavailableError
from reference_providers import MongoDBProvider
from reference_providers.mongodb import factory, motor_factory
from tests.mongodb.support import Recorder, save, say
from tests.outages.proxy import Proxy

WRITES = {"insert", "update", "delete", "findAndModify", "bulkWrite"}


class Shouting(TypeDecoder):
    bson_type = str

    def transform_bson(self, value):
        return value.upper()


UNHELPFUL = {
    "document_class": OrderedDict,
    "type_registry": TypeRegistry([Shouting()]),
    "tz_aware": True,
    "tzinfo": timezone(timedelta(hours=5)),
    "readPreference": "secondary",
    "readConcernLevel": "available",
    "w": 0,
}


@pytest.fixture(params=[AsyncMongoClient, AsyncIOMotorClient])
def recorder_and_class(request):
    return Recorder(), request.param


@pytest.fixture
async def client(mongodb_url, recorder_and_class):
    recorder, client_class = recorder_and_class
    client = client_class(mongodb_url, event_listeners=[recorder], **UNHELPFUL)
    yield client
    if closing := client.close():
        await closing


def writes_in(recorder):
    return [command for command in recorder.commands if next(iter(command)) in WRITES]


async def test_a_given_client_is_used_whatever_its_options_and_left_open(
    client, recorder_and_class, place
):
    async with MongoDBProvider(client=client, **place) as provider:
        created = await provider.create_conversation(agent_id="a", state={"a": {"b": "c"}})
        read = await provider.get_conversation(created.id)
        assert (read, type(read.state["a"]), read.created_at.tzinfo) == (created, dict, UTC)
        await save(provider, message_id=(await say(provider, created.id)).id)
        await provider.events.append(created.id, [NewEvent(type="t")])
        assert await provider.acquire_lease(key="k", owner="o")
        await provider.delete_conversation(created.id)
        with pytest.raises(NotFoundError):
            await say(provider, created.id)
    replicated = "setName" in await client.admin.command("hello")
    recorder, _ = recorder_and_class
    assert len(writes_in(recorder)) > 8
    for command in writes_in(recorder):
        assert command["writeConcern"] == {"w": "majority" if replicated else 1, "j": True}
    assert not any(
        each.get("$readPreference") == {"mode": "secondary"} for each in recorder.commands
    )


async def test_waiting_messages_go_together_and_one_refusal_stays_apart(
    client, recorder_and_class, place, conversation
):
    recorder, _ = recorder_and_class
    async with MongoDBProvider(client=client, **place) as provider:
        *written, refused = await asyncio.gather(
            *(say(provider, id) for id in [conversation] * 30 + ["unknown"]), return_exceptions=True
        )
        assert isinstance(refused, NotFoundError)
        assert (await provider.get_messages(conversation)).data == written
    assert len(writes_in(recorder)) <= 4


@pytest.mark.parametrize("build", [factory, motor_factory])
def test_a_provider_built_outside_a_loop_serves_two_loops(store, build):
    provider = build(store)

    async def add_one():
        async with provider:
            await say(provider, (await provider.create_conversation(agent_id="a")).id)
            return (await provider.get_conversations()).total

    assert [asyncio.run(add_one()), asyncio.run(add_one())] == [1, 2]


async def test_disconnect_waits_for_a_cancelled_write_and_leaves_no_task(store, mongodb_url, place):
    async def tasks_left_by_a_cancelled_write():
        async with MongoDBProvider(mongodb_url, **place) as provider:
            write = asyncio.create_task(save(provider))
            await asyncio.sleep(0)
            write.cancel()
        return asyncio.all_tasks() - {asyncio.current_task()}

    # On a loop of its own: on this one, the fixture's client starts and ends tasks by itself.
    assert await asyncio.to_thread(asyncio.run, tasks_left_by_a_cancelled_write()) == set()
    assert await store._content_counter() == 1


@pytest.mark.parametrize("client_class", [AsyncMongoClient, AsyncIOMotorClient])
async def test_a_silent_server_fails_every_waiting_write_at_the_clients_timeout(
    mongodb_url, place, conversation, client_class
):
    with Proxy(mongodb_url) as proxy:
        client = client_class(proxy.url, timeoutMS=3000)  # Connecting must fit in it too.
        async with MongoDBProvider(client=client, auto_index=False, **place) as provider:
            proxy.black_hole()
            first = asyncio.create_task(say(provider, conversation))
            await asyncio.sleep(0.05)
            with pytest.raises(UnavailableError) as queued:
                await say(provider, conversation)
            assert first.exception() is queued.value
        proxy.restore()
        proxy.cut()
        if closing := client.close():
            await closing


async def test_a_read_is_tried_again_on_a_new_connection(mongodb_url, place, conversation):
    with Proxy(mongodb_url) as proxy:
        async with MongoDBProvider(proxy.url, **place) as provider:
            proxy.lose_reply_to(conversation.encode())
            assert (await provider.get_conversation(conversation)).id == conversation
            assert proxy.lost_replies == 1
