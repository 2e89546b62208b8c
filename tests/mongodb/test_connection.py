"""Deadlines and cancels, which must end a caller's wait and leave the client whole."""

import asyncio
from contextlib import suppress

import pytest
from pymongo import AsyncMongoClient

from conformance import UnavailableError
from conformance.servers import LocalMongoDB
from reference_providers import MongoDBProvider
from reference_providers.mongodb.connection import Connection
from tests.mongodb.support import Recorder, say


@pytest.fixture
async def connection(mongodb_url):
    async with AsyncMongoClient(mongodb_url) as client:
        yield Connection(client, "unused")


async def test_callers_who_give_up_in_an_outage_do_not_lock_the_client():
    async def until_it_answers():
        while True:
            with suppress(UnavailableError):
                return await provider.get_conversation("id")

    with LocalMongoDB() as server:
        provider = MongoDBProvider(server.url, database="outage", auto_index=False)
        await provider.connect()
        server.kill()
        calls = [asyncio.create_task(provider.get_conversation("id")) for _ in range(20)]
        await asyncio.sleep(0.2)  # By now the driver is waiting for a server to appear.
        while sum(call.cancel() for call in calls):
            await asyncio.sleep(0)
        server.start()
        assert await asyncio.wait_for(until_it_answers(), 30) is None
        await provider.disconnect()


async def test_a_request_that_overstays_is_left_to_end_by_itself(connection):
    reply = asyncio.get_running_loop().create_future()
    with pytest.raises(UnavailableError, match="no answer"):
        await connection.call(lambda: reply, 0.01)
    assert not reply.cancelled()
    reply.set_result(None)


async def test_the_server_is_told_when_to_give_up(mongodb_url, place, conversation):
    """Or, with no majority, it would keep a connection for each write that we gave up on."""
    recorder = Recorder()
    async with (
        AsyncMongoClient(mongodb_url, event_listeners=[recorder]) as client,
        MongoDBProvider(client=client, auto_index=False, **place) as provider,
    ):
        await say(provider, conversation)
    writes = [command for command in recorder.commands if "writeConcern" in command]
    assert {"maxTimeMS" in command for command in writes} == {True}


async def test_no_clean_up_outlives_a_cancelled_disconnect(connection):
    write = connection.start(asyncio.sleep(60))
    chore = connection.start_chore(asyncio.sleep(60))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(connection.settle(), 0.01)
    write.cancel()
    await asyncio.wait([chore, write], timeout=20)
    assert chore.cancelled()
