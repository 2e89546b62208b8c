"""What the contract leaves to the memory provider: its three limits, ids and event loops."""

import asyncio
import re

import pytest

from conformance import StorageLimitError
from reference_providers import MemoryProvider
from reference_providers.base.configuration import ConfigurationError


def save(provider, size, **fields):
    return provider.save_file(name="f", mime_type="a/b", content=bytes(size), **fields)


async def test_file_space_is_shared_and_comes_back():
    async with MemoryProvider(max_file_storage=10) as provider:
        conversation = await provider.create_conversation(agent_id="a")
        await save(provider, 4, conversation_id=conversation.id)
        await save(provider, 3, expires_at=conversation.created_at)
        plain = await save(provider, 3)
        with pytest.raises(StorageLimitError, match="only 0 of max_file_storage"):
            await save(provider, 1)
        await provider.delete_file(plain.id)
        await provider.delete_file(plain.id)
        await provider.purge_expired_files(before=conversation.created_at)
        await provider.delete_conversation(conversation.id)
        await save(provider, 10)
        with pytest.raises(StorageLimitError):
            await save(provider, 1)


async def test_max_conversations_refuses_until_one_is_deleted():
    async with MemoryProvider(max_conversations=1) as provider:
        first = await provider.create_conversation(agent_id="a")
        with pytest.raises(StorageLimitError, match="max_conversations"):
            await provider.create_conversation(agent_id="a")
        await provider.delete_conversation(first.id)
        second = await provider.create_conversation(agent_id="a")
        assert (await provider.get_conversations()).data == [second]


async def test_max_messages_counts_each_conversation_and_changes_nothing():
    async with MemoryProvider(max_messages_per_conversation=1) as provider:
        ids = [(await provider.create_conversation(agent_id="a")).id for _ in range(2)]
        for id in ids:
            await provider.create_message(conversation_id=id, role="user", content="")
        before = await provider.get_conversation(ids[0])
        await asyncio.sleep(0.002)
        with pytest.raises(StorageLimitError, match="max_messages_per_conversation"):
            await provider.create_message(conversation_id=ids[0], role="user", content="")
        assert await provider.get_conversation(ids[0]) == before


@pytest.mark.parametrize("value", [-1, "10", 1.5, True])
@pytest.mark.parametrize(
    "option", ["max_file_storage", "max_conversations", "max_messages_per_conversation"]
)
def test_a_bad_limit_is_named(option, value):
    with pytest.raises(ConfigurationError, match=option):
        MemoryProvider(**{option: value})


async def test_ids_have_their_prefix_and_21_random_characters():
    async with MemoryProvider() as provider:
        conversation = await provider.create_conversation(agent_id="a")
        task = await provider.create_task(agent_id="a", input="")
        records = {
            "conv": conversation,
            "msg": await provider.create_message(
                conversation_id=conversation.id, role="user", content=""
            ),
            "file": await save(provider, 0),
            "task": task,
            "taskres": await provider.create_task_result(task_id=task.id, content=""),
        }
    for prefix, record in records.items():
        assert re.fullmatch(rf"{prefix}_[A-Za-z0-9_-]{{21}}", record.id)


def test_one_provider_serves_two_event_loops_in_turn():
    provider = MemoryProvider()

    async def add_one():
        await asyncio.gather(provider.connect(), provider.connect())
        async with provider:
            await provider.create_conversation(agent_id="a")
            return (await provider.get_conversations()).total

    assert [asyncio.run(add_one()), asyncio.run(add_one())] == [1, 2]
