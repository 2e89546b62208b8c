"""The checked requests that the base class hands to a provider's hooks."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from conformance.interface import OrderBy, Page

UNBOUNDED = 2**53 - 1
"""The limit of a provider that has none, and the largest number a hook is ever given."""

type Changes = dict[str, Any]
"""Record fields to replace, by name. It always has `updated_at`; `None` clears a field."""

type Rows[T] = tuple[list[T], int]
"""The records of one page, and the count of all that match."""


class ListQuery(Struct, kw_only=True):
    """Records whose fields equal `filters`, sorted by `order_by` and then by insertion."""

    filters: dict[str, str]
    order_by: OrderBy = "created_at"
    descending: bool
    limit: int
    offset: int


class ConversationQuery(ListQuery, kw_only=True):
    """With `pinned_first`, pinned conversations lead.

    With `due_before`, only those due by then match, sorted by `action_due_at` and then by
    insertion; `descending` and `pinned_first` are then false, and `order_by` does not apply.
    """

    pinned_first: bool = False
    due_before: datetime | None = None


class MessageQuery(Struct, kw_only=True):
    """A conversation's messages by `created_at` and insertion, starting just past `cursor`."""

    conversation_id: str
    descending: bool
    cursor: str | None
    limit: int
    offset: int


class EventQuery(Struct, kw_only=True):
    """Events with `after < seq < before` and, unless `types` is empty, one of those types."""

    conversation_id: str
    after: int
    before: int
    types: list[str]
    descending: bool
    limit: int


def page_of[T](rows: Rows[T], limit: int, offset: int) -> Page[T]:
    data, total = rows
    return Page(
        data=data, total=total, limit=limit, offset=offset, has_more=offset + len(data) < total
    )
