import asyncio
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime

import pytest

from conformance import NewEvent, NotConnectedError
from reference_providers.base.configuration import SchemaError
from reference_providers.sql import provider as shared
from tests.sql.databases import SQLite


@pytest.mark.parametrize("disconnects", [True, False])
def test_a_provider_serves_one_event_loop_after_another(database, disconnects):
    provider = database.provider()

    async def write():
        await provider.connect()
        await asyncio.gather(*(provider.create_conversation(agent_id="a") for _ in range(12)))
        total = (await provider.get_conversations()).total
        if disconnects:
            await provider.disconnect()
        return total

    def run(coroutine):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(coroutine)

    assert [run(write()), run(write())] == [12, 24]
    run(provider.disconnect())


def test_a_process_that_never_disconnects_exits_quietly(database):
    if isinstance(database, SQLite):
        url, options = f"sqlite:///{database.path}", {}
    else:
        url, options = database.url, {"schema": database.schema}
    script = f"""
import asyncio, reference_providers
provider = reference_providers.from_url({url!r}, **{options})
async def main():
    await provider.connect()
    print((await provider.create_conversation(agent_id="agent")).agent_id)
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"agent\n", b"")


async def test_a_disconnect_completes_the_writes_already_made(database, provider):
    first = await asyncio.gather(*(provider.create_conversation(agent_id="a") for _ in range(12)))
    id = first[0].id
    writes = asyncio.gather(
        *(provider.create_message(conversation_id=id, role="u", content="") for _ in range(300)),
        *(provider.create_task(agent_id="agent", input="") for _ in range(30)),
    )
    await asyncio.sleep(0)
    await provider.disconnect()
    await writes
    assert (await database.count("messages"), await database.count("tasks")) == (300, 30)


async def test_a_call_whose_second_step_meets_a_disconnect_says_so(database, provider):
    id = (await provider.create_conversation(agent_id="agent")).id
    message = await provider.create_message(conversation_id=id, role="user", content="")
    save = asyncio.create_task(
        provider.save_file(name="f", mime_type="a/b", content=b"", message_id=message.id)
    )
    await asyncio.sleep(0)
    await provider.disconnect()
    with pytest.raises(NotConnectedError):
        await save


async def test_a_cancelled_connect_can_be_repeated(database):
    provider = database.provider()
    for pause in (0, 0.0005, 0.002, 0.01, 0.03):
        connecting = asyncio.create_task(provider.connect())
        await asyncio.sleep(pause)
        connecting.cancel()
        await asyncio.wait([connecting])
        await provider.disconnect()
    async with provider:
        assert (await provider.get_conversations()).total == 0


async def test_a_table_that_has_gone_is_named(database, provider):
    await database.sql("DROP TABLE leases")
    with pytest.raises(SchemaError, match="leases"):
        await provider.get_leases(["key"])


async def test_a_prune_in_several_steps_counts_them_all(database, provider, monkeypatch):
    monkeypatch.setattr(shared, "PRUNE_STEP", 2)
    id = (await provider.create_conversation(agent_id="agent")).id
    await provider.events.append(id, [NewEvent(type="t")] * 6)
    assert await provider.events.prune(datetime(9999, 1, 1, tzinfo=UTC)) == 6
    assert await database.count("events") == 0


async def test_a_large_file_is_saved_without_a_copy(provider):
    content = bytes(range(256)) * (1 << 16)
    tracemalloc.start()
    try:
        file = await provider.save_file(name="f", mime_type="a/b", content=content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(content) / 2
    assert await provider.get_file_content(file.id) == content
