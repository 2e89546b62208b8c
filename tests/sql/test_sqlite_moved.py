"""A file that is deleted, moved or replaced under a connected provider."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from conformance import UnavailableError
from reference_providers import SQLiteProvider

either_journal = pytest.mark.parametrize("wal_mode", [True, False], ids=["wal", "rollback"])


@pytest.fixture
async def backup(tmp_path):
    """Larger than the file that it replaces."""
    path = tmp_path / "backup"
    async with SQLiteProvider(path, table_prefix="") as provider:
        await provider.create_conversation(agent_id="backup", state={"text": "x" * 100_000})
    return path


def agents_in(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = connection.execute("SELECT agent_id FROM conversations ORDER BY rowid")
        return [agent for (agent,) in rows]


@either_journal
async def test_a_deleted_file_takes_no_write_and_grants_no_lease(sqlite, wal_mode):
    async with sqlite.provider(wal_mode=wal_mode) as provider:
        for file in sqlite.path.parent.glob(f"{sqlite.path.name}*"):
            file.unlink()
        with pytest.raises(UnavailableError, match="was deleted"):
            await provider.create_conversation(agent_id="lost")
        with pytest.raises(UnavailableError, match="was deleted"):
            await provider.get_conversations()
        assert not sqlite.path.exists()
        async with sqlite.provider(wal_mode=wal_mode) as second:
            assert await second.acquire_lease(key="key", owner="second")
            with pytest.raises(UnavailableError, match="was replaced"):
                await provider.acquire_lease(key="key", owner="first")
            await provider.disconnect()
            await second.create_conversation(agent_id="second")
            assert agents_in(sqlite.path) == ["second"]


@either_journal
async def test_the_advice_for_a_replaced_file_keeps_both_files_whole(sqlite, backup, wal_mode):
    async with sqlite.provider(wal_mode=wal_mode) as provider:
        await provider.create_conversation(agent_id="old")
        aside = sqlite.path.rename(sqlite.path.with_name("aside"))
        backup.replace(sqlite.path)
        for _ in range(2):
            with pytest.raises(UnavailableError, match="was replaced; disconnect, move away"):
                await provider.create_conversation(agent_id="lost")
    for log in list(sqlite.path.parent.glob(f"{sqlite.path.name}-*")):
        log.rename(log.with_name(log.name.replace(sqlite.path.name, "aside")))
    async with provider:
        await provider.create_conversation(agent_id="new")
    assert (agents_in(aside), agents_in(sqlite.path)) == (["old"], ["backup", "new"])


async def test_a_file_that_was_replaced_stays_refused_when_it_comes_back(sqlite, backup):
    async with sqlite.provider() as provider:
        aside = sqlite.path.rename(sqlite.path.with_name("aside"))
        for arriving in (backup, aside):
            arriving.replace(sqlite.path)
            with pytest.raises(UnavailableError, match="was replaced"):
                await provider.create_conversation(agent_id="lost")


async def test_a_file_that_is_replaced_by_its_own_copy_keeps_its_log(sqlite):
    async with sqlite.provider() as provider:
        await provider.create_conversation(agent_id="only in the log")
        shutil.copy(sqlite.path, sqlite.path.with_name("copy")).replace(sqlite.path)
    assert agents_in(sqlite.path) == ["only in the log"]


@either_journal
async def test_a_file_that_is_put_back_works_again(sqlite, wal_mode):
    async with sqlite.provider(wal_mode=wal_mode) as provider:
        await provider.create_conversation(agent_id="before")
        aside = sqlite.path.rename(sqlite.path.with_name("aside"))
        with pytest.raises(UnavailableError, match="moved"):
            await provider.create_conversation(agent_id="refused")
        aside.rename(sqlite.path)
        await provider.create_conversation(agent_id="after")
        assert agents_in(sqlite.path) == ["before", "after"]


async def test_a_link_that_is_pointed_elsewhere_leaves_the_old_file_its_log(sqlite, backup):
    link = sqlite.path.with_name("link")
    link.symlink_to(sqlite.path)
    async with SQLiteProvider(link, table_prefix="") as linked, sqlite.provider() as direct:
        link.unlink()
        link.symlink_to(backup)
        with pytest.raises(UnavailableError, match="was replaced"):
            await linked.create_conversation(agent_id="lost")
        await linked.disconnect()
        await direct.create_conversation(agent_id="direct")
        assert agents_in(sqlite.path) == ["direct"]
