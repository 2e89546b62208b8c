"""Reads what PostgreSQL holds under a prefix."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import asyncpg

from reference_providers.postgres.schema.ddl import INDEXES, Namespace, type_of
from reference_providers.sql import layout
from reference_providers.sql.layout import Column, Table
from reference_providers.sql.survey import FoundColumn, Survey

_COLUMNS = """
    SELECT t.relname::text, a.attname::text, quote_ident(f.conname),
           format_type(a.atttypid, a.atttypmod), a.attnotnull, a.atthasdef OR a.attidentity <> '',
           coalesce(a.attnum = ANY(k.conkey), false), parent.relname::text,
           CASE f.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE 'NO ACTION' END
    FROM pg_class t
    JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN pg_constraint k ON k.conrelid = t.oid AND k.contype = 'p'
    LEFT JOIN pg_constraint f
           ON f.conrelid = t.oid AND f.contype = 'f' AND f.conkey = ARRAY[a.attnum]
    LEFT JOIN pg_class parent ON parent.oid = f.confrelid
    WHERE t.oid = ANY({tables})
"""
_INDEXES = """
    SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = ANY({tables})
"""
_TRIGGERS = """
    SELECT tgrelid::regclass::text, quote_ident(tgname),
           CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE '' END
    FROM pg_trigger WHERE tgrelid = ANY({tables}) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
"""


@dataclass
class PostgresSurvey(Survey):
    foreign_keys: dict[tuple[str, str], str] = field(default_factory=dict)
    """Quoted constraint names, by table and column."""

    @property
    def has_content_in_files(self) -> bool:
        """The mark of the three-table layout that the 0.1 manual printed."""
        return self.version == 1 and "content" in self.tables.get("files", {})


async def fetch(connection: asyncpg.Connection, query: str) -> list[Any]:
    """Fetch through the unnamed statement, which leaves nothing on a pooler's connection."""
    statement = await connection.prepare(query, name="")
    return list(await statement.fetch())


async def is_current(connection: asyncpg.Connection, space: Namespace) -> bool:
    """Whether nothing at all is left to do. One round trip, which waits for no upgrade."""
    columns = [(table, column) for table in layout.TABLES for column in table.columns]
    indexes = _relations(space.qualified(index.name(space.prefix)) for index in INDEXES)
    query = f"""
        SELECT FROM {space.table("meta")}
        WHERE key = '{layout.VERSION_KEY}' AND value = '{layout.VERSION}'
          AND array_position({indexes}, NULL) IS NULL
          AND ARRAY(SELECT array_position({_tables(space)}, attrelid::regclass) || attname::text
                           || ' ' || format_type(atttypid, atttypmod)
                    FROM pg_attribute WHERE attrelid = ANY({_tables(space)}) AND attnum > 0)
              @> '{{{",".join(_signature(table, column) for table, column in columns)}}}'
    """
    try:
        return bool(await connection.execute(query) == "SELECT 1")
    except asyncpg.SyntaxOrAccessError, asyncpg.DataError:
        return False  # There is no version table of ours; the survey says what there is.


async def take_survey(connection: asyncpg.Connection, space: Namespace) -> PostgresSurvey:
    """Raises `SchemaError` for a layout that is newer or unknown."""
    survey = PostgresSurvey(space.prefix, f"The PostgreSQL schema {space.schema!r}")
    tables = _tables(space)
    for relation, column, constraint, *facts in await fetch(
        connection, _COLUMNS.format(tables=tables)
    ):
        table = relation.removeprefix(space.prefix)
        survey.tables.setdefault(table, {})[column] = FoundColumn(*facts)
        if constraint:
            survey.foreign_keys[table, column] = constraint
    if survey.tables:
        survey.indexes = {row[0] for row in await fetch(connection, _INDEXES.format(tables=tables))}
    if survey.has_version_table:
        marked = f"SELECT value::text FROM {space.table('meta')} WHERE key::text = "
        for (value,) in await fetch(connection, f"{marked}'{layout.VERSION_KEY}'"):
            survey.marked_version = str(value)
    known = map(_as_in_the_manual, layout.TABLES) if survey.has_content_in_files else layout.TABLES
    survey.require_known_layout(known, partial(_fits, survey))
    return survey


async def active_triggers(connection: asyncpg.Connection, space: Namespace) -> list[Any]:
    """The table, name and mode of each trigger that somebody added to our tables."""
    return await fetch(connection, _TRIGGERS.format(tables=_tables(space)))


def _fits(survey: Survey, column: Column, found: FoundColumn) -> bool:
    upgrading = survey.version < layout.VERSION
    if not (upgrading or survey.refers_as_laid_out(column, found)):
        return False
    if column.type == layout.TEXT:
        return found.type == "text" or found.type.startswith("character varying")
    if column.type == layout.TIME and upgrading and found.type == "timestamp without time zone":
        return True
    return found.type == column.type


def _as_in_the_manual(table: Table) -> Table:
    """There a file has no parents, and holds its own content."""
    if table.name != "files":
        return table
    columns = (replace(each, added_later=True) if each.parent else each for each in table.columns)
    return replace(table, columns=(*columns, Column("content", "bytea")))


def _signature(table: Table, column: Column) -> str:
    return f'"{layout.TABLES.index(table) + 1}{column.name} {type_of(column)}"'


def _tables(space: Namespace) -> str:
    return _relations(space.table(table.name) for table in layout.TABLES)


def _relations(names: Iterable[str]) -> str:
    return "ARRAY[" + ", ".join(f"to_regclass('{name}')" for name in names) + "]"
