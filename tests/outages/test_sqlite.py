"""SQLite on a full disk and on a read-only file.

Size limits and user ids belong to a whole process, so each scenario runs in a child.
"""

import asyncio
import multiprocessing
import os
import resource
import sqlite3
import tempfile
import urllib.request  # noqa: F401  pathlib loads it late, when nobody may not be able to read it.
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from conformance.interface import UnavailableError
from reference_providers import SQLiteProvider
from tests.outages.audit import audit
from tests.outages.workload import DONE, REFUSED, UNAVAILABLE, Targets, Writer

NOBODY = 65534

pytestmark = pytest.mark.parametrize("wal_mode", [True, False], ids=["wal", "rollback"])


@pytest.fixture
def database():
    # Not tmp_path, which only its owner can reach.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder, "agent.db")


def in_child(scenario, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_run, scenario, *arguments).result()


def _run(scenario, *arguments):
    return asyncio.run(asyncio.wait_for(scenario(*arguments), 60))


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def read_only(database, folder_mode):
    """Root may write to anything, so root acts as nobody meanwhile."""
    user = os.geteuid()
    database.chmod(0o444)
    database.parent.chmod(folder_mode)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
        database.parent.chmod(0o700)
        for file in database.parent.iterdir():
            file.chmod(0o644)


async def write_together(provider, targets, prefix, rounds=1):
    calls = []
    writers = [Writer(f"{prefix}{n}", provider, targets, calls.append) for n in range(12)]
    for _ in range(rounds):
        await asyncio.gather(*(writer.write_everything() for writer in writers))
    return calls


def outcomes(calls):
    return {call.outcome for call in calls}


async def assert_undamaged(database, targets, calls):
    async with SQLiteProvider(database) as provider:
        assert await audit(provider, targets, calls) == []
    with closing(sqlite3.connect(database)) as raw:
        assert raw.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def fill_the_disk(database, wal_mode):
    async with SQLiteProvider(database, wal_mode=wal_mode) as provider:
        targets = await Targets.create(provider)
        with files_limited_to(5_000_000):
            while_full = await write_together(provider, targets, "full", rounds=3)
            assert await provider.get_conversation(targets.chat)
        return targets, while_full, await write_together(provider, targets, "freed")


async def test_a_full_disk_is_unavailable_until_there_is_room(database, wal_mode):
    targets, while_full, afterwards = in_child(fill_the_disk, database, wal_mode)

    assert outcomes(while_full) == {DONE, REFUSED, UNAVAILABLE}
    assert outcomes(afterwards) == {DONE, REFUSED}
    await assert_undamaged(database, targets, while_full + afterwards)


async def create_on_a_full_disk(database, wal_mode):
    provider = SQLiteProvider(database, wal_mode=wal_mode)
    with files_limited_to(20_000), pytest.raises(UnavailableError):
        await provider.connect()
    async with provider:
        targets = await Targets.create(provider)
        return targets, await write_together(provider, targets, "freed")


async def test_a_schema_that_does_not_fit_leaves_a_file_that_works_later(database, wal_mode):
    targets, calls = in_child(create_on_a_full_disk, database, wal_mode)

    assert outcomes(calls) == {DONE, REFUSED}
    await assert_undamaged(database, targets, calls)


async def write_to_read_only(database, wal_mode, folder_mode):
    async with SQLiteProvider(database, wal_mode=wal_mode) as provider:
        targets = await Targets.create(provider)
        calls = await write_together(provider, targets, "before")
    content = database.read_bytes()
    # SQLite may refuse to connect or to write, depending on the journal that it needs.
    with read_only(database, folder_mode), pytest.raises(UnavailableError):
        async with SQLiteProvider(database, wal_mode=wal_mode) as provider:
            await provider.create_conversation(agent_id="refused")
    assert database.read_bytes() == content
    return targets, calls


@pytest.mark.parametrize("folder_mode", [0o777, 0o555], ids=["file", "file-and-folder"])
async def test_a_read_only_file_is_unavailable_and_unchanged(database, wal_mode, folder_mode):
    targets, calls = in_child(write_to_read_only, database, wal_mode, folder_mode)

    await assert_undamaged(database, targets, calls)


def settings_of(connection):
    names = ("foreign_keys", "synchronous", "cache_size", "journal_mode", "busy_timeout")
    odd_text = "SELECT CAST(x'ff' AS TEXT)"
    queries = [odd_text, *(f"PRAGMA {name}" for name in names)]
    return [connection.execute(query).fetchall() for query in queries]


async def write_once_writable(database, wal_mode):
    if os.geteuid() == 0:
        os.chown(database.parent, NOBODY, NOBODY)
        os.seteuid(NOBODY)
    provider = SQLiteProvider(database, wal_mode=wal_mode)
    async with provider:
        targets = await Targets.create(provider)
    database.chmod(0o444)
    async with provider:  # Leaves a read-only log behind.
        pass
    async with provider:
        workers = provider._database.writer, provider._database.reader
        settings = [await each.run(settings_of) for each in workers]
        with pytest.raises(UnavailableError, match="readonly"):
            await provider.create_conversation(agent_id="refused")
        assert await provider.get_conversation(targets.chat)
        database.chmod(0o644)
        calls = await write_together(provider, targets, "writable")
        assert [await each.run(settings_of) for each in workers] == settings
    return targets, calls


async def test_a_file_that_was_read_only_at_connect_works_once_writable(database, wal_mode):
    targets, calls = in_child(write_once_writable, database, wal_mode)

    assert outcomes(calls) == {DONE, REFUSED}
    await assert_undamaged(database, targets, calls)
