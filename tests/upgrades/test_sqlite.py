"""What is particular to SQLite."""

import sqlite3
import threading
from contextlib import closing

import pytest

from reference_providers.base.configuration import SchemaError
from reference_providers.sqlite.schema import prepare
from tests.upgrades import history
from tests.upgrades.databases import PREFIX


async def test_text_is_not_escaped_and_invalid_utf8_stays_readable(sqlite):
    await sqlite.build(1)
    await sqlite.run(history.ROWS)
    await sqlite.run("""
        UPDATE {p}conversations SET title = CAST(x'61eda0bd' AS TEXT);
        UPDATE {p}tasks SET input = char(1) || '0';
    """)
    async with sqlite.provider() as provider:
        [conversation] = (await provider.get_conversations()).data
        assert conversation.title.startswith("a")
        assert (await provider.get_task("t1")).input == "\x010"
    assert await sqlite.values("SELECT hex(title) FROM {p}conversations") == ["61EDA0BD"]


async def test_records_whose_parent_is_gone_are_kept(sqlite):
    await sqlite.build(1)
    await sqlite.run(history.ROWS + "DELETE FROM {p}conversations; DELETE FROM {p}tasks;")
    async with sqlite.provider() as provider:
        assert (await provider.get_message("m1")).conversation_id == "c1"
        assert (await provider.get_file("f1")).conversation_id == "c1"
    assert await sqlite.values("SELECT id FROM {p}task_results") == ["r1"]


async def test_tables_without_their_foreign_keys_are_refused(sqlite):
    await sqlite.run(history.SQLITE[0].replace(" ON DELETE CASCADE", ""))
    await sqlite.assert_refused_untouched("messages.conversation_id.*NO ACTION")


async def test_a_refused_file_keeps_every_byte(sqlite):
    await sqlite.build(5)
    await sqlite.run("UPDATE {p}meta SET value = '6'")
    before = sqlite.path.read_bytes()
    with pytest.raises(SchemaError):
        await sqlite.connect_once()
    assert sqlite.path.read_bytes() == before


async def test_a_prefix_in_another_case_names_the_same_tables(sqlite, fresh_shape):
    await sqlite.build(1)
    await sqlite.run(history.ROWS)
    async with sqlite.provider(table_prefix=PREFIX.upper()) as provider:
        assert await provider.get_task("t1")
    assert len(await sqlite.shape()) == len(await fresh_shape("sqlite"))


async def test_a_read_only_file_is_used_without_a_missing_index(sqlite):
    await sqlite.build(5)
    await sqlite.run("DROP INDEX idx_{p}msg_conv_t")
    before = await sqlite.shape()
    uri = f"{sqlite.path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
        prepare(connection, PREFIX, auto_migrate=True)
    assert await sqlite.shape() == before


async def test_an_upgrade_outwaits_the_busy_timeout(sqlite):
    await sqlite.build(4)
    with closing(sqlite3.connect(sqlite.path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        finishing = threading.Timer(0.2, other.rollback)
        finishing.start()
        await sqlite.connect_once()
        finishing.join()
    assert await sqlite.values("SELECT value FROM {p}meta") == ["5"]
