"""Schema version 5, as the TypeScript package lays it out, described once for both databases.

Types are PostgreSQL's. SQLite has the same tables without the `seq` ordering columns, since its
rowid does that job.
"""

from dataclasses import dataclass, replace
from typing import Literal

type Dialect = Literal["postgres", "sqlite"]

VERSION = 5
VERSION_KEY = "schema_version"

TEXT = "text"
JSON = "jsonb"
TIME = "timestamp with time zone"
NOW = "now()"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    length: int | None = None
    required: bool = False
    default: str | None = None
    parent: str | None = None
    """The table whose `id` this column refers to."""
    escaped: bool = False
    """Whether PostgreSQL holds it with the NUL escape."""
    identity: bool = False
    added_later: bool = False
    """Whether an older schema may have the table without this column."""

    @property
    def on_delete(self) -> str:
        return "CASCADE" if self.required else "SET NULL"


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ("id",)
    since: int = 1


@dataclass(frozen=True)
class Index:
    suffix: str
    table: str
    columns: str
    ordered: bool = False
    """Whether ties follow insertion: PostgreSQL appends `seq`, as SQLite does its rowid."""
    where: str | None = None
    unique: bool = False
    only: Dialect | None = None

    def name(self, prefix: str) -> str:
        return f"idx_{prefix}{self.suffix}"


def _json(name: str, default: str | None = None, *, required: bool = False) -> Column:
    return Column(name, JSON, default=default and f"'{default}'", required=required, escaped=True)


def _later(column: Column) -> Column:
    return replace(column, added_later=True)


def _in_order(suffix: str, table: str, columns: str, where: str | None = None) -> Index:
    return Index(suffix, table, columns, ordered=True, where=where)


_ID = Column("id", TEXT, 64, required=True)
_AGENT_ID = Column("agent_id", TEXT, 255, required=True)
_USER_ID = Column("user_id", TEXT, 255)
_CONVERSATION_ID = Column("conversation_id", TEXT, 64, required=True, parent="conversations")
_STORAGE_KEY = Column("storage_key", TEXT, 255, required=True)
_FILES = _json("files", "[]")
_METADATA = _json("metadata", "{}")
_DATA = _json("data", "{}", required=True)
_CREATED_AT = Column("created_at", TIME, default=NOW)
_UPDATED_AT = Column("updated_at", TIME, default=NOW)
_SEQ = Column("seq", "bigint", required=True, identity=True, added_later=True)

# Parents come before their children.
TABLES = (
    Table(
        "conversations",
        (
            _ID,
            _AGENT_ID,
            _USER_ID,
            Column("title", TEXT, 500, escaped=True),
            _METADATA,
            _json("state", "{}"),
            _CREATED_AT,
            _UPDATED_AT,
            _later(Column("version", "integer", required=True, default="0")),
            _later(Column("action_due_at", TIME)),
            _SEQ,
        ),
    ),
    Table(
        "messages",
        (
            _ID,
            _CONVERSATION_ID,
            Column("role", TEXT, 50, required=True),
            _json("content", required=True),
            Column("name", TEXT, 255, escaped=True),
            _json("tool_calls"),
            Column("tool_call_id", TEXT, 255),
            _FILES,
            _METADATA,
            _CREATED_AT,
            _UPDATED_AT,
            _SEQ,
        ),
    ),
    Table(
        "files",
        (
            _ID,
            Column("name", TEXT, 500, required=True, escaped=True),
            Column("mime_type", TEXT, 255, required=True),
            Column("size", "integer", required=True),
            _STORAGE_KEY,
            Column("conversation_id", TEXT, 64, parent="conversations"),
            Column("message_id", TEXT, 64, parent="messages"),
            _METADATA,
            _CREATED_AT,
            _later(_USER_ID),
            _later(Column("agent_id", TEXT, 255)),
            _later(Column("expires_at", TIME)),
            _SEQ,
        ),
    ),
    Table(
        "file_contents",
        (_STORAGE_KEY, Column("content", "bytea", required=True)),
        key=("storage_key",),
    ),
    Table(
        "tasks",
        (
            _ID,
            _AGENT_ID,
            _USER_ID,
            _later(Column("conversation_id", TEXT, 64)),
            Column("status", TEXT, 50, required=True, default="'pending'"),
            Column("callback_url", TEXT, 2000),
            Column("input", TEXT, required=True, escaped=True),
            _FILES,
            _METADATA,
            _CREATED_AT,
            _UPDATED_AT,
            Column("started_at", TIME),
            Column("completed_at", TIME),
            Column("error", TEXT, escaped=True),
            _later(_json("comments", "[]")),
            _SEQ,
        ),
    ),
    Table(
        "task_results",
        (
            _ID,
            Column("task_id", TEXT, 64, required=True, parent="tasks"),
            Column("content", TEXT, required=True, escaped=True),
            _FILES,
            _METADATA,
            _json("usage"),
            _CREATED_AT,
        ),
    ),
    Table(
        "events",
        (
            _CONVERSATION_ID,
            Column("seq", "bigint", required=True),
            Column("type", TEXT, 64, required=True),
            _DATA,
            Column("run_id", TEXT, 64),
            Column("created_at", TIME, required=True),
        ),
        key=("conversation_id", "seq"),
        since=3,
    ),
    Table(
        "event_streams",
        (
            _CONVERSATION_ID,
            Column("last_seq", "bigint", required=True),
            Column("stop_reason", TEXT, 64),
            Column("updated_at", TIME, required=True),
        ),
        key=("conversation_id",),
        since=3,
    ),
    Table(
        "leases",
        (
            Column("key", TEXT, 128, required=True),
            Column("owner", TEXT, 128, required=True),
            Column("expires_at", TIME, required=True),
            _DATA,
            Column("cancel_requested", "boolean", required=True, default="false"),
        ),
        key=("key",),
        since=3,
    ),
    Table(
        "meta",
        (Column("key", TEXT, 64, required=True), Column("value", TEXT, required=True)),
        key=("key",),
        since=2,
    ),
)

