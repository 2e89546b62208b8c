"""An upgrade happens once and whole, among many processes and when one is killed."""

import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.upgrades import history, starter
from tests.upgrades.databases import PREFIX

MARKED_TITLE = "UPDATE {p}conversations SET title = 'a\x010';"

DIE_BEFORE_THE_MARK = f"""
import os, signal, sqlite3, sys
from reference_providers.sqlite.schema import prepare

connection = sqlite3.connect(sys.argv[1], isolation_level=None)
connection.execute("PRAGMA cache_size = 1")  # The unfinished work reaches the disk.
connection.set_trace_callback(
    lambda sql: sql.startswith("INSERT") and os.kill(os.getpid(), signal.SIGKILL)
)
prepare(connection, {PREFIX!r}, auto_migrate=True)
"""


@contextmanager
def started_together(database, count):
    command = [sys.executable, starter.__file__, *database.address]
    with ExitStack() as stack:
        processes = []
        for _ in range(count):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            assert process.stdout.readline() == b"ready\n"
        for process in processes:
            process.stdin.close()
        yield processes


async def assert_upgraded_once(database, fresh):
    async with database.provider() as provider:
        assert (await provider.get_conversation("c1")).title == "a\x010"
    assert await database.shape() == fresh


@pytest.mark.parametrize("version", [0, 1])
async def test_eight_processes_start_together(database, kind, fresh_shape, version):
    if version:
        await database.build(version)
        await database.run(history.ROWS + MARKED_TITLE)
    with started_together(database, 8) as processes:
        assert [process.wait(60) for process in processes] == [0] * 8
    started = "SELECT count(*) FROM {p}conversations WHERE agent_id = 'starter'"
    assert await database.values(started) == [8]
    assert await database.shape() == await fresh_shape(kind)
    if version:
        await assert_upgraded_once(database, await fresh_shape(kind))


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
async def test_a_process_killed_in_a_sqlite_upgrade_changes_nothing(sqlite, fresh_shape, journal):
    await sqlite.run(f"PRAGMA journal_mode = {journal}")
    await sqlite.build(1)
    await sqlite.run(history.ROWS + MARKED_TITLE)
    before = await sqlite.everything()
    killed = subprocess.run([sys.executable, "-c", DIE_BEFORE_THE_MARK, sqlite.path], timeout=60)
    assert killed.returncode == -signal.SIGKILL
    assert await sqlite.everything() == before
    await assert_upgraded_once(sqlite, await fresh_shape("sqlite"))


async def test_a_process_killed_in_a_postgres_upgrade_changes_nothing(postgres, fresh_shape):
    await postgres.build(1)
    await postgres.run(history.ROWS + MARKED_TITLE + history.META)
    before = await postgres.everything()
    async with postgres.connection.transaction():
        # The upgrade gets as far as its last statement, which writes the version.
        await postgres.run("LOCK TABLE {p}meta IN SHARE MODE")
        with started_together(postgres, 1) as [process]:
            await postgres.until_it_blocks_someone()
            process.kill()
    assert await postgres.everything() == before
    await assert_upgraded_once(postgres, await fresh_shape("postgres"))
