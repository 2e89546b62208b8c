"""What is particular to PostgreSQL: the escape, `seq`, the three-table layout and the lock."""

import asyncio
import json
import random
from datetime import UTC, datetime

import pytest

from reference_providers.postgres.schema import advisory_lock_key, prepare
from tests.upgrades import history
from tests.upgrades.databases import PREFIX

ESCAPED_TEXT = {
    "conversations": ["title"],
    "messages": ["name"],
    "files": ["name"],
    "tasks": ["input", "error"],
    "task_results": ["content"],
}
THREE_TABLE_ROWS = r"""
    INSERT INTO {p}conversations (id, agent_id, title, created_at, updated_at)
    VALUES ('c1', 'agent', E'a\x010', '2024-07-01 12:00:00.123456', '2024-07-01 12:00:00.123456');
    INSERT INTO {p}messages (id, conversation_id, role, content)
    VALUES ('m1', 'c1', 'user', '"hi"');
    INSERT INTO {p}files (id, name, mime_type, size, storage_key, content) VALUES
        ('keyed', 'a', 'text/plain', 2, 'key', {bytes}),
        ('keyless', 'b', 'text/plain', 1, NULL, 'b'),
        ('empty', 'c', 'text/plain', 0, NULL, ''),
        ('elsewhere', 'd', 'text/plain', 9, 'bucket/d', NULL);
"""


async def upgrade(postgres):
    await prepare(postgres.connection, postgres.schema, PREFIX, auto_migrate=True)


async def test_version_1_is_escaped_in_every_column_that_is_read_unescaped(postgres):
    await postgres.build(1)
    await postgres.run(history.ROWS)
    columns = await postgres.rows(f"""
        SELECT table_name::text, column_name::text, data_type = 'jsonb'
        FROM information_schema.columns
        WHERE table_schema = '{postgres.schema}' AND data_type ~ 'text|jsonb|character'
          AND column_name NOT IN ('id', 'conversation_id', 'message_id', 'task_id')
    """)
    for table, column, is_json in columns:
        value = r"""'{"\u00010": ["\u0001"]}'""" if is_json else r"E'\x010'"
        await postgres.run(f"UPDATE {table} SET {column} = {value}")
    await upgrade(postgres)
    for table, column, is_json in columns:
        stored = set(await postgres.values(f"SELECT {column} FROM {table}"))
        if is_json:
            assert stored == {r'{"\u0001\u00010": ["\u0001\u0001"]}'}, (table, column)
        elif column in ESCAPED_TEXT.get(table.removeprefix(PREFIX), []):
            assert stored == {"\x01\x010"}, (table, column)
        else:
            assert stored == {"\x010"}, (table, column)


async def test_text_around_the_escape_reads_as_it_was_written(postgres):
    choices = random.Random(1).choices
    texts = ["".join(choices(["\x01", "\\", "u0001", "0", '"', "é"], k=6)) for _ in range(300)]
    state = {"numbers": [2**63 - 1, 1.5], **{text: [text] for text in texts}}
    await postgres.build(1)
    await postgres.connection.execute(
        f"INSERT INTO {PREFIX}conversations (id, agent_id, title, state) VALUES ('c', 'a', $1, $2)",
        "".join(texts[:10]),
        json.dumps(state),
    )
    async with postgres.provider() as provider:
        conversation = await provider.get_conversation("c")
    assert (conversation.title, conversation.state) == ("".join(texts[:10]), state)


@pytest.mark.parametrize(
    ("version", "change"), [(2, ""), (3, ""), (4, ""), (5, "DELETE FROM {p}meta")]
)
async def test_later_versions_are_not_escaped_again(postgres, version, change):
    await postgres.build(version)
    await postgres.run(rf"""
        INSERT INTO {{p}}conversations (id, agent_id, title, state)
        VALUES ('c', 'agent', E'\x010', '{{"a": "\u0001\u0001"}}'); {change}
    """)
    async with postgres.provider() as provider:
        conversation = await provider.get_conversation("c")
    assert (conversation.title, conversation.state) == ("\x00", {"a": "\x01"})


async def test_a_title_that_the_escape_would_overfill_is_refused(postgres):
    await postgres.build(1)
    # PostgreSQL would drop the trailing space without a word.
    await postgres.run(history.ROWS + "UPDATE {p}conversations SET title = rpad(chr(1), 500)")
    await postgres.assert_refused_untouched("'c1' of agent_server_conversations.*title.*500")

    await postgres.run("UPDATE {p}conversations SET title = rpad(chr(1), 499)")
    async with postgres.provider() as provider:
        assert (await provider.get_conversation("c1")).title == "\x01".ljust(499)


async def test_an_updated_row_is_numbered_by_its_age_and_not_its_place(postgres):
    await postgres.build(1)
    await postgres.run("""
        INSERT INTO {p}conversations (id, agent_id, created_at, updated_at) VALUES
            ('older', 'agent', '2024-01-01 00:00:00.000100Z', '2024-02-01Z'),
            ('newer', 'agent', '2024-01-01 00:00:00.000900Z', '2024-02-01Z');
        UPDATE {p}conversations SET title = 'moved' WHERE id = 'older';
    """)
    async with postgres.provider() as provider:
        page = await provider.get_conversations(order_by="updated_at", order="asc")
    assert [each.id for each in page.data] == ["older", "newer"]
    assert {each.created_at for each in page.data} == {datetime(2024, 1, 1, tzinfo=UTC)}


