"""Long conversations: the whole history for the agent, and one window of it for a client."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from time import perf_counter

from conformance.interface import Message, NotFoundError, Order, StorageProvider
from reference_providers.base import checks
from reference_providers.hosting.limits import Limits

_FIRST_PAGE = 1000
_FEWEST_PAGES = 8  # Of a long history, which bounds the share of it that is in memory.
_TOLERABLE_COUNTING_SHARE = 0.2
_SPARE_PAGES = 20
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


async def iter_history(provider: StorageProvider, conversation_id: str) -> AsyncGenerator[Message]:
    """Every message that is there when the iteration starts, oldest first, each once.

    It ends at the message that was newest then. One deleted meanwhile may be left out, and one
    added meanwhile may appear if its time puts it before that end.
    """
    pages = _Pages(provider, conversation_id)
    last = await pages.newest()
    if last is None:
        return
    progress = _Progress()
    cursor, more = None, True
    while more:
        try:
            page, more = await pages.after(cursor)
        except NotFoundError:
            if cursor is None:
                raise
            cursor = None  # It was deleted. Start over, passing what was given already.
            continue
        for message in page:
            cursor = message.id
            if message.created_at > last.created_at:
                return
            if progress.advance_to(message):
                yield message
            if cursor == last.id:
                return


class _Pages:
    """Reads pages of a size that keeps a walk linear.

    Every page counts the messages after it. Where counting is costly, that takes a fixed number of
    pages. Where it is nearly free, small pages are faster, since they stay in cache.
    """

    def __init__(self, provider: StorageProvider, conversation_id: str) -> None:
        self._provider = provider
        self._conversation_id = conversation_id
        self._size = self._largest = _FIRST_PAGE
        self._seconds_to_count = 0.0
        self._reads_left = _SPARE_PAGES

    async def newest(self) -> Message | None:
        started = perf_counter()
        head = await self._provider.get_messages(self._conversation_id, limit=1, order="desc")
        self._seconds_to_count = perf_counter() - started
        self._largest = max(_FIRST_PAGE, head.total // _FEWEST_PAGES)
        self._reads_left += 2 * head.total // _FIRST_PAGE
        return head.data[0] if head.data else None

    async def after(self, cursor: str | None) -> tuple[list[Message], bool]:
        """A page, and whether it is full. `has_more` rests on a count that a delete can falsify."""
        self._reads_left -= 1
        # Writers that keep getting ahead of the cursor cannot outrun one last read.
        limit = self._size if self._reads_left >= 0 else _ALL_THE_REST
        started = perf_counter()
        page = await self._provider.get_messages(self._conversation_id, limit=limit, after=cursor)
        if perf_counter() - started < self._seconds_to_count / _TOLERABLE_COUNTING_SHARE:
            self._size = self._largest
        return page.data, len(page.data) == limit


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
