"""The statements that both databases run, in PostgreSQL's syntax.

`{conversations}` and the like stand for tables, `{seq}` for the column that orders ties,
`{json}` for the type that JSON is read as and `{pinned}` for the condition of the pinned indexes.
Only names chosen here and in the base class are ever written into a statement; every value is an
argument.

Which index a list reads must not depend on statistics, which may be missing or stale. So a filter
that is not to choose the index is written `column || '' = $n`. The one that is to is written as a
range and leads the ORDER BY: as an equality, a scan of all rows by time would serve too.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from reference_providers.sql.layout import TABLES
from reference_providers.sql.mapping import Mapping

COUNT_CONTENTS = "SELECT count(*) FROM {file_contents}"
DELETE_TASK = "DELETE FROM {tasks} WHERE id = $1"
FIND_CURSOR = """
    SELECT created_at, {seq} FROM {messages} WHERE conversation_id || '' = $1 AND id = $2"""
SUMMARIZE_EVENTS = """
    SELECT conversation_id, last_seq, stop_reason FROM {event_streams}
    WHERE conversation_id = ANY($1) AND last_seq > 0"""
REPLACE_RESULT = """
    ON CONFLICT (task_id) DO UPDATE SET
        content = excluded.content, files = excluded.files, metadata = excluded.metadata,
        usage = excluded.usage, created_at = excluded.created_at
    RETURNING id"""

LEASE = "key, owner, expires_at, data, cancel_requested"
_READ_LEASE = LEASE.replace("data", "CAST(data AS {json})")
RENEW_LEASE = f"""
    UPDATE {{leases}} SET expires_at = $4 WHERE key = $1 AND owner = $2 AND expires_at > $3
    RETURNING {_READ_LEASE}"""
RELEASE_LEASE = "DELETE FROM {leases} WHERE key = $1 AND owner = $2 RETURNING 1"
MARK_LEASE_CANCEL = """
    UPDATE {leases} SET cancel_requested = TRUE WHERE key = $1 AND expires_at > $2 RETURNING 1"""
LIVE_LEASES = f"SELECT {_READ_LEASE} FROM {{leases}} WHERE key = ANY($1) AND expires_at > $2"
EXPIRED_LEASES = f"""
    SELECT {_READ_LEASE} FROM {{leases}} WHERE substr(key, 1, length($1)) = $1 AND expires_at <= $2
    ORDER BY expires_at LIMIT $3"""

_PARENT_IDS = ("conversation_id", "message_id", "task_id")
_NARROWEST_FIRST = ("conversation_id", "user_id", "status", "agent_id")


class Rendered(dict[str, str]):
    """One provider's statements, by template."""

    def __init__(
        self, table: Callable[[str], str], translate: Callable[[str], str] = str, **words: str
    ) -> None:
        self._words = words | {each.name: table(each.name) for each in TABLES}
        self._translate = translate

    def __missing__(self, template: str) -> str:
        statement = self[template] = self._translate(template.format_map(self._words))
        return statement


class Listing(NamedTuple):
    """A sorted set of rows to take a page from."""

    rows: str
    """What follows the columns in the page's statement. The last arguments are limit and offset."""
    total: str
    """A whole statement, with the same arguments but for those two."""


@cache
def insert(mapping: Mapping[Any]) -> str:
    values = ", ".join(f"${number}" for number in range(1, len(mapping.fields) + 1))
    return f"INSERT INTO {{{mapping.table}}} ({mapping.columns}) VALUES ({values})"


def insert_if(mapping: Mapping[Any], source: str) -> str:
    """Insert a record if `source`, a FROM or WHERE clause, finds its parents.

    A parent's id goes through a subquery. Otherwise PostgreSQL may fit it to its column while
    planning, and refuse as too long an id that is merely unknown.
    """
    values = ", ".join(
        f"(SELECT CAST(${number} AS VARCHAR))" if name in _PARENT_IDS else f"${number}"
        for number, name in enumerate(mapping.fields, 1)
    )
    return f"INSERT INTO {{{mapping.table}}} ({mapping.columns}) SELECT {values} {source}"


@cache
def select(mapping: Mapping[Any], key: str) -> str:
    return f"SELECT {mapping.selected} FROM {{{mapping.table}}} WHERE {key} = $1"


