"""From every version to the current one, on both databases."""

from datetime import UTC, datetime

import pytest

from conformance import Conversation, FileRecord, NewEvent, Task, TaskResult
from reference_providers.sql.layout import MAX_PREFIX_LENGTH
from tests.upgrades import history
from tests.upgrades.databases import PREFIX


def at(millisecond):
    return datetime(2024, 3, 1, 10, 0, 0, millisecond * 1000, tzinfo=UTC)


async def assert_reads_the_rows(provider):
    assert await provider.get_conversation("c1") == Conversation(
        id="c1",
        agent_id="agent",
        user_id="user",
        title="Çay · 茶 🌍",
        metadata={"pinned": True},
        state={"turns": [1, None]},
        created_at=at(1),
        updated_at=at(9),
    )
    messages = (await provider.get_messages("c1")).data
    assert [(each.id, each.content) for each in messages] == [
        ("m1", "42"),
        ("m2", [{"type": "text"}]),
    ]
    assert (await provider.list_files("c1")).data == [
        FileRecord(
            id="f1",
            name="a.tar/gz x",
            mime_type="text/plain",
            size=2,
            storage_key="key.tar/gz x",
            conversation_id="c1",
            message_id="m1",
            created_at=at(4),
        )
    ]
    assert await provider.get_file_content("f1") == b"\x00\xff"
    assert await provider.get_task("t1") == Task(
        id="t1",
        agent_id="agent",
        status="pending",
        input="count",
        created_at=at(5),
        updated_at=at(5),
    )
    assert await provider.get_task_result("t1") == TaskResult(
        id="r1", task_id="t1", content='{"n": 6}', created_at=at(6)
    )


async def test_a_fresh_schema_is_the_typescript_one_plus_indexes(database, kind, fresh_shape):
    await database.build(5)
    theirs, ours = await database.shape(), await fresh_shape(kind)
    assert theirs <= ours
    assert all(definition.startswith("CREATE") for *_, definition in ours - theirs)
    assert not any("UNIQUE" in definition for *_, definition in ours - theirs)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
async def test_an_upgrade_keeps_the_rows_and_equals_a_fresh_schema(
    database, kind, fresh_shape, version
):
    await database.build(version)
    await database.run(history.ROWS)
    async with database.provider() as provider:
        await assert_reads_the_rows(provider)
        assert await database.shape() == await fresh_shape(kind)
        assert await database.rows("SELECT key, value FROM {p}meta") == [("schema_version", "5")]

        added = await provider.create_message(conversation_id="c1", role="user", content="new")
        assert (await provider.get_messages("c1", after="m2")).data == [added]
        assert (await provider.update_conversation_if("c1", 0, title="new")).version == 1
        assert (await provider.create_task_result(task_id="t1", content="new")).id == "r1"
        assert (await provider.events.append("c1", [NewEvent(type="new")]))[0].seq == 1
        await provider.delete_conversation("c1")
    assert await database.rows("SELECT * FROM {p}file_contents") == []


async def test_connecting_again_changes_nothing(database):
    await database.build(1)
    await database.run(history.ROWS)
    await database.connect_once()
    upgraded = await database.everything()
    await database.connect_once()
    assert await database.everything() == upgraded


async def test_version_1_may_lack_tables_and_have_an_empty_meta(database, kind, fresh_shape):
    await database.build(1)
    await database.run("DROP TABLE {p}task_results; DROP TABLE {p}tasks;")
    await database.run(history.META if kind == "postgres" else history.for_sqlite(history.META))
    await database.connect_once()
    assert await database.shape() == await fresh_shape(kind)


async def test_only_the_newest_result_of_a_task_is_kept(database):
    await database.build(1)
    await database.run(history.ROWS)
    await database.run("""
        INSERT INTO {p}tasks (id, agent_id, input) VALUES ('t2', 'agent', '');
        INSERT INTO {p}task_results (id, task_id, content, created_at) VALUES
            ('r9', 't1', 'draft', '2024-03-01T10:00:01.000Z'),
            ('r5', 't2', 'other', '2024-03-01T10:00:02.000Z'),
            ('r2', 't1', 'tied', '2024-03-01T10:00:03.000Z'),
            ('r3', 't1', 'final', '2024-03-01T10:00:03.000Z');
    """)
    await database.connect_once()
    assert await database.values("SELECT id FROM {p}task_results ORDER BY id") == ["r3", "r5"]


async def test_ties_keep_the_order_of_insertion_before_and_after_the_upgrade(database):
    await database.build(1)
    await database.run(history.ROWS)
    moment = "2024-03-02T00:00:00.000Z"
    insert = (
        "INSERT INTO {p}messages (id, conversation_id, role, content, created_at, updated_at) "
        f"VALUES ('ID', 'c1', 'user', 'CONTENT', '{moment}', '{moment}');"
    )
    # The escape rewrites the first of them, which must not move it.
    for id, content in [("z", r'"\u0001"'), ("a", '""'), ("k", '""')]:
        await database.run(insert.replace("ID", id).replace("CONTENT", content))
    async with database.provider() as provider:
        await database.run(insert.replace("ID", "b").replace("CONTENT", '""'))
        page = await provider.get_messages("c1", after="m2")
    assert [message.id for message in page.data] == ["z", "a", "k", "b"]


