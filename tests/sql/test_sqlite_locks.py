"""How long calls wait for another connection's lock."""

import asyncio
import sqlite3
import threading
from types import SimpleNamespace

import pytest

from conformance import UnavailableError
from reference_providers.sqlite import schema, waiting, worker


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only by a second for each pause between tries, or when a test adds some."""
    clock = SimpleNamespace(seconds=0)

    def sleep(_):
        clock.seconds += 1

    fake = SimpleNamespace(monotonic=lambda: clock.seconds, sleep=sleep)
    monkeypatch.setattr(waiting, "time", fake)
    return clock


def hold_up(provider):
    gate = threading.Event()
    provider._database.writer.run(lambda connection: gate.wait(60))
    return gate


async def queued(provider, *calls):
    """The kinds of outcome of calls that are all made before the first is served."""
    gate = hold_up(provider)
    outcomes = asyncio.gather(*calls, return_exceptions=True)
    await asyncio.sleep(0)
    gate.set()
    return [type(outcome) for outcome in await outcomes]


async def test_queued_reads_and_writes_share_one_wait(sqlite, clock):
    async with sqlite.provider(wal_mode=False) as provider:
        with sqlite.connect() as other:
            other.execute("BEGIN EXCLUSIVE")
            calls = [provider.get_conversation("x"), provider.create_conversation(agent_id="a")]
            calls += [provider.get_conversation("x") for _ in range(20)]
            assert set(await queued(provider, *calls)) == {UnavailableError}
        assert clock.seconds == worker.PATIENCE
        assert await provider.create_conversation(agent_id="a")


async def test_a_call_out_of_patience_gets_one_try_in_which_sqlite_does_not_wait(sqlite, clock):
    def busy_timeout(connection):
        return connection.execute("PRAGMA busy_timeout").fetchone()[0]

    async with sqlite.provider(wal_mode=False) as provider:
        writer = provider._database.writer
        with sqlite.connect() as other:
            other.execute("BEGIN IMMEDIATE")
            gate = hold_up(provider)
            write, late = writer.write(bool), writer.run(busy_timeout)
            gate.set()
            with pytest.raises(UnavailableError):
                await write
        assert await late == 0
        assert await writer.run(busy_timeout) == waiting.BUSY_TIMEOUT_MS


async def test_a_later_write_does_not_wait_ahead_of_an_earlier_read(sqlite, clock):
    async with sqlite.provider(wal_mode=False) as provider:
        writer = provider._database.writer
        with sqlite.connect() as other:
            other.execute("BEGIN IMMEDIATE")
            first_gate, first = hold_up(provider), writer.write(bool)
            second_gate, second = hold_up(provider), writer.write(bool)
            read = writer.run(lambda connection: clock.seconds)
            first_gate.set()
            await asyncio.gather(first, second, return_exceptions=True)
            later = writer.write(bool)
            second_gate.set()
            await asyncio.gather(later, return_exceptions=True)
        assert await read == worker.PATIENCE


async def test_time_behind_our_own_work_is_no_part_of_the_wait(sqlite, clock):
    def long_work(connection):
        clock.seconds += 100 * worker.PATIENCE

    tries = []

    def locked_out_twice(connection):
        tries.append(connection)
        if len(tries) == 3:
            other.rollback()
        return connection.execute("SELECT 'read' FROM sqlite_master").fetchone()[0]

    async with sqlite.provider(wal_mode=False) as provider:
        writer = provider._database.writer
        other = sqlite3.connect(sqlite.path, isolation_level=None, check_same_thread=False)
        other.execute("BEGIN EXCLUSIVE")
        gate = hold_up(provider)
        calls = asyncio.gather(writer.run(long_work), writer.run(locked_out_twice))
        gate.set()
        assert await calls == [None, "read"]
        other.close()


async def test_a_connect_that_waits_to_upgrade_can_be_cancelled(sqlite, monkeypatch):
    waits, migrate = threading.Event(), schema._migrate

    def announced(*arguments):
        waits.set()
        migrate(*arguments)

    async with sqlite.provider():
        await sqlite.sql("UPDATE meta SET value = '4'")
    monkeypatch.setattr(schema, "_migrate", announced)
    with sqlite.connect() as other:
        other.execute("BEGIN IMMEDIATE")
        connecting = asyncio.create_task(sqlite.provider().connect())
        assert await asyncio.to_thread(waits.wait, 30)
        connecting.cancel()
        await asyncio.wait([connecting], timeout=30)
        assert connecting.cancelled()
