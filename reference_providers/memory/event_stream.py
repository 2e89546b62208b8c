"""The event log in memory."""

from abc import ABC, abstractmethod
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from conformance.interface import UNSET, Event, EventSummary, NewEvent, UnsetType
from reference_providers.base import EventQuery
from reference_providers.base.events import Events, numbered
from reference_providers.memory.table import Table, count_below, count_up_to, fields_named, rows_of


class MemoryEvents(Events, ABC):
    """The event hooks, for a subclass that knows which conversations exist."""

    def __init__(self) -> None:
        super().__init__()
        self._summaries: dict[str, EventSummary] = {}
        self._events = Table(Event, fields_named("conversation_id", "seq", "type", "created_at"))
        self._events.index("conversation_id", order_by="seq")
        self._events.index()

    @abstractmethod
    def _has_conversation(self, id: str) -> bool: ...

    def _trim_events(self, conversation_id: str, keep: int) -> None:
        """Drop all but the newest `keep` events. Numbering goes on."""
        log = self._events.matching({"conversation_id": conversation_id}, "seq")
        for row in rows_of(log.islice(0, max(len(log) - keep, 0))):
            self._events.remove(row.id)

    def _forget_events(self, conversation_id: str) -> None:
        self._trim_events(conversation_id, keep=0)
        self._summaries.pop(conversation_id, None)

    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        if not self._has_conversation(conversation_id):
            return None
        summary = self._summaries.setdefault(conversation_id, EventSummary(last_seq=0))
        first = summary.last_seq + 1
        for event in numbered(conversation_id, events, first, created_at):
            self._events.put((conversation_id, event.seq), event)
        summary.last_seq += len(events)
        if stop_reason is not UNSET:
            summary.stop_reason = stop_reason
        return first

    async def _list_events(self, query: EventQuery) -> list[Event]:
        log = self._events.matching({"conversation_id": query.conversation_id}, "seq")
        start, stop = count_up_to(log, query.after), count_below(log, query.before)
        entries = log.islice(start, stop, reverse=query.descending)
        if types := set(query.types):
            entries = (entry for entry in entries if entry[2].keys["type"] in types)
        return self._events.records(rows_of(islice(entries, query.limit)))

    async def _summarize_events(self, conversation_ids: list[str]) -> dict[str, EventSummary]:
        summaries = self._summaries
        return {id: replace(summaries[id]) for id in conversation_ids if id in summaries}

    async def _prune_events(self, before: datetime) -> int:
        by_age = self._events.matching({})
        old = rows_of(by_age.islice(0, count_below(by_age, before)))
        for row in old:
            self._events.remove(row.id)
        return len(old)
