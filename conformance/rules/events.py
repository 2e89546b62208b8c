"""The event log: appending, numbering, and what a refused append leaves."""

from typing import Any

from conformance.harness import Effort, Trial, rule, samples, show
from conformance.harness.tables.readings import check_stored
from conformance.interface import (
    Event,
    EventSummary,
    NewEvent,
    StorageLimitError,
    ValidationError,
)


async def _append(t: Trial, id: str, count: int = 1) -> list[int]:
    return [each.seq for each in await t.provider.events.append(id, [samples.event()] * count)]


async def _listed(t: Trial, id: str) -> list[Event]:
    events: list[Event] = (await t.provider.events.list(id, limit=1000)).events
    return events


@rule(
    "events.append",
    """`events.append` stores a sequence of `NewEvent` and returns them in order as `Event`s, each
    with its `type`, `data` and `run_id`, the `conversation_id`, a `seq`, and one `created_at` for
    the whole batch: now. `events.list` gives the same records. The conversation is left alone.""",
    needs="events",
    example="""
        [e] = await p.events.append(c.id, [NewEvent(type="note")])
        e.seq, e.data, e.run_id  # 1, {}, None
    """,
)
async def append(t: Trial) -> None:
    """A field is missing from the insert or the read, or is taken from the batch's first event; or
    the counter lives in the conversation's row and moves its `updated_at`."""
    p, parent = t.provider, await samples.full_conversation(t)

    def fields() -> list[dict[str, Any]]:
        return [
            {"type": "z.first", "data": samples.nested("data"), "run_id": "run 1"},
            {"type": "bare"},
            {"type": "A.last", "data": {"seq": 9, "type": "other"}, "run_id": "run 2"},
        ]

    log: list[Event] = []
    for sequence in (list, tuple):
        now = t.clock.advance(ms=1234)
        appended = await p.events.append(parent.id, sequence(NewEvent(**e) for e in fields()))
        expected = [
            Event(**each, conversation_id=parent.id, seq=seq, created_at=now)
            for seq, each in enumerate(fields(), len(log) + 1)
        ]
        t.same(appended, expected, "what events.append returned")
        log += expected
        t.clock.advance(ms=1)
        t.same(await _listed(t, parent.id), log, "events.list after events.append")
    await check_stored(t, parent, "after events.append")


@rule(
    "events.one-time",
    """All events of a batch have the same `created_at` even while the clock runs, in what
    `events.append` returns and in what is stored.""",
    needs="events",
    example="len({e.created_at for e in await p.events.append(c.id, batch)})  # 1",
)
async def one_time(t: Trial) -> None:
    """The clock is read for each event, so a prune could cut a batch in two. Read it once."""
    id = (await samples.conversation(t.provider)).id
    with t.clock.running():
        appended = await t.provider.events.append(id, [samples.event()] * 3)
    expected = [appended[0].created_at] * 3
    for what, events in (("returned", appended), ("stored", await _listed(t, id))):
        t.same([each.created_at for each in events], expected, f"the times {what} for one batch")


@rule(
    "events.numbering",
    """Each conversation's events are numbered 1, 2, 3 and so on in the order appended, whatever the
    clock says, and a batch gets consecutive numbers. While no append fails there are no holes.""",
    needs="events",
    example="""
        await p.events.append(a.id, [e, e])  # seq 1 and 2
        await p.events.append(b.id, [e])  # seq 1: each conversation counts for itself
    """,
)
async def numbering(t: Trial) -> None:
    """Keep one counter for each conversation, add the batch's size to it, and sort by the number as
    a number. A table-wide sequence leaves holes."""
    p = t.provider
    last = {(await samples.conversation(p)).id: 0 for _ in range(2)}
    for size, seconds in ((1, 0), (3, 0), (1, 2), (7, -1), (2, 0)):
        t.clock.advance(seconds)
        for id in last:
            expected = list(range(last[id] + 1, last[id] + size + 1))
            t.same(await _append(t, id, size), expected, f"the numbers of a batch of {size}")
            last[id] += size
            await p.delete_message((await samples.message(p, id)).id)
            await p.update_conversation(id, state={"events": last[id]})
    for id, count in last.items():
        numbers = [each.seq for each in await _listed(t, id)]
        t.same(numbers, list(range(1, count + 1)), "the numbers that events.list gives")


