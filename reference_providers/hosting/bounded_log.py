"""The memory provider's event log, with bounds, for a provider that has none of its own."""

from collections import OrderedDict, deque
from datetime import datetime

from conformance.interface import Event, EventSummary, NewEvent, StorageProvider, UnsetType
from reference_providers.base import EventQuery
from reference_providers.memory.event_stream import MemoryEvents
from reference_providers.memory.table import Row

_ROW_OVERHEAD = 600  # About what a row's keys and index entries take, in bytes.
_MOST_CONVERSATIONS = 100_000


class BoundedEvents(MemoryEvents):
    """Drops the oldest events to stay in bounds. A conversation's numbering outlives them."""

    def __init__(self, provider: StorageProvider, max_events: int, max_bytes: int) -> None:
        super().__init__()
        self._provider = provider
        self._max_events = max_events
        self._bytes_free = max_bytes
        self._oldest_first: deque[Row] = deque()
        self._summaries: OrderedDict[str, EventSummary] = OrderedDict()  # Least recent first.

    def _require_connection(self) -> None:
        self._connected = self._provider.is_connected()
        super()._require_connection()

    def _has_conversation(self, id: str) -> bool:
        return True  # The provider has just been asked.

    async def _exists(self, conversation_id: str) -> bool:
        """A log goes with its conversation, and nobody tells us of a delete."""
        if await self._provider.get_conversation(conversation_id) is not None:
            return True
        self._forget_events(conversation_id)
        return False

    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        if not await self._exists(conversation_id):
            return None
        first = await super()._append_events(conversation_id, events, created_at, stop_reason)
        assert first is not None
        seqs = range(first, first + len(events))
        self._make_room_for([self._events.rows[conversation_id, seq] for seq in seqs])
        self._trim_events(conversation_id, keep=self._max_events)
        self._summaries.move_to_end(conversation_id)
        if len(self._summaries) > _MOST_CONVERSATIONS:
            self._forget_events(next(iter(self._summaries)))
        return first

    def _make_room_for(self, batch: list[Row]) -> None:
        self._bytes_free -= sum(map(_size_of, batch))
        while self._bytes_free < 0 and self._oldest_first:
            oldest = self._oldest_first.popleft()
            self._bytes_free += _size_of(oldest)
            if self._events.rows.get(oldest.id) is oldest:
                self._events.remove(oldest.id)
        self._oldest_first.extend(batch)

    async def _list_events(self, query: EventQuery) -> list[Event]:
        events = await super()._list_events(query)
        return events if events and await self._exists(query.conversation_id) else []

    async def _summarize_events(self, conversation_ids: list[str]) -> dict[str, EventSummary]:
        alive = [id for id in conversation_ids if id in self._summaries and await self._exists(id)]
        return await super()._summarize_events(alive)


def _size_of(row: Row) -> int:
    return len(row.packed) + _ROW_OVERHEAD
