"""Brings the tables that an older version made, and their rows, to the current layout."""

from collections.abc import Iterator

import asyncpg

from reference_providers.postgres.schema.catalog import PostgresSurvey, active_triggers, fetch
from reference_providers.postgres.schema.ddl import Namespace, type_of
from reference_providers.sql import layout
from reference_providers.sql.layout import Column, Table

# Version 1 gave these no prefix, so in a shared schema they may be another prefix's.
_UNPREFIXED_INDEXES = (
    "idx_conversations_agent_id",
    "idx_conversations_user_id",
    "idx_messages_conversation_id",
    "idx_files_conversation_id",
    "idx_tasks_agent_id",
    "idx_tasks_user_id",
    "idx_tasks_status",
    "idx_task_results_task_id",
)


class Upgrade:
    """The steps for the tables that exist. The caller holds the lock and the transaction."""

    def __init__(
        self, connection: asyncpg.Connection, space: Namespace, survey: PostgresSurvey
    ) -> None:
        self._connection = connection
        self._space = space
        self._survey = survey
        self._tables = [table for table in layout.TABLES if table.name in survey.tables]
        # The escape came with `seq`. A database that merely lost its mark is not escaped twice.
        self._must_escape = survey.version == 1 and "seq" not in survey.tables.get("messages", {})

    async def run(self) -> None:
        # An old server that is still running must not write between a check and its change.
        names = [self._space.table(table.name) for table in self._tables if table.name != "meta"]
        if names:
            await self._connection.execute(f"LOCK TABLE {', '.join(names)}")
        for table, condition, reason in self._obstacles():
            await self._refuse_rows(table, condition, reason)
        # A trigger such as "set updated_at on every update" would falsify the rows that we touch.
        triggers = await active_triggers(self._connection, self._space)
        statements = [
            *(f"ALTER TABLE {table} DISABLE TRIGGER {name}" for table, name, _ in triggers),
            *self._statements(),
            *(
                f"ALTER TABLE {table} ENABLE {mode} TRIGGER {name}"
                for table, name, mode in triggers
            ),
        ]
        await self._connection.execute(";\n".join(statements))

    def _obstacles(self) -> Iterator[tuple[Table, str, str]]:
        """For each way in which a row may not fit: the table, a condition, and why."""
        for table in self._tables:
            found = self._survey.tables[table.name]
            for column in table.columns:
                if column.length and column.name in found:
                    escaping = self._must_escape and column.escaped
                    if escaping or found[column.name].type != type_of(column):
                        value = _escaped(column) if escaping else column.name
                        note = " (U+0001 counts twice)" if escaping else ""
                        yield (
                            table,
                            f"char_length({value}) > {column.length}",
                            f"its {column.name} is longer than {column.length} characters{note}",
                        )
            if table.name == "files" and self._survey.has_content_in_files:
                files = self._space.table("files")
                yield (
                    table,
                    f"storage_key IN (SELECT storage_key FROM {files} "
                    "GROUP BY storage_key HAVING count(*) > 1)",
                    "another file has the same storage_key",
                )

    async def _refuse_rows(self, table: Table, condition: str, reason: str) -> None:
        key = f"concat_ws(', ', {', '.join(table.key)})"
        query = f"SELECT {key}, count(*) OVER () FROM {self._space.table(table.name)}"
        for row, count in await fetch(self._connection, f"{query} WHERE {condition} LIMIT 1"):
            others = f", and likewise {count - 1} more" if count > 1 else ""
            raise self._survey.refusal(
                f"cannot be upgraded: row {row!r} of {self._space.prefix}{table.name} cannot be "
                f"carried over whole, because {reason}{others}. Correct it and connect again"
            )

    def _statements(self) -> Iterator[str]:
        for index in (*_UNPREFIXED_INDEXES, f"idx_{self._space.prefix}files_conv"):
            if index in self._survey.indexes:
                yield f"DROP INDEX {self._space.qualified(index)}"
        for table in layout.TABLES:
            if table not in self._tables:
                yield self._space.create_table(table)
                continue
            # Numbering goes first, since it reads the rows' places, which an update changes.
            yield from self._add_columns(table)
            if table.name == "files" and self._survey.has_content_in_files:
                yield self._name_unnamed_contents()
            yield from self._reshape_columns(table)
            if self._must_escape and table.since == 1:
                yield from self._escape_rows(table)
        if self._survey.has_content_in_files:
            yield from self._move_contents()
        if self._survey.version == 1:
            yield self._keep_newest_results()

    def _add_columns(self, table: Table) -> Iterator[str]:
        name = self._space.table(table.name)
        for column in table.columns:
            if column.name in self._survey.tables[table.name]:
                continue
            if column.identity:
                yield from _number_rows(name)
            else:
                yield f"ALTER TABLE {name} ADD {self._space.define(column)}"

    def _reshape_columns(self, table: Table) -> Iterator[str]:
        if changes := [change for each in table.columns for change in self._changes(table, each)]:
            yield f"ALTER TABLE {self._space.table(table.name)} {', '.join(changes)}"

    def _changes(self, table: Table, column: Column) -> Iterator[str]:
        found = self._survey.tables[table.name].get(column.name)
        if found is None:
            return
        if found.type != type_of(column):
            # A time without a zone is taken in the session's zone, the one NOW() wrote it in.
            yield f"ALTER {column.name} TYPE {type_of(column)}"
        if found.required != column.required:
            yield f"ALTER {column.name} {'SET' if column.required else 'DROP'} NOT NULL"
        if column.default and not found.has_default:
            yield f"ALTER {column.name} SET DEFAULT {column.default}"
        if not self._survey.refers_as_laid_out(column, found):
            if constraint := self._survey.foreign_keys.get((table.name, column.name)):
                yield f"DROP CONSTRAINT {constraint}"
            yield f"ADD FOREIGN KEY ({column.name}) {self._space.references(column)}"

    def _escape_rows(self, table: Table) -> Iterator[str]:
        for column in table.columns:
            if column.escaped:
                yield (
                    f"UPDATE {self._space.table(table.name)} "
                    f"SET {column.name} = {_escaped(column)} WHERE {_holds_escape_mark(column)}"
                )

    def _name_unnamed_contents(self) -> str:
        return (
            f"UPDATE {self._space.table('files')} "
            "SET storage_key = replace(gen_random_uuid()::text, '-', '') WHERE storage_key IS NULL"
        )

    def _move_contents(self) -> Iterator[str]:
        files = self._space.table("files")
        yield (
            f"INSERT INTO {self._space.table('file_contents')} (storage_key, content) "
            f"SELECT storage_key, content FROM {files} WHERE content IS NOT NULL"
        )
        yield f"ALTER TABLE {files} DROP content"

    def _keep_newest_results(self) -> str:
        results = self._space.table("task_results")
        return f"""
            DELETE FROM {results} USING (
                SELECT id, row_number() OVER (
                    PARTITION BY task_id ORDER BY created_at DESC NULLS LAST, id DESC) AS age
                FROM {results}) ranked
            WHERE {results}.id = ranked.id AND age > 1
        """