@rule(
    "events.empty-batch",
    """Appending an empty batch returns `[]` without looking at the conversation, which need not
    exist. It uses no number and starts no log.""",
    needs="events",
    example='await p.events.append("unknown", [])  # []',
)
async def empty_batch(t: Trial) -> None:
    """Return before the look-up of the conversation, and before the counter is created."""
    p = t.provider
    id, deleted = [(await samples.conversation(p)).id for _ in range(2)]
    await p.delete_conversation(deleted)
    for what, target in {"a new": id, "a deleted": deleted, "an unknown": ""}.items():
        t.same(await p.events.append(target, []), [], f"an empty batch for {what} conversation")
    t.same(await p.events.summary([id, deleted]), {}, "the summary after only empty batches")
    await p.events.append(id, [_idle("end_turn")])
    t.same(await p.events.append(id, []), [], "an empty batch for a log with an event")
    summary = {id: EventSummary(last_seq=1, stop_reason="end_turn")}
    t.same(await p.events.summary([id]), summary, "the summary after that")
    t.same(await _append(t, id), [2], "the number of the second event")


@rule(
    "events.batch-size",
    """A batch has at most 1,000 events. A larger one is a `ValidationError`, and none of it is
    stored.""",
    needs="events",
    example="await p.events.append(c.id, [e] * 1001)  # ValidationError",
)
async def batch_size(t: Trial) -> None:
    """Check the length first. A full batch may bind more variables than one statement takes."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    expected = [
        Event(conversation_id=id, seq=n, type="t", data={"n": n}, created_at=t.clock.now)
        for n in range(1, 1001)
    ]
    batch = [NewEvent(type="t", data={"n": n}) for n in range(1, 1001)]
    t.same(await p.events.append(id, batch), expected, "what a batch of 1,000 returned")
    t.same(await _listed(t, id), expected, "events.list after a batch of 1,000")
    await t.raises(ValidationError, _append(t, id, 1001), "a batch of 1,001 events")
    t.same((await p.events.list(id, after=1000)).events, [], "what the refused batch stored")


@rule(
    "events.field-lengths",
    """An event's `type` has 1 to 64 characters and its `run_id` at most 64, counted in code points.
    Otherwise the append is a `ValidationError`, and none of its batch is stored.""",
    needs="events",
    example='await p.events.append(c.id, [good, NewEvent(type="")])  # ValidationError; no good',
    cases={"type": "type", "run_id": "run_id"},
)
async def field_lengths(t: Trial, field: str) -> None:
    """Check every event with `len` before storing any. A `varchar(64)` drops extra trailing spaces
    in silence, and SQLite ignores the length."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    held = ["x", " ", "x" * 64, "x" * 63 + " ", "\N{GRINNING FACE}" * 64]
    await p.events.append(id, [samples.event(**{field: value}) for value in held])
    good = samples.event()
    for value in ("x" * 65, "x" * 64 + " ", *([""] if field == "type" else [])):
        bad = samples.event(**{field: value})
        for place, batch in {"first": [bad, good], "last": [good, good, bad]}.items():
            what = f"a batch whose {place} event has a {field} of {len(value)} characters"
            await t.raises(ValidationError, p.events.append(id, batch), what)
    stored = [getattr(each, field) for each in await _listed(t, id)]
    t.same(stored, held, f"each {field} in the log, after one good batch and the refused ones")


def _idle(reason: str) -> NewEvent:
    return NewEvent(type="session.status_idle", data={"stop_reason": reason})


