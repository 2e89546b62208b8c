"""MongoDB's 16 MiB: for a document, a command and a reply."""

import asyncio

import pytest

from conformance import NewEvent, StorageLimitError
from reference_providers import MongoDBProvider
from tests.mongodb.support import MIB, save, say

# Just too large for a document, which the server finds, and too large for the driver to send.
TOO_LARGE = [16 * MIB - 40, 17 * MIB]


@pytest.mark.parametrize("size", TOO_LARGE)
async def test_a_record_too_large_is_refused_and_changes_nothing(provider, conversation, raw, size):
    message = await say(provider, conversation)
    task = await provider.create_task(agent_id="a", input="")
    before = await provider.get_conversation(conversation), raw.counts()
    text = "x" * size
    for write in (
        provider.create_conversation(agent_id="a", metadata={"a": text}),
        provider.update_conversation(conversation, metadata={"a": text}),
        say(provider, conversation, text),
        provider.update_message(message.id, content=text),
        save(provider, metadata={"a": text}),
        provider.create_task(agent_id="a", input=text),
        provider.update_task(task.id, error=text),
        provider.create_task_result(task_id=task.id, content=text),
        provider.events.append(conversation, [NewEvent(type="t", data={"a": text})]),
        provider.acquire_lease(key="k", owner="o", data={"a": text}),
    ):
        with pytest.raises(StorageLimitError):
            await write
    assert (await provider.get_conversation(conversation), raw.counts()) == before


async def test_state_and_metadata_share_one_document(provider, conversation):
    state, metadata = {"a": "x" * (11 * MIB)}, {"a": "x" * (6 * MIB)}
    kept = await provider.update_conversation(conversation, state=state)
    with pytest.raises(StorageLimitError):
        await provider.update_conversation_if(conversation, 1, metadata=metadata)
    assert await provider.get_conversation(conversation) == kept


async def test_state_is_measured_as_the_bson_of_a_document_that_holds_only_it(mongodb_url, place):
    async with MongoDBProvider(mongodb_url, max_state_bytes=1000, **place) as provider:
        id = (await provider.create_conversation(agent_id="a", state={"a": "x" * 975})).id
        with pytest.raises(StorageLimitError, match="1001 bytes of BSON"):
            await provider.create_conversation(agent_id="a", state={"a": "x" * 976})
        with pytest.raises(StorageLimitError, match="BSON"):
            await provider.update_conversation(id, state={"a": [0] * 200})


async def test_waiting_messages_and_their_page_may_outgrow_one_command(on_each_driver):
    provider = on_each_driver
    id = (await provider.create_conversation(agent_id="a")).id
    written = await asyncio.gather(*(say(provider, id, letter * 5 * MIB) for letter in "abcde"))
    page = await provider.get_messages(id, order="desc", offset=1)
    assert page.data == written[3::-1]


async def test_a_batch_of_events_may_outgrow_one_command(provider, conversation):
    batch = [NewEvent(type="t", data={"n": n, "a": "x" * 250_000}) for n in range(70)]
    appended = await provider.events.append(conversation, batch)
    assert [event.seq for event in appended] == list(range(1, 71))
    assert (await provider.events.list(conversation)).events == appended


async def test_ids_may_outgrow_one_command(provider, conversation):
    await provider.events.append(conversation, [NewEvent(type="t")])
    await provider.acquire_lease(key=conversation, owner="o")
    ids = [*(f"{n:04000}" for n in range(4300)), conversation]
    assert list(await provider.events.summary(ids)) == [conversation]
    assert [lease.key for lease in await provider.get_leases(ids)] == [conversation]


async def test_deletes_go_on_past_one_batch(provider, conversation, raw, monkeypatch):
    monkeypatch.setattr("reference_providers.mongodb.database._SWEEP_BATCH", 2)
    monkeypatch.setattr("reference_providers.mongodb.files._FILES_PER_DELETE", 2)
    for _ in range(5):
        await save(provider, message_id=(await say(provider, conversation)).id)
    await provider.events.append(conversation, [NewEvent(type="t")] * 5)
    await provider.delete_conversation(conversation)
    assert raw.counts() == {}