DATA_TABLES = tuple(table.name for table in TABLES if table.name != "meta")

ONE_RESULT_PER_TASK = Index("taskres_task_uq", "task_results", "task_id", unique=True)

_SHARED_INDEXES = (
    _in_order("conv_agent_t", "conversations", "agent_id, created_at"),
    _in_order("conv_user_t", "conversations", "user_id, created_at"),
    _in_order("conv_created", "conversations", "created_at"),
    _in_order("conv_updated", "conversations", "updated_at"),
    Index("conv_due", "conversations", "action_due_at", where="action_due_at IS NOT NULL"),
    _in_order("msg_conv_t", "messages", "conversation_id, created_at"),
    Index("files_conv", "files", "conversation_id", only="sqlite"),
    _in_order("files_conv_t", "files", "conversation_id, created_at"),
    Index("files_msg", "files", "message_id"),
    Index("files_expires", "files", "expires_at", where="expires_at IS NOT NULL"),
    _in_order("tasks_agent_t", "tasks", "agent_id, created_at"),
    _in_order("tasks_user_t", "tasks", "user_id, created_at"),
    _in_order("tasks_status_t", "tasks", "status, created_at"),
    _in_order("tasks_created", "tasks", "created_at"),
    Index("tasks_conv", "tasks", "conversation_id"),
    ONE_RESULT_PER_TASK,
    Index("events_created", "events", "created_at"),
    Index("leases_expires", "leases", "expires_at"),
)

# PostgreSQL's shared indexes on these times lack `seq`, so it would sort all rows with equal times.
_TIE_INDEXES = (
    _in_order("conv_due_t", "conversations", "action_due_at", "action_due_at IS NOT NULL"),
    _in_order("files_expires_t", "files", "expires_at", "expires_at IS NOT NULL"),
)

# The condition for a pinned conversation. A query must repeat it exactly to use its indexes.
PINNED: dict[Dialect, str] = {
    "postgres": "metadata -> 'pinned' = 'true'::jsonb",
    "sqlite": "CASE WHEN json_valid(metadata) THEN json_type(metadata, '$.pinned') = 'true' END",
}


def indexes_of(dialect: Dialect) -> tuple[Index, ...]:
    """The TypeScript package's indexes, then ours, which give every first page an index.

    The database maintains ours for any writer, and every query is right without them.
    """
    pinned = PINNED[dialect]
    return (
        *(index for index in _SHARED_INDEXES if index.only in (None, dialect)),
        _in_order("conv_agent_u", "conversations", "agent_id, updated_at"),
        _in_order("conv_user_u", "conversations", "user_id, updated_at", "user_id IS NOT NULL"),
        _in_order("pin_created", "conversations", "created_at", pinned),
        _in_order("pin_updated", "conversations", "updated_at", pinned),
        _in_order("pin_agent_t", "conversations", "agent_id, created_at", pinned),
        _in_order("pin_agent_u", "conversations", "agent_id, updated_at", pinned),
        _in_order("pin_user_t", "conversations", "user_id, created_at", pinned),
        _in_order("pin_user_u", "conversations", "user_id, updated_at", pinned),
        _in_order("tasks_updated", "tasks", "updated_at"),
        _in_order("tasks_agent_u", "tasks", "agent_id, updated_at"),
        _in_order("tasks_user_u", "tasks", "user_id, updated_at"),
        _in_order("tasks_status_u", "tasks", "status, updated_at"),
        *(_TIE_INDEXES if dialect == "postgres" else ()),
    )


# PostgreSQL cuts a name at 63 bytes, and index names are the longest that we choose. SQLite gets
# the same limit, so that a prefix that works on one works on the other.
MAX_PREFIX_LENGTH = 63 - max(len(index.name("")) for index in indexes_of("postgres"))
