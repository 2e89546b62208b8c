"""The event log: its public methods, and the hooks they store through."""

import builtins
from collections.abc import Collection, Sequence
from datetime import datetime

from conformance.interface import (
    UNSET,
    Event,
    EventLog,
    EventPage,
    EventSummary,
    NewEvent,
    Order,
    UnsetType,
    ValidationError,
)
from reference_providers.base import checks, stamps
from reference_providers.base.lifecycle import Lifecycle, not_found
from reference_providers.base.queries import UNBOUNDED, EventQuery

MAX_BATCH = 1000
MAX_EVENT_PAGE = 1000
DEFAULT_EVENT_PAGE = 100


def numbered(
    conversation_id: str, batch: list[NewEvent], first: int, created_at: datetime
) -> list[Event]:
    return [
        Event(
            conversation_id=conversation_id,
            seq=seq,
            type=event.type,
            data=event.data,
            run_id=event.run_id,
            created_at=created_at,
        )
        for seq, event in enumerate(batch, first)
    ]


class Events(Lifecycle):
    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        """Hook (`events`): store a batch, never empty, under the log's next numbers.

        Unless `stop_reason` is `UNSET` it replaces the summary's. Return the first event's
        number, or `None` if there is no such conversation.
        """
        raise self._missing("_append_events")

    async def _list_events(self, query: EventQuery) -> list[Event]:
        """Hook (`events`): the first `limit` events that match, by number."""
        raise self._missing("_list_events")

    async def _summarize_events(self, conversation_ids: list[str]) -> dict[str, EventSummary]:
        """Hook (`events`): the summary of each of these that ever had an event."""
        raise self._missing("_summarize_events")

    async def _prune_events(self, before: datetime) -> int:
        """Hook (`events`): delete every event created before `before`, and return how many."""
        raise self._missing("_prune_events")

    @property
    def events(self) -> EventLog:
        return _CheckedEventLog(self)


class _CheckedEventLog:
    def __init__(self, provider: Events) -> None:
        self._provider = provider

    async def append(
        self, conversation_id: str, events: Sequence[NewEvent]
    ) -> builtins.list[Event]:
        self._provider._require_connection()
        conversation_id = checks.string("conversation_id", conversation_id)
        batch = _checked_batch(events)
        if not batch:
            return []
        stop_reason = _stop_reason_after(batch)
        now = stamps.now()
        first = None
        if checks.can_match(conversation_id):
            first = await self._provider._append_events(conversation_id, batch, now, stop_reason)
        if first is None:
            raise not_found("conversation", conversation_id)
        return numbered(conversation_id, batch, first, now)

    async def summary(self, conversation_ids: Collection[str]) -> dict[str, EventSummary]:
        self._provider._require_connection()
        ids = checks.matchable(checks.strings("conversation_ids", conversation_ids))
        return await self._provider._summarize_events(ids) if ids else {}

    async def prune(self, before: datetime) -> int:
        self._provider._require_connection()
        return await self._provider._prune_events(checks.instant("before", before))

    async def list(
        self,
        conversation_id: str,
        *,
        after: int = 0,
        before: int | None = None,
        types: Collection[str] | None = None,
        limit: int = DEFAULT_EVENT_PAGE,
        order: Order = "asc",
    ) -> EventPage:
        self._provider._require_connection()
        after = checks.integer("after", after)
        limit = checks.integer("limit", limit)
        limit = min(limit, MAX_EVENT_PAGE) if limit >= 1 else DEFAULT_EVENT_PAGE
        wanted = [] if types is None else checks.strings("types", types)
        query = EventQuery(
            conversation_id=checks.string("conversation_id", conversation_id),
            after=_storable(after),
            before=UNBOUNDED if before is None else _storable(checks.integer("before", before)),
            types=checks.matchable(wanted),
            descending=checks.descending(order),
            limit=limit + 1,  # The extra one tells whether more match.
        )
        found = []
        if checks.can_match(query.conversation_id) and (query.types or not wanted):
            found = await self._provider._list_events(query)
        events = found[:limit]
        return EventPage(
            events=events, has_more=len(found) > limit, last_seq=events[-1].seq if events else after
        )


def _storable(seq: int) -> int:
    return min(max(seq, 0), UNBOUNDED)


def _checked_batch(events: Sequence[NewEvent]) -> list[NewEvent]:
    if isinstance(events, Sequence) and len(events) > MAX_BATCH:
        raise ValidationError(f"the batch has {len(events)} events; the limit is {MAX_BATCH}")
    return checks.records("events", events, NewEvent, _checked_event)


def _checked_event(event: NewEvent) -> NewEvent:
    return NewEvent(
        type=checks.required_text("type", event.type, checks.SHORT_LABEL),
        data=checks.json_object("data", event.data),
        run_id=checks.optional_text("run_id", event.run_id, checks.SHORT_LABEL),
    )


def _stop_reason_after(batch: list[NewEvent]) -> str | UnsetType | None:
    for event in reversed(batch):
        if event.type == "session.status_running":
            return None
        if event.type == "session.status_idle":
            reason = event.data.get("stop_reason")
            if not isinstance(reason, str):
                return None
            return checks.optional_text("stop_reason", reason, checks.SHORT_LABEL)
    return UNSET
