"""Reading many records at once. Each function runs whole on a connection's thread."""

from collections.abc import Sequence
from contextlib import suppress
from sqlite3 import Connection, DataError

from msgspec import MsgspecError

from reference_providers.base import Rows
from reference_providers.sql.mapping import Mapping, Record
from reference_providers.sql.statements import Listing, Rendered
from reference_providers.sqlite import columns
from reference_providers.sqlite.jobs import fetch, snapshot


def read_records(
    sql: Rendered,
    mapping: Mapping[Record],
    rows: str,
    arguments: Sequence[object],
    connection: Connection,
) -> list[Record]:
    if reader := columns.READERS.get(mapping.table):
        # An odd value, or a page past the 1 GB that SQLite can join, is read row by row.
        with suppress(ValueError, MsgspecError, RecursionError, DataError):
            (joined,) = fetch(sql[f"{reader.select} {rows})"], arguments, connection)
            if joined[0] is None:
                return []
            if None not in joined:
                return reader.build(str(arguments[0]), joined)
    found = fetch(sql[f"SELECT {mapping.columns} {rows}"], arguments, connection)
    return list(map(mapping.load, found))


def read_page(
    sql: Rendered,
    mapping: Mapping[Record],
    listing: Listing,
    arguments: Sequence[object],
    limit: int,
    offset: int,
    connection: Connection,
) -> Rows[Record]:
    with snapshot(connection):
        records = read_records(sql, mapping, listing.rows, (*arguments, limit, offset), connection)
        if 0 < len(records) < limit:
            return records, offset + len(records)
        return records, fetch(sql[listing.total], arguments, connection)[0][0]