@cache
def update(mapping: Mapping[Any], fields: tuple[str, ...], check_version: bool) -> str:
    """Arguments: the id, the fields' values and, if it is checked, the version.

    The fields given are returned as null, since they may be large and the caller has them.
    """
    returned = ", ".join(
        "NULL" if name in fields else each for name, each in mapping.sources.items()
    )
    assignments = [f"{name} = ${number}" for number, name in enumerate(fields, 2)]
    if "version" in mapping.fields:
        assignments.append("version = version + 1")
    guard = f" AND version = CAST(${len(fields) + 2} AS BIGINT)" if check_version else ""
    return (
        f"UPDATE {{{mapping.table}}} SET {', '.join(assignments)} WHERE id = $1{guard} "
        f"RETURNING {returned}"
    )


@cache
def by_time(table: str, filters: tuple[str, ...], order_by: str, descending: bool) -> Listing:
    """Arguments: the filters' values."""
    conditions, leading = _matching(filters)
    return _listing(table, conditions, len(filters), _order(descending, *leading, order_by))


@cache
def due_conversations(filters: tuple[str, ...]) -> Listing:
    """Arguments: the filters' values and the cut-off."""
    arguments = len(filters) + 1
    conditions = [*_unindexed(filters).values(), f"action_due_at <= ${arguments}"]
    return _listing("conversations", conditions, arguments, _order(False, "action_due_at"))


@cache
def messages(past_cursor: bool, descending: bool) -> Listing:
    """Arguments: the conversation, perhaps the cursor. In SQL, old microseconds count too."""
    conditions = ["conversation_id = $1"]
    if past_cursor:
        conditions.append(f"(created_at, {{seq}}) {'<' if descending else '>'} ({FIND_CURSOR})")
    return _listing("messages", conditions, len(conditions), _order(descending, "created_at"))


@cache
def pinned_first(filters: tuple[str, ...], order_by: str, descending: bool) -> Listing:
    """Arguments: the filters' values. Each group reads its own index, only as far as the page."""
    limit, offset = f"CAST(${len(filters) + 1} AS BIGINT)", f"CAST(${len(filters) + 2} AS BIGINT)"
    conditions, leading = _matching(filters)
    groups = " UNION ALL ".join(
        f"SELECT * FROM (SELECT id AS found, {place} AS place, {order_by} AS moment, {{seq}} AS tie"
        f" FROM {{conversations}}{_where([*conditions, group])}"
        f" ORDER BY {_order(descending, *leading, order_by)} LIMIT {limit} + {offset}) AS part"
        for place, group in enumerate(["({pinned})", "({pinned}) IS NOT TRUE"])
    )
    order = f"ORDER BY place, {_order(descending, 'moment', tie='tie')}"
    return Listing(
        rows=f"FROM ({groups} {order} LIMIT {limit} OFFSET {offset}) AS page"
        f" CROSS JOIN {{conversations}} WHERE id = found {order}",
        total=by_time("conversations", filters, order_by, descending).total,
    )


@cache
def events(of_types: bool, descending: bool) -> str:
    """What follows the columns. Arguments: conversation, after, before, limit, perhaps types."""
    types = " AND type = ANY($5)" if of_types else ""
    return (
        f"FROM {{events}} WHERE conversation_id = $1 AND seq > $2 AND seq < $3{types}"
        f" ORDER BY {_order(descending, tie='seq')} LIMIT $4"
    )


def _listing(table: str, conditions: list[str], arguments: int, order: str) -> Listing:
    source = f"FROM {{{table}}}{_where(conditions)}"
    return Listing(
        rows=f"{source} ORDER BY {order} LIMIT ${arguments + 1} OFFSET ${arguments + 2}",
        total=f"SELECT count(*) {source}",
    )


def _matching(filters: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The conditions, and the column that leads their index if there is one."""
    conditions = _unindexed(filters)
    leading = sorted(filters, key=_NARROWEST_FIRST.index)[:1]
    for name in leading:
        value = f"${filters.index(name) + 1}"
        conditions[name] = f"{name} BETWEEN {value} AND {value}"
    return list(conditions.values()), leading


def _unindexed(filters: tuple[str, ...]) -> dict[str, str]:
    return {name: f"{name} || '' = ${number}" for number, name in enumerate(filters, 1)}


def _where(conditions: list[str]) -> str:
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""


def _order(descending: bool, *columns: str, tie: str = "{seq}") -> str:
    return ", ".join(f"{name} DESC" if descending else name for name in (*columns, tie))
