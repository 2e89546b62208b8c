"""Mistakes in the event log that one caller can show."""

from datetime import timedelta

import msgspec
from msgspec.structs import replace

from conformance import (
    UNSET,
    EventSummary,
    NewEvent,
    NotFoundError,
    StorageLimitError,
    ValidationError,
)
from reference_providers.base import UNBOUNDED, stamps
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.WRONG_ANSWER, "events.numbering")
class OneCounterForAllLogs(Memory):
    """Numbers come from one sequence for every conversation."""

    async def _append_events(self, conversation_id, *batch):
        if self._has_conversation(conversation_id):
            highest = max((each.last_seq for each in self._summaries.values()), default=0)
            self._summaries.setdefault(conversation_id, EventSummary(last_seq=0)).last_seq = highest
        return await super()._append_events(conversation_id, *batch)


@fault(Kind.NUMBER_REUSED, "events.prune-keeps-count", "events.prune-beside-append")
class NextNumberFromSurvivors(Memory):
    """The next number is one more than the highest still stored."""

    async def _append_events(self, conversation_id, *batch):
        if summary := self._summaries.get(conversation_id):
            newest = await self.list_events(conversation_id, order="desc", limit=1)
            summary.last_seq = newest.last_seq
        return await super()._append_events(conversation_id, *batch)


@fault(Kind.TIME, "events.one-time")
class EachEventReadsTheClock(Memory):
    """Each event of a batch is stamped as it is inserted."""

    async def append(self, conversation_id, events):
        return [
            self._events.update((conversation_id, event.seq), {"created_at": stamps.now()})
            for event in await super().append(conversation_id, events)
        ]


@fault(Kind.SIDE_EFFECT, "events.append")
class AppendTouchesConversation(Memory):
    """Appending sets the conversation's `updated_at`."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        self._conversations.update(conversation_id, {"updated_at": created_at})
        return await super()._append_events(conversation_id, events, created_at, stop_reason)


@fault(Kind.WRONG_ANSWER, "events.gapless")
class RefusedBatchBurnsNumbers(Memory):
    """Numbers are taken before the batch is checked, though no gaps are claimed."""

    async def append(self, conversation_id, events):
        try:
            return await super().append(conversation_id, events)
        except ValidationError:
            if conversation_id in list(self._summaries):
                self.notes[conversation_id] = 1
            raise

    async def _append_events(self, conversation_id, *batch):
        if burnt := self.notes.pop(conversation_id, 0):
            self._summaries[conversation_id].last_seq += burnt
        return await super()._append_events(conversation_id, *batch)


@fault(Kind.SIDE_EFFECT, "events.refused-append")
class BatchCheckedAsItIsStored(Memory):
    """The events before a bad one are stored."""

    async def append(self, conversation_id, events):
        if not isinstance(events, list) or not 1 < len(events) < 100:
            return await super().append(conversation_id, events)
        first = await super().append(conversation_id, events[:1])
        return first + await super().append(conversation_id, events[1:])


@fault(Kind.CUT_OFF, "events.batch-size")
class FullBatchRefused(Memory):
    """A batch of exactly 1,000 is too large."""

    async def _append_events(self, conversation_id, events, *rest):
        if len(events) >= 1000:
            raise ValidationError("the batch is too large")
        return await super()._append_events(conversation_id, events, *rest)


@fault(Kind.LONG_FIELD, "events.field-lengths")
class LongRunIdCut(Memory):
    """A `run_id` is cut to 64 characters."""

    async def append(self, conversation_id, events):
        def cut(event):
            has_run = isinstance(event, NewEvent) and isinstance(event.run_id, str)
            return replace(event, run_id=event.run_id[:64]) if has_run else event

        events = list(map(cut, events)) if isinstance(events, list) else events
        return await super().append(conversation_id, events)


@fault(Kind.WRONG_ERROR, "events.empty-batch")
class EmptyBatchNeedsConversation(Memory):
    """An empty batch looks for the conversation."""

    async def append(self, conversation_id, events):
        stored = await super().append(conversation_id, events)
        if not self._has_conversation(conversation_id):
            raise NotFoundError("no such conversation")
        return stored


@fault(Kind.CUT_OFF, "events.list-range")
class BeforeIsInclusive(Memory):
    """The event numbered `before` is listed."""

    async def _list_events(self, query):
        return await super()._list_events(replace(query, before=query.before + 1))


@fault(Kind.CUT_OFF, "events.list-range")
class BeforeZeroIsNoBound(Memory):
    """`if before:` decides whether there is an upper bound."""

    async def _list_events(self, query):
        return await super()._list_events(replace(query, before=query.before or UNBOUNDED))


@fault(Kind.FILTERS, "events.list-types")
class TypesFilteredAfterTheLimit(Memory):
    """The page is cut first and filtered by type afterwards."""

    async def _list_events(self, query):
        events = await super()._list_events(replace(query, types=[]))
        return [event for event in events if not query.types or event.type in query.types]


@fault(Kind.FILTERS, "events.list-types")
class EmptyTypesMatchNothing(Memory):
    """`types=[]` becomes `IN ()`."""

    async def list_events(self, conversation_id, **options):
        options = changed(options, "types", lambda types: types or [""], list)
        return await super().list_events(conversation_id, **options)


@fault(Kind.WRONG_END, "events.list-range")
class DescendingReversesTheOldest(Memory):
    """A descending page is the ascending one, reversed."""

    async def list_events(self, conversation_id, *, order="asc", **options):
        if order != "desc":
            return await super().list_events(conversation_id, order=order, **options)
        page = await super().list_events(conversation_id, **options)
        return replace(page, events=page.events[::-1])


@fault(Kind.LIMIT, "events.list-limit")
class NoMoreAtTheCap(Memory):
    """The extra row that tells of more falls to the cap."""

    async def _list_events(self, query):
        return await super()._list_events(replace(query, limit=min(query.limit, 1000)))


@fault(Kind.LIMIT, "events.list-limit")
class ZeroLimitListsOneEvent(Memory):
    """A limit below 1 is raised to 1."""

    async def list_events(self, conversation_id, **options):
        options = changed(options, "limit", lambda limit: max(limit, 1), int)
        return await super().list_events(conversation_id, **options)


@fault(Kind.WRONG_ANSWER, "events.list-range")
class EmptyPageRewinds(Memory):
    """An empty page's `last_seq` is 0, which sends a follower back to the start."""

    async def list_events(self, conversation_id, **options):
        page = await super().list_events(conversation_id, **options)
        return page if page.events else replace(page, last_seq=0)


