"""Creates a SQLite schema, or brings an older one up to date, in one transaction."""

import sqlite3
from collections.abc import Iterator
from dataclasses import replace

from reference_providers.sql import layout
from reference_providers.sql.layout import MAX_PREFIX_LENGTH, Column, Index, Table
from reference_providers.sql.survey import FoundColumn, Survey

__all__ = ["MAX_PREFIX_LENGTH", "PINNED", "prepare"]

PINNED = layout.PINNED["sqlite"]

_TABLES = tuple(
    replace(table, columns=tuple(column for column in table.columns if not column.identity))
    for table in layout.TABLES
)
_INDEXES = layout.indexes_of("sqlite")
_RETIRED_INDEXES = (
    "conv_agent",
    "conv_user",
    "msg_conv",
    "tasks_agent",
    "tasks_user",
    "tasks_status",
    "taskres_task",
)
_TYPES = {"integer": "INTEGER", "bigint": "INTEGER", "boolean": "INTEGER", "bytea": "BLOB"}
_DEFAULTS = {layout.NOW: "(datetime('now'))", "false": "0"}

_COLUMNS = """
    SELECT lower(c.name), upper(c.type), c."notnull", c.dflt_value IS NOT NULL, c.pk > 0,
           lower(f."table"), f.on_delete
    FROM pragma_table_info(:table) c
    LEFT JOIN pragma_foreign_key_list(:table) f ON f."from" = c.name
"""


def prepare(connection: sqlite3.Connection, prefix: str, *, auto_migrate: bool) -> None:
    """Leave the schema current, or raise `SchemaError` having changed nothing.

    The connection must be in autocommit mode. A current schema is only read. If another
    connection is in the way, SQLite's busy error is raised, and the call can be repeated.
    """
    with connection:
        connection.execute("BEGIN")
        survey = _survey(connection, prefix)
    if not auto_migrate:
        survey.require_current()
    elif survey.version < layout.VERSION:
        _migrate(connection, prefix)
    elif missing := survey.missing(_INDEXES):
        try:
            _migrate(connection, prefix)
        except sqlite3.OperationalError:
            # A file that is read-only, full or busy still works without an index meant for speed.
            if layout.ONE_RESULT_PER_TASK in missing:
                raise


def _survey(connection: sqlite3.Connection, prefix: str) -> Survey:
    # SQLite ignores the case of names.
    survey = Survey(prefix.lower(), "The SQLite database")
    for table in _TABLES:
        if rows := connection.execute(_COLUMNS, {"table": prefix + table.name}).fetchall():
            survey.tables[table.name] = {name: FoundColumn(*facts) for name, *facts in rows}
    ours = {survey.prefix + name for name in survey.tables}
    indexes = "SELECT lower(name), lower(tbl_name) FROM sqlite_master WHERE type = 'index'"
    survey.indexes = {name for name, table in connection.execute(indexes) if table in ours}
    if survey.has_version_table:
        marked = f'SELECT CAST(value AS TEXT) FROM "{prefix}meta" WHERE key = ?'
        for (value,) in connection.execute(marked, [layout.VERSION_KEY]):
            survey.marked_version = str(value)
    survey.require_known_layout(
        _TABLES,
        lambda column, found: (
            found.type == _type(column) and survey.refers_as_laid_out(column, found)
        ),
    )
    return survey


def _migrate(connection: sqlite3.Connection, prefix: str) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        survey = _survey(connection, prefix)  # Another process may have got here first.
        try:
            for statement in _statements(survey, prefix):
                connection.execute(statement)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
                reason = f"cannot be brought to schema version {layout.VERSION}: {error}"
                raise survey.refusal(reason) from error
            raise


def _statements(survey: Survey, prefix: str) -> Iterator[str]:
    """Rows are never copied, so their rowids, which order ties, and their bytes stay as is."""
    for table in _TABLES:
        if table.name not in survey.tables:
            yield _create_table(table, prefix)
            continue
        for column in table.columns:
            if column.name not in survey.tables[table.name]:
                yield f'ALTER TABLE "{prefix}{table.name}" ADD {_define(table, column, prefix)}'
    if survey.version == 1:
        results = f'"{prefix}task_results"'
        newest = f"SELECT max(rowid) FROM {results} GROUP BY task_id"
        yield f"DELETE FROM {results} WHERE rowid NOT IN ({newest})"
    for index in survey.missing(_INDEXES):
        yield _create_index(index, prefix)
    if survey.version < layout.VERSION:
        for suffix in _RETIRED_INDEXES:
            if (name := f"idx_{survey.prefix}{suffix}") in survey.indexes:
                yield f'DROP INDEX "{name}"'
        yield (
            f'INSERT OR REPLACE INTO "{prefix}meta" (key, value) '
            f"VALUES ('{layout.VERSION_KEY}', '{layout.VERSION}')"
        )


def _create_table(table: Table, prefix: str) -> str:
    columns = ", ".join(_define(table, column, prefix) for column in table.columns)
    create = (
        f'CREATE TABLE "{prefix}{table.name}" ({columns}, PRIMARY KEY ({", ".join(table.key)}))'
    )
    return f"{create} WITHOUT ROWID" if table.name == "events" else create


def _define(table: Table, column: Column, prefix: str) -> str:
    words = [column.name, _type(column)]
    if column.required and table.key != (column.name,):
        words.append("NOT NULL")
    if column.default:
        words.append(f"DEFAULT {_DEFAULTS.get(column.default, column.default)}")
    if column.parent:
        words.append(f'REFERENCES "{prefix}{column.parent}"(id) ON DELETE {column.on_delete}')
    return " ".join(words)


def _type(column: Column) -> str:
    return _TYPES.get(column.type, "TEXT")


def _create_index(index: Index, prefix: str) -> str:
    kind = "UNIQUE INDEX" if index.unique else "INDEX"
    create = f'CREATE {kind} "{index.name(prefix)}" ON "{prefix}{index.table}" ({index.columns})'
    return f"{create} WHERE {index.where}" if index.where else create