def _doubtful_endings() -> dict[str, list[NewEvent]]:
    """Ends for a batch that must or may be refused, some of them only by the database."""
    return {
        "an empty type": [NewEvent(type="")],
        "a run_id of 65 characters": [samples.event(run_id="r" * 65)],
        "a set in data": [samples.event(data={"a": {1}})],
        "1,001 events": [samples.event()] * 1000,
        "U+0000 in a type": [NewEvent(type="a\x00")],
        "U+0000 in a key": [samples.event(data={"a\x00": 1})],
        "a lone surrogate in data": [samples.event(data={"a": "\ud800"})],
        "an int past 64 bits": [samples.event(data={"a": 2**64})],
        "a stop reason of 65 characters": [_idle("r" * 65)],
    }


async def _is_refused(t: Trial, id: str, ending: list[NewEvent]) -> bool:
    try:
        await t.provider.events.append(id, [_idle("doubtful"), *ending])
    except ValidationError, StorageLimitError:
        return True
    return False


@rule(
    "events.refused-append",
    """A refused append stores none of its batch and changes no summary. Without `gapless_events` it
    may leave its numbers unused, but later events still get higher numbers than all before them:
    a number is never given twice.""",
    needs="events",
    example="""
        await p.events.append(c.id, [e])  # seq 1
        await p.events.append(c.id, [e, NewEvent(type="")])  # ValidationError
        await p.events.append(c.id, [e])  # seq 2, or more without gapless_events
    """,
)
async def refused_append(t: Trial) -> None:
    """Check and encode the whole batch before taking numbers. Never wind the counter back, and do
    not report it as `last_seq` while it is ahead of the events."""
    p = t.provider
    for what, ending in _doubtful_endings().items():
        id, when = (await samples.conversation(p)).id, f"after a refused batch with {what}"
        if not await _is_refused(t, id, ending):
            continue
        t.same(await p.events.summary([id]), {}, f"the summary of a new log {when}")
        log = [*await p.events.append(id, [samples.event(), _idle("end_turn")])]
        await _is_refused(t, id, ending)
        summary = EventSummary(last_seq=log[-1].seq, stop_reason="end_turn")
        t.same(await p.events.summary([id]), {id: summary}, f"the summary {when}")
        log += await p.events.append(id, [samples.event()] * 2)
        a, b, c, d = numbers = [each.seq for each in log]
        if not (0 < a == b - 1 and b < c == d - 1):
            expected = "rising numbers, consecutive within each batch"
            t.fail(f"two batches of two, each {when}", expected=expected, actual=show(numbers))
        t.same(await _listed(t, id), log, f"events.list {when}")
        page = await p.events.list(id, after=b, limit=1)
        seen = page.events, page.has_more, page.last_seq
        t.same(seen, ([log[2]], True, c), f"events, has_more and last_seq of the next page {when}")


async def _check_no_hole(t: Trial, what: str, ending: list[NewEvent]) -> None:
    id = (await samples.conversation(t.provider)).id
    for expected in (1, 2):
        if not await _is_refused(t, id, ending):
            return
        t.same(await _append(t, id), [expected], f"the number after a refused batch with {what}")


@rule(
    "events.gapless",
    """With `gapless_events`, a refused append uses no numbers: the next event follows the last one
    stored.""",
    needs=("events", "gapless_events"),
    example="""
        await p.events.append(c.id, [e, NewEvent(type="")])  # ValidationError
        await p.events.append(c.id, [e])  # seq 1
    """,
)
async def gapless(t: Trial) -> None:
    """Numbers are reserved before the batch is known to be storable. Take them in the transaction
    that stores the events, or do not claim `gapless_events`."""
    for what, ending in _doubtful_endings().items():
        await _check_no_hole(t, what, ending)


@rule(
    "events.gapless-when-too-large",
    """With `gapless_events`, an append that is refused for its size uses no numbers either. The kit
    tries an event of 17 MiB.""",
    needs=("events", "gapless_events"),
    example="await p.events.append(c.id, [huge])  # if StorageLimitError, the next seq is unused",
    effort=Effort.STANDARD,
)
async def gapless_when_too_large(t: Trial) -> None:
    """The database refuses the event after its number was taken. Measure the batch first."""
    with t.patience(4):
        await _check_no_hole(t, "17 MiB of data", [samples.event(data={"a": "x" * 17 * 2**20})])
