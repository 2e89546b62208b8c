"""The calls that take several statements. Each runs whole on a connection's thread."""

from collections.abc import Sequence
from datetime import datetime
from sqlite3 import SQLITE_CONSTRAINT_FOREIGNKEY, Connection, IntegrityError
from typing import Any

from conformance.interface import UNSET, Lease, LeaseAttempt, UnsetType
from reference_providers.base import decide_lease
from reference_providers.sql import statements
from reference_providers.sql.reading import Row
from reference_providers.sql.statements import Rendered
from reference_providers.sqlite.dialect import MAPPINGS

# A bound value is copied twice. Larger content goes straight to and from the pages.
_LARGEST_BOUND_CONTENT = 1 << 20

_INSERT_MESSAGE = statements.insert(MAPPINGS.messages)
_TOUCH_CONVERSATION = """
    UPDATE {conversations} SET updated_at = $2 WHERE id = $1 AND updated_at IS NOT $2"""
_DELETE_CONVERSATION = "DELETE FROM {conversations} WHERE id = $1"
DELETE_MESSAGE = "DELETE FROM {messages} WHERE id = $1"

_INSERT_FILE = statements.insert_if(
    MAPPINGS.files,
    """WHERE ($6 IS NULL OR EXISTS (SELECT 1 FROM {conversations} WHERE id = $6))
        AND ($7 IS NULL OR EXISTS (SELECT 1 FROM {messages} WHERE id = $7))""",
)
_INSERT_CONTENT = "INSERT INTO {file_contents} (storage_key, content) VALUES ($1, $2)"
_RESERVE_CONTENT = "INSERT INTO {file_contents} (storage_key, content) VALUES ($1, zeroblob($2))"
_FIND_CONTENT = f"""
    SELECT held.rowid, CASE WHEN length(content) <= {_LARGEST_BOUND_CONTENT}
        THEN CAST(content AS BLOB) END
    FROM {{files}} JOIN {{file_contents}} AS held USING (storage_key) WHERE id = $1"""
_DELETE_CONTENT = "DELETE FROM {file_contents} WHERE storage_key = $1"
_DELETE_FILES_OF_CONVERSATION = """
    DELETE FROM {files} WHERE conversation_id = $1 RETURNING storage_key"""
DELETE_FILE = "DELETE FROM {files} WHERE id = $1 RETURNING storage_key"
PURGE_FILES = """
    DELETE FROM {files} WHERE rowid IN (
        SELECT rowid FROM {files} WHERE expires_at <= $1 ORDER BY expires_at, rowid LIMIT $2)
    RETURNING storage_key"""

PUT_RESULT = (
    statements.insert_if(
        MAPPINGS.task_results, "WHERE EXISTS (SELECT 1 FROM {tasks} WHERE id = $2)"
    )
    + statements.REPLACE_RESULT
)

_ADVANCE_STREAM = """
    INSERT INTO {event_streams} (conversation_id, last_seq, updated_at, stop_reason)
    SELECT id, $2, $3, $4 FROM {conversations} WHERE id = $1
    ON CONFLICT (conversation_id) DO UPDATE SET
        last_seq = last_seq + $2, updated_at = $3,
        stop_reason = CASE WHEN $5 THEN $4 ELSE stop_reason END
    RETURNING last_seq"""
_INSERT_EVENT = statements.insert(MAPPINGS.events)
_PRUNE_EVENTS = """
    DELETE FROM {events} WHERE (conversation_id, seq) IN (
        SELECT conversation_id, seq FROM {events} WHERE created_at < $1
        ORDER BY created_at LIMIT $2)"""

_GET_LEASE = statements.select(MAPPINGS.leases, "key")
_PUT_LEASE = f"""{statements.insert(MAPPINGS.leases)}
    ON CONFLICT (key) DO UPDATE SET owner = $2, expires_at = $3, data = $4, cancel_requested = $5"""


