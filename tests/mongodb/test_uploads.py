"""Uploads that fail or are cancelled leave no chunk behind."""

import asyncio

import pytest
from pymongo.errors import OperationFailure

from conformance import NotFoundError, UnavailableError
from reference_providers import MongoDBProvider
from reference_providers.mongodb.connection import COMMAND_DEADLINE, typed
from tests.mongodb.support import MIB, Interrupted, save
from tests.outages.proxy import Proxy

SEVERAL_COMMANDS = b"x" * (9 * MIB)


@pytest.mark.parametrize(
    ("collection", "rule"),
    [("files.chunks", {"n": {"$lt": 33}}), ("files.files", {"length": 0}), ("files", {"size": 0})],
)
async def test_refused_by_the_server(other, raw, collection, rule):
    raw.database.command("collMod", raw[collection].name, validator=rule)
    try:
        with pytest.raises(UnavailableError, match="validation"):
            await save(other, SEVERAL_COMMANDS)
    finally:
        raw.database.command("collMod", raw[collection].name, validator={})
    assert raw.counts() == {}


async def test_a_late_refusal_and_its_clean_up_share_one_deadline(provider, monkeypatch):
    async def refuse_late(self):
        await asyncio.sleep(0.2)
        raise typed(OperationFailure("no room", 14031))

    async def note(event, seconds):
        waits.append(seconds)

    waits = []
    monkeypatch.setattr("reference_providers.mongodb.files._Upload._store", refuse_late)
    monkeypatch.setattr("reference_providers.mongodb.files.wait_for", note)
    with pytest.raises(UnavailableError, match="no room"):
        await save(provider)
    assert max(waits) < COMMAND_DEADLINE - 0.1


@pytest.mark.parametrize("lost_after", [b"files_id", b"storageKey"])
async def test_answer_lost_on_the_way(mongodb_url, place, provider, raw, lost_after, monkeypatch):
    # A disconnect gives the clean-up this long, and a second is too little for a slow server.
    monkeypatch.setattr("reference_providers.mongodb.connection._PAUSE", 20)
    with Proxy(mongodb_url) as proxy:
        async with MongoDBProvider(proxy.url, **place) as distant:
            proxy.lose_reply_to(lost_after)
            with pytest.raises(UnavailableError):
                await save(distant)
    assert raw.counts() == {}


async def test_cancelled_midway(provider, raw):
    upload = Interrupted(provider, save(provider, SEVERAL_COMMANDS), commands_allowed=1)
    await upload.held.wait()
    assert raw["files.chunks"].count_documents({}) > 0
    upload.task.cancel()
    await asyncio.wait([upload.task])
    await upload.resume()
    assert raw.counts() == {}


async def test_for_an_unknown_conversation(provider, raw):
    with pytest.raises(NotFoundError):
        await save(provider, SEVERAL_COMMANDS, conversation_id="unknown")
    assert raw.counts() == {}
