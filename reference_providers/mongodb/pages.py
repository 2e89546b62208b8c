"""Pages of documents, with their totals."""

import asyncio
from collections.abc import Awaitable

from reference_providers.base import ListQuery, Rows
from reference_providers.mongodb import indexes, layout
from reference_providers.mongodb.database import Database, Ordering
from reference_providers.mongodb.values import Document


def by_time(time: str, descending: bool, index: dict[str, int]) -> Ordering:
    direction = -1 if descending else 1
    return Ordering({time: direction, "seq": direction}, index)


def ordering_of(query: ListQuery, leads: tuple[str, ...], *, pinned: bool = False) -> Ordering:
    filtered = layout.fields(query.filters)
    lead = next((field for field in leads if field in filtered), None)
    time = layout.field_name(query.order_by)
    return by_time(time, query.descending, indexes.newest_first(lead, time, pinned=pinned))


async def read_page(
    db: Database, collection: str, where: Document, ordering: Ordering, offset: int, limit: int
) -> Rows[Document]:
    finding = db.find_in_order(collection, where, ordering, skip=offset, limit=limit + 1)
    return await with_total(db, collection, where, finding, offset, limit)


async def with_total(
    db: Database,
    collection: str,
    where: Document,
    finding: Awaitable[list[Document]],
    offset: int,
    limit: int,
) -> Rows[Document]:
    """Make a page of a search for `limit + 1` documents.

    The last page of a list tells the total by itself; others need a count. Where the previous
    page did, this one probably will, so the count runs beside the search instead of after it.
    """
    if collection in db.last_counted:
        found, total = await asyncio.gather(finding, _count(db, collection, where))
    else:
        found, total = await finding, None
    seen = offset + len(found) if found else 0
    if len(found) <= limit and (found or not offset):
        db.last_counted.discard(collection)
        return found, seen
    db.last_counted.add(collection)
    if total is None:
        total = await _count(db, collection, where)
    return found[:limit], max(seen, total)


async def _count(db: Database, collection: str, where: Document) -> int:
    """An `$or` here joins ranges that do not overlap, and the server counts each faster alone."""
    if "$or" not in where:
        return await db.count(collection, where)
    return sum(await asyncio.gather(*(db.count(collection, part) for part in where["$or"])))
