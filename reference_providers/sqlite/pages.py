"""Reading many records at once. Each function runs whole on a connection's thread."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from sqlite3 import Connection, DataError

from msgspec import MsgspecError, Struct

from reference_providers.base import Rows
from reference_providers.sql.mapping import Mapping
from reference_providers.sql.statements import Listing, Rendered
from reference_providers.sqlite import columns
from reference_providers.sqlite.jobs import Snapshot, fetch


def read_records[Record: Struct](
    sql: Rendered,
    mapping: Mapping[Record],
    rows: str,
    arguments: Sequence[object],
    connection: Connection,
) -> list[Record]:
    if reader := columns.READERS.get(mapping.table):
        # An odd value, or a page past the 1 GB that SQLite can join, is read row by row.
        with suppress(ValueError, MsgspecError, RecursionError, DataError):
            (joined,) = fetch(sql[_select(reader.columns, rows, ")")], arguments, connection)
            if joined[0] is None:
                return []
            if None not in joined:
                return reader.build(str(arguments[0]), joined)
    found = fetch(sql[_select(mapping.selected, rows)], arguments, connection)
    return list(map(mapping.load, found))


@cache
def _select(columns: str, rows: str, end: str = "") -> str:
    """The same object each time, so that a long text is not hashed for each call."""
    return f"SELECT {columns} {rows}{end}"


def read_page[Record: Struct](
    sql: Rendered,
    mapping: Mapping[Record],
    listing: Listing,
    arguments: Sequence[object],
    limit: int,
    offset: int,
    connection: Connection,
) -> Rows[Record]:
    with Snapshot(connection):
        records = read_records(sql, mapping, listing.rows, (*arguments, limit, offset), connection)
        if 0 < len(records) < limit:
            return records, offset + len(records)
        return records, fetch(sql[listing.total], arguments, connection)[0][0]
