"""Uploads that fail or are cancelled leave no chunk behind."""

import asyncio

import pytest

from conformance import NotFoundError, UnavailableError
from reference_providers import MongoDBProvider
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


@pytest.mark.parametrize("lost_after", [b"files_id", b"storageKey"])
async def test_answer_lost_on_the_way(mongodb_url, place, provider, raw, lost_after):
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