def fetch(statement: str, arguments: Sequence[object], connection: Connection) -> list[Row]:
    return connection.execute(statement, arguments).fetchall()


class Snapshot:
    """Makes the reads in its block see the database as of one moment."""

    __slots__ = ("_connection",)

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __enter__(self) -> None:
        self._connection.execute("BEGIN")

    def __exit__(self, *exc_info: object) -> None:
        self._connection.rollback()


def insert_message(sql: Rendered, row: Row, connection: Connection) -> bool:
    try:
        connection.execute(sql[_INSERT_MESSAGE], row)
    except IntegrityError as error:
        if error.sqlite_errorcode == SQLITE_CONSTRAINT_FOREIGNKEY:
            return False  # SQLite has undone this one statement.
        raise
    conversation_id, created_at = row[1], row[-1]
    connection.execute(sql[_TOUCH_CONVERSATION], (conversation_id, created_at))
    return True


def delete_conversation(sql: Rendered, id: str, connection: Connection) -> None:
    # The foreign keys remove messages and events, but would only detach files.
    delete_files(sql, _DELETE_FILES_OF_CONVERSATION, (id,), connection)
    connection.execute(sql[_DELETE_CONVERSATION], (id,))


def insert_file(sql: Rendered, row: Row, key: str, content: bytes, connection: Connection) -> bool:
    if not connection.execute(sql[_INSERT_FILE], row).rowcount:
        return False
    if len(content) <= _LARGEST_BOUND_CONTENT:
        connection.execute(sql[_INSERT_CONTENT], (key, content))
        return True
    rowid = connection.execute(sql[_RESERVE_CONTENT], (key, len(content))).lastrowid
    assert rowid is not None
    with connection.blobopen(_contents_table(sql), "content", rowid) as blob:
        blob.write(content)
    return True


def read_content(sql: Rendered, id: str, connection: Connection) -> bytes | None:
    with Snapshot(connection):
        found = connection.execute(sql[_FIND_CONTENT], (id,)).fetchall()
        if not found:
            return None
        rowid, content = found[0]
        if content is not None:
            return bytes(content)
        with connection.blobopen(_contents_table(sql), "content", rowid, readonly=True) as blob:
            return blob.read()


def _contents_table(sql: Rendered) -> str:
    return sql["{file_contents}"].strip('"')


def delete_files(
    sql: Rendered, template: str, arguments: Sequence[object], connection: Connection
) -> int:
    """Run a statement that deletes records and returns their keys, and delete their content."""
    keys = connection.execute(sql[template], arguments).fetchall()
    connection.executemany(sql[_DELETE_CONTENT], keys)
    return len(keys)


def append_events(
    sql: Rendered,
    conversation_id: str,
    events: list[tuple[str, Any, str | None]],
    created_at: object,
    stop_reason: str | UnsetType | None,
    connection: Connection,
) -> int | None:
    change = (conversation_id, len(events), created_at, stop_reason or None)
    stream = fetch(sql[_ADVANCE_STREAM], (*change, stop_reason is not UNSET), connection)
    if not stream:
        return None
    first: int = stream[0][0] - len(events) + 1
    connection.executemany(
        sql[_INSERT_EVENT],
        [(conversation_id, seq, *event, created_at) for seq, event in enumerate(events, first)],
    )
    return first


def prune_events(sql: Rendered, before: object, limit: int, connection: Connection) -> int:
    return connection.execute(sql[_PRUNE_EVENTS], (before, limit)).rowcount


def acquire_lease(
    sql: Rendered, wanted: Lease, now: datetime, connection: Connection
) -> LeaseAttempt:
    held = MAPPINGS.leases.load_first(fetch(sql[_GET_LEASE], (wanted.key,), connection))
    attempt = decide_lease(held, wanted, now)
    if attempt:
        connection.execute(sql[_PUT_LEASE], MAPPINGS.leases.dump(attempt.lease))
    return attempt