def _number_rows(table: str) -> Iterator[str]:
    """Add `seq` in the order of insertion, as far as that can still be known.

    An identity column added outright would number the rows as they lie, and an updated row lies
    after younger ones. So creation time decides, and the place only among equal times.
    """
    yield f"ALTER TABLE {table} ADD seq bigint"
    yield f"""
        UPDATE {table} SET seq = ranked.number
        FROM (SELECT id, row_number() OVER (ORDER BY created_at, ctid) AS number
              FROM {table}) ranked
        WHERE {table}.id = ranked.id
    """
    yield f"ALTER TABLE {table} ALTER seq SET NOT NULL, ALTER seq ADD GENERATED ALWAYS AS IDENTITY"
    yield f"SELECT setval(pg_get_serial_sequence('{table}', 'seq'), max(seq)) FROM {table}"


def _holds_escape_mark(column: Column) -> str:
    mark = r"E'\\u0001'" if column.type == layout.JSON else "chr(1)"
    return f"strpos({column.name}::text, {mark}) > 0"


def _escaped(column: Column) -> str:
    """The column with every U+0001 doubled. It cannot hold U+0000, the other half of the escape."""
    if column.type != layout.JSON:
        return f"replace({column.name}, chr(1), chr(1) || chr(1))"
    # JSON text spells U+0001 as \u0001, and so never holds it raw. That frees it to stand in for
    # an escaped backslash meanwhile, which keeps text that merely reads "\u0001" as it is.
    hidden = rf"replace({column.name}::text, E'\\\\', chr(1))"
    doubled = rf"replace({hidden}, E'\\u0001', E'\\u0001\\u0001')"
    return rf"replace({doubled}, chr(1), E'\\\\')::jsonb"