@fault(Kind.WRONG_ANSWER, "events.summary")
class SummaryOfSilentConversation(Memory):
    """A conversation that never had an event is summarised as 0."""

    async def _summarize_events(self, conversation_ids):
        known = filter(self._has_conversation, conversation_ids)
        silent = {id: EventSummary(last_seq=0) for id in known}
        return silent | await super()._summarize_events(conversation_ids)


@fault(Kind.LIMIT, "events.summary-of-many")
class SummaryOfTheFirstThousand(Memory):
    """Only the first 1,000 ids are looked up."""

    async def _summarize_events(self, conversation_ids):
        return await super()._summarize_events(conversation_ids[:1000])


@fault(Kind.STOP_REASON, "events.stop-reason")
class RunningKeepsStopReason(Memory):
    """A running turn does not clear the stop reason."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        if not any(event.type == "session.status_idle" for event in events):
            stop_reason = UNSET
        return await super()._append_events(conversation_id, events, created_at, stop_reason)


@fault(Kind.STOP_REASON, "events.stop-reason")
class OnlyTheLastEventCounts(Memory):
    """A status that is not the last event of its batch is missed."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        if not events[-1].type.startswith("session.status_"):
            stop_reason = UNSET
        return await super()._append_events(conversation_id, events, created_at, stop_reason)


@fault(Kind.LONG_FIELD, "events.odd-stop-reason")
class LongStopReasonCut(Memory):
    """A stop reason is cut to 64 characters."""

    async def append(self, conversation_id, events):
        def cut(event):
            if not (isinstance(event, NewEvent) and isinstance(event.data, dict)):
                return event
            return replace(event, data=changed(event.data, "stop_reason", lambda s: s[:64], str))

        events = list(map(cut, events)) if isinstance(events, list) else events
        return await super().append(conversation_id, events)


@fault(Kind.STOP_REASON, "events.prune-keeps-count")
class PruneForgetsStopReason(Memory):
    """The stop reason is read from the events, so it goes when they do."""

    async def _prune_events(self, before):
        removed = await super()._prune_events(before)
        for id, summary in self._summaries.items():
            if not self._events.matching({"conversation_id": id}, "seq"):
                summary.stop_reason = None
        return removed


@fault(Kind.CUT_OFF, "events.prune")
class PruneIsInclusive(Memory):
    """An event created exactly at the cut-off is pruned."""

    async def _prune_events(self, before):
        return await super()._prune_events(before + timedelta(microseconds=1))


@fault(Kind.LIMIT, "events.prune-many")
class PruneStopsAfterOneStep(Memory):
    """A prune deletes 1,000 events at a time, and forgets to go on."""

    async def _prune_events(self, before):
        old = [row for row in self._events.rows.values() if row.keys["created_at"] < before][:1000]
        for row in old:
            self._events.remove(row.id)
        return len(old)


@fault(Kind.SIZE_GUARD, "events.gapless-when-too-large")
class OversizeEventBurnsItsNumber(Memory):
    """An event is found too large only after its number was taken."""

    async def _append_events(self, conversation_id, events, *rest):
        first = await super()._append_events(conversation_id, events, *rest)
        if first and len(msgspec.json.encode(events)) > 2**24:
            for seq in range(first, first + len(events)):
                self._events.remove((conversation_id, seq))
            raise StorageLimitError("the event is too large")
        return first