async def test_a_users_trigger_sleeps_through_the_upgrade_only(postgres):
    await postgres.build(1)
    await postgres.run(history.ROWS)
    await postgres.run("""
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.user_id = ''touched''; RETURN NEW; END';
        CREATE TRIGGER "On Update" BEFORE UPDATE ON {p}conversations
        FOR EACH ROW EXECUTE FUNCTION touch();
    """)
    await upgrade(postgres)
    assert await postgres.values("SELECT user_id FROM {p}conversations") == ["user"]
    await postgres.run("UPDATE {p}conversations SET title = ''")
    assert await postgres.values("SELECT user_id FROM {p}conversations") == ["touched"]


async def test_the_three_table_layout_is_carried_over(postgres, fresh_shape):
    await postgres.run(history.THREE_TABLES + THREE_TABLE_ROWS)
    async with postgres.provider() as provider:
        assert await postgres.shape() == await fresh_shape("postgres")
        conversation = await provider.get_conversation("c1")
        assert (conversation.title, conversation.metadata, conversation.state) == ("a\x010", {}, {})
        assert (await provider.get_message("m1")).content == "hi"
        ids = ["keyed", "keyless", "empty", "elsewhere"]
        assert [await provider.get_file_content(id) for id in ids] == [b"\x00\xff", b"b", b"", None]
        keys = [(await provider.get_file(id)).storage_key for id in ids]
        assert [keys[0], len(keys[1]), len(keys[2]), keys[3]] == ["key", 32, 32, "bucket/d"]
        await provider.delete_conversation("c1")
        assert await provider.get_message("m1") is None


async def test_a_time_without_a_zone_is_in_the_zone_of_the_session(postgres):
    await postgres.run(history.THREE_TABLES + THREE_TABLE_ROWS + "SET timezone = 'Asia/Kolkata'")
    await upgrade(postgres)
    assert await postgres.values("SELECT created_at FROM {p}conversations") == [
        datetime(2024, 7, 1, 6, 30, 0, 123456, tzinfo=UTC)
    ]


@pytest.mark.parametrize(
    ("change", "naming"),
    [
        ("UPDATE {p}messages SET id = repeat('m', 65)", "'m{65}' of agent_server_messages.*its id"),
        ("UPDATE {p}conversations SET title = rpad('t', 501)", "'c1'.*its title is longer"),
        ("UPDATE {p}files SET name = repeat(chr(1), 251)", "its name.*likewise 3 more"),
        ("UPDATE {p}files SET storage_key = repeat('k', 256) WHERE size = 1", "'keyless'"),
        ("UPDATE {p}files SET storage_key = 'key' WHERE size = 9", "the same storage_key"),
        ("CREATE VIEW titles AS SELECT title FROM {p}conversations", "view titles|view .*titles"),
        (
            "ALTER TABLE {p}messages DROP CONSTRAINT {p}messages_conversation_id_fkey;"
            "UPDATE {p}messages SET conversation_id = 'gone'",
            r"\(conversation_id\)=\(gone\)",
        ),
    ],
)
async def test_a_three_table_database_that_does_not_fit_is_refused(postgres, change, naming):
    await postgres.run(history.THREE_TABLES + THREE_TABLE_ROWS + change)
    await postgres.assert_refused_untouched(naming)


@pytest.mark.parametrize(
    ("schema", "prefix", "key"),
    [
        ("public", "agent_server_", 680210563),
        ("public", "agent_", 351353119),
        ("app", "agent_server_", 2050706123),
    ],
)
def test_the_lock_key_is_the_typescript_one(schema, prefix, key):
    assert advisory_lock_key(schema, prefix) == key


async def test_an_upgrade_waits_for_a_typescript_server_and_sees_its_work(postgres, new_database):
    other = await new_database("postgres")
    await other.connection.execute("SET default_transaction_isolation = serializable")
    key = advisory_lock_key(postgres.schema, PREFIX)
    await postgres.build(1)
    await postgres.run(f"SELECT pg_advisory_lock({key})")
    ours = asyncio.create_task(
        prepare(other.connection, postgres.schema, PREFIX, auto_migrate=True)
    )
    await postgres.until_it_blocks_someone()
    await postgres.run("".join(history.POSTGRES[1:]))
    await postgres.run(f"SELECT pg_advisory_unlock({key})")
    await ours
    assert await postgres.values(f"SELECT pg_try_advisory_lock({key})") == [True]


async def test_a_current_schema_needs_no_lock(postgres):
    await postgres.connect_once()
    await postgres.run(f"SELECT pg_advisory_lock({advisory_lock_key(postgres.schema, PREFIX)})")
    async with asyncio.timeout(20), postgres.provider() as provider:
        assert provider.is_connected()


async def test_several_prefixes_may_create_one_schema_at_once(postgres):
    await asyncio.gather(*(postgres.connect_once(table_prefix=f"p{n}_") for n in range(4)))
    assert len(await postgres.tables()) == 40


async def test_a_user_who_may_not_add_an_index_connects_without_it(postgres):
    await postgres.build(5)
    await postgres.run("DROP INDEX idx_{p}msg_conv_t")
    before = await postgres.shape()
    await postgres.connection.execute("SET ROLE pg_read_all_data")
    await upgrade(postgres)
    await postgres.connection.execute("RESET ROLE")
    assert await postgres.shape() == before