async def test_json_null_reads_as_absent(database):
    await database.build(1)
    await database.run(history.ROWS)
    for table in ("conversations", "messages", "files", "tasks", "task_results"):
        await database.run(f"UPDATE {{p}}{table} SET metadata = 'null'")
    async with database.provider() as provider:
        records = [
            *(await provider.get_conversations(pinned_first=True)).data,
            *(await provider.get_messages("c1")).data,
            *(await provider.list_files("c1")).data,
            *(await provider.get_tasks()).data,
            await provider.get_task_result("t1"),
        ]
    assert [record.metadata for record in records] == [{}] * 6


async def test_files_and_contents_whose_parent_is_gone_are_kept(database):
    await database.build(1)
    await database.run(history.ROWS)
    await database.run("""
        UPDATE {p}files SET conversation_id = NULL, message_id = NULL;
        INSERT INTO {p}file_contents VALUES ('no record', {bytes});
    """)
    async with database.provider() as provider:
        assert await provider.get_file_content("f1") == b"\x00\xff"
    assert await database.values("SELECT count(*) FROM {p}file_contents") == [2]


async def test_another_prefix_is_left_as_it_is_until_its_own_turn(database, kind, new_database):
    await database.build(1)
    first = await database.shape()
    await database.build(1, "second_")
    await database.connect_once(table_prefix="second_")
    assert first <= await database.shape()

    await database.connect_once()
    fresh = await new_database(kind)
    for prefix in (PREFIX, "second_"):
        await fresh.connect_once(table_prefix=prefix)
    assert await database.shape() == await fresh.shape()


@pytest.mark.parametrize("prefix", ["Mixed_Case_", "p" * MAX_PREFIX_LENGTH])
async def test_an_unusual_prefix_is_recognised_again(database, prefix):
    await database.connect_once(table_prefix=prefix)
    created = await database.shape()
    assert f"idx_{prefix}taskres_task_uq" in {name for name, *_ in created}
    await database.connect_once(table_prefix=prefix)
    await database.connect_once(table_prefix=prefix, auto_migrate=False)
    assert await database.shape() == created


async def test_a_missing_index_is_added_to_a_current_schema(database):
    await database.connect_once()
    whole = await database.shape()
    await database.run("DROP INDEX idx_{p}msg_conv_t; DROP INDEX idx_{p}taskres_task_uq;")
    await database.connect_once()
    assert await database.shape() == whole


async def test_a_column_of_the_users_own_is_kept(database):
    await database.build(1)
    await database.run(history.ROWS + "ALTER TABLE {p}tasks ADD team TEXT DEFAULT 'blue';")
    await database.connect_once()
    assert await database.values("SELECT team FROM {p}tasks") == ["blue"]


@pytest.mark.parametrize("auto_migrate", [True, False])
@pytest.mark.parametrize(
    ("version", "change", "naming"),
    [
        (5, "UPDATE {p}meta SET value = '6'", "version 6, which is newer"),
        (5, "UPDATE {p}meta SET value = '10'; DROP TABLE {p}leases", "version 10, which is newer"),
        (4, "UPDATE {p}meta SET value = 'four'", "unknown schema version 'four'"),
        (4, "UPDATE {p}meta SET value = '0'", "unknown schema version '0'"),
        (4, "UPDATE {p}meta SET value = '5'", "agent_server_conversations has no column version"),
        (5, "DROP TABLE {p}leases", "no table agent_server_leases"),
        (1, "ALTER TABLE {p}messages RENAME role TO author", "messages has no column role"),
        (1, "ALTER TABLE {p}tasks DROP error; ALTER TABLE {p}tasks ADD error INTEGER", r"s\.error"),
        (1, "CREATE TABLE {p}meta (name TEXT)", "agent_server_meta has no column key"),
        (1, "CREATE TABLE {p}leases (car TEXT)", "agent_server_leases has no column key"),
        (1, "CREATE TABLE {p}meta (key TEXT, value TEXT)", "primary key of agent_server_meta"),
        (1, "CREATE TABLE {p}meta (key TEXT PRIMARY KEY, value TEXT, x TEXT NOT NULL)", "column x"),
    ],
)
async def test_a_newer_or_unknown_layout_is_refused(
    database, version, change, naming, auto_migrate
):
    await database.build(version)
    await database.run(history.ROWS + change)
    await database.assert_refused_untouched(naming, auto_migrate=auto_migrate)


async def test_an_upgrade_that_fails_at_its_end_is_undone(database):
    await database.build(1)
    await database.run(history.ROWS + "CREATE TABLE idx_{p}leases_expires (x TEXT)")
    await database.assert_refused_untouched("idx_agent_server_leases_expires")


@pytest.mark.parametrize(
    ("version", "naming"), [(0, "has no schema"), (1, "version 1,"), (4, "version 4,")]
)
async def test_without_auto_migrate_a_missing_or_old_schema_is_named(database, version, naming):
    if version:
        await database.build(version)
    await database.assert_refused_untouched(f"{naming}.*auto_migrate=True", auto_migrate=False)


async def test_without_auto_migrate_only_the_unique_index_is_needed(database):
    await database.build(5)
    await database.run(history.ROWS + "DROP INDEX idx_{p}msg_conv_t")
    before = await database.everything()
    async with database.provider(auto_migrate=False) as provider:
        await assert_reads_the_rows(provider)
        assert (await provider.get_conversations(pinned_first=True)).total == 1
    assert await database.everything() == before

    await database.run("DROP INDEX idx_{p}taskres_task_uq")
    await database.assert_refused_untouched("taskres_task_uq", auto_migrate=False)
