"""Long conversations: the whole history for the agent, and one window of it for a client."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat

from conformance.interface import Message, NotFoundError, Order, StorageProvider
from reference_providers.base import checks
from reference_providers.hosting.limits import Limits

_FIRST_PAGE = 250
_ORDINARY_PAGE = 1000
_PAGES_OF_A_LONG_HISTORY = 8
_MOST_PAGES = 40
_ALL_THE_REST = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Window:
    """Consecutive messages, and whether there are older and newer ones."""

    messages: list[Message]
    limit: int
    order: Order
    has_more_before: bool
    has_more_after: bool


async def message_window(
    provider: StorageProvider,
    limits: Limits,
    conversation_id: str,
    *,
    limit: int | None = None,
    before: str | None = None,
    after: str | None = None,
    order: Order = "asc",
) -> Window:
    """The newest `limit` messages, or those nearest the cursor. `order` only arranges them."""
    newest_first = checks.descending(order)
    wanted = limits.message_page_size if limit is None else checks.count("limit", limit)
    limit = min(wanted, limits.max_page_size)
    backwards = after is None
    # One extra message says whether there are more; a total may be counted at another moment.
    page = await provider.get_messages(
        conversation_id,
        limit=limit + 1,
        before=before,
        after=after,
        order="desc" if backwards else "asc",
    )
    messages, more = page.data[:limit], len(page.data) > limit
    return Window(
        messages=messages if backwards == newest_first else messages[::-1],
        limit=limit,
        order=order,
        # On a cursor's side there is always more: the cursor itself.
        has_more_before=more if backwards else True,
        has_more_after=before is not None if backwards else more,
    )


async def iter_history(
    provider: StorageProvider, conversation_id: str
) -> AsyncGenerator[Message, None]:
    """Every message that is there when the iteration starts, oldest first, each once.

    It ends at the message that was newest then. One deleted meanwhile may be left out, and one
    added meanwhile may appear if its time puts it before that end.
    """
    head = await provider.get_messages(conversation_id, limit=1, order="desc")
    if not head.data:
        return
    last_id, last_time = head.data[0].id, head.data[0].created_at
    progress = _Progress()
    cursor = None
    for size in _page_sizes(head.total):
        try:
            page = (await provider.get_messages(conversation_id, limit=size, after=cursor)).data
        except NotFoundError:
            if cursor is None:
                raise
            cursor = None  # It was deleted. Start over, passing what was given already.
            continue
        for message in page:
            cursor = message.id
            if message.created_at > last_time:
                return
            if progress.advance_to(message):
                yield message
            if cursor == last_id:
                return
        if len(page) < size:
            return


def _page_sizes(total: int) -> Iterator[int]:
    """A provider counts the rest for every page, so only a fixed number of pages is linear."""
    size, largest = _FIRST_PAGE, max(_ORDINARY_PAGE, total // _PAGES_OF_A_LONG_HISTORY)
    for _ in range(_MOST_PAGES):
        yield size
        size = min(size * 4, largest)
    # Writers keep getting ahead of the cursor. One last read cannot be outrun.
    yield from repeat(_ALL_THE_REST)


class _Progress:
    """How far an ascending walk has come: a time, and the messages given at that time."""

    def __init__(self) -> None:
        self._time: datetime | None = None
        self._ids: set[str] = set()

    def advance_to(self, message: Message) -> bool:
        """Whether the walk had not yet passed this message."""
        if self._time is None or message.created_at > self._time:
            self._time, self._ids = message.created_at, {message.id}
            return True
        if message.created_at < self._time or message.id in self._ids:
            return False
        self._ids.add(message.id)
        return True
