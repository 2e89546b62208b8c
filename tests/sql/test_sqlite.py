import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from conformance import NewEvent, NotFoundError, StorageLimitError, UnavailableError
from reference_providers import SQLiteProvider
from reference_providers.base.configuration import SchemaError
from reference_providers.sqlite import worker


def pragma(provider, name):
    return provider._database.writer.run(lambda db: db.execute(f"PRAGMA {name}").fetchone()[0])


@pytest.mark.parametrize(("wal_mode", "journal"), [(True, "wal"), (False, "delete")])
async def test_every_commit_is_synced(sqlite, wal_mode, journal):
    async with sqlite.provider(wal_mode=wal_mode) as provider:
        assert await pragma(provider, "journal_mode") == journal
        assert await pragma(provider, "synchronous") == 2  # FULL


async def test_a_memory_database_is_private_and_claims_no_more():
    async with SQLiteProvider(":memory:") as first, SQLiteProvider(":memory:") as second:
        made = await first.create_conversation(agent_id="agent")
        assert await first.get_conversation(made.id) == made
        assert await second.get_conversation(made.id) is None
    assert not first.capabilities().persistent
    assert not first.capabilities().multi_instance


async def test_a_relative_path_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider = SQLiteProvider("a b?#%.db")
    monkeypatch.chdir(tmp_path.parent)
    async with provider:
        assert (tmp_path / "a b?#%.db").exists()


async def test_waiting_writes_share_a_commit_that_refused_ones_do_not_spoil(sqlite):
    statements = []

    def watch(connection):
        connection.set_trace_callback(statements.append)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)

    async def write_together(*messages):
        statements.clear()
        gate = threading.Event()
        held = provider._database.writer.run(lambda connection: gate.wait())
        writes = asyncio.gather(
            *(provider.create_message(conversation_id=c, role="u", content=t) for c, t in messages),
            return_exceptions=True,
        )
        await asyncio.sleep(0)
        gate.set()
        await held
        return [type(outcome).__name__ for outcome in await writes]

    async with sqlite.provider() as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        await provider._database.writer.run(watch)
        outcomes = await write_together((id, "a"), ("unknown", "-"), (id, "b"))
        assert outcomes == ["Message", NotFoundError.__name__, "Message"]
        assert statements.count("COMMIT") == 1
        outcomes = await write_together((id, "c"), (id, "-" * 20_000), (id, "d"))
        assert outcomes == ["Message", StorageLimitError.__name__, "Message"]
        assert [m.content for m in (await provider.get_messages(id)).data] == list("abcd")


async def test_a_page_too_large_to_join_is_read_row_by_row(sqlite):
    async with sqlite.provider() as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        fields = {"conversation_id": id, "role": "user", "content": "x" * 6000}
        made = [await provider.create_message(**fields) for _ in range(2)]
        await provider._database.reader.run(
            lambda connection: connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
        )
        assert (await provider.get_messages(id)).data == made


async def test_writes_wait_for_a_lock_while_reads_go_on(sqlite):
    async with sqlite.provider() as provider:
        with sqlite.connect() as other:
            other.execute("BEGIN IMMEDIATE")
            kept, cancelled = (
                asyncio.create_task(provider.create_conversation(agent_id=name)) for name in "ab"
            )
            await asyncio.sleep(0.05)
            assert (await provider.get_conversations()).total == 0
            assert not kept.done()
            cancelled.cancel()
        made = await kept
        assert (await provider.get_conversations()).data == [made]


async def test_a_lock_held_too_long_fails_every_waiting_write(sqlite, monkeypatch):
    monkeypatch.setattr(worker, "PATIENCE", 0.05)
    async with sqlite.provider() as provider:
        with sqlite.connect() as other:
            other.execute("BEGIN IMMEDIATE")
            writes = [provider.create_conversation(agent_id="agent") for _ in range(300)]
            outcomes = await asyncio.gather(*writes, return_exceptions=True)
        assert {type(outcome) for outcome in outcomes} == {UnavailableError}
        made = await provider.create_conversation(agent_id="agent")
        assert (await provider.get_conversations()).data == [made]


async def test_a_missing_folder_is_named(tmp_path):
    threads = threading.active_count()
    with pytest.raises(UnavailableError, match="absent"):
        await SQLiteProvider(tmp_path / "absent" / "storage.db").connect()
    assert threading.active_count() <= threads


async def test_a_file_that_is_no_database_is_left_alone(sqlite):
    sqlite.path.write_text("notes\n" * 100)
    with pytest.raises(SchemaError, match="not a database"):
        await sqlite.provider().connect()
    assert sqlite.path.read_text() == "notes\n" * 100


async def test_without_auto_migrate_no_file_is_made(sqlite):
    with pytest.raises(SchemaError, match="does not exist"):
        await sqlite.provider(auto_migrate=False).connect()
    assert not sqlite.path.exists()


async def test_a_file_in_utf_16_reads_back(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript("PRAGMA encoding = 'UTF-16'; CREATE TABLE theirs (x)")
    value = {"text": "é中😀"}
    async with SQLiteProvider(tmp_path / "old.db") as provider:
        made = await provider.create_conversation(agent_id="a", state=value)
        assert await provider.get_conversation(made.id) == made
        message = await provider.create_message(conversation_id=made.id, role="u", content=[value])
        assert (await provider.get_messages(made.id)).data == [message]
        events = await provider.events.append(made.id, [NewEvent(type="t", data=value)])
        assert (await provider.events.list(made.id)).events == events


async def test_a_memory_database_that_refuses_writes_is_not_reopened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ":memory:").touch()
    async with SQLiteProvider(":memory:") as provider:
        made = await provider.create_conversation(agent_id="agent")
        await provider._database.writer.run(lambda db: db.execute("PRAGMA query_only = ON"))
        with pytest.raises(UnavailableError):
            await provider.create_conversation(agent_id="agent")
        assert await provider.get_conversation(made.id) == made
