"""The event log: listing, summarising and pruning it."""

from datetime import timedelta
from itertools import product
from typing import Any

from conformance.harness import Effort, Trial, rule, samples, show
from conformance.harness.tables.readings import check_readings, read_everything, scattered
from conformance.interface import EventSummary, NewEvent, ValidationError

_IDLE, _RUNNING = "session.status_idle", "session.status_running"
_MS = timedelta(milliseconds=1)


def _idle(reason: object) -> NewEvent:
    return NewEvent(type=_IDLE, data={"stop_reason": reason})


async def _new_log(t: Trial, *batches: list[NewEvent]) -> str:
    id = (await samples.conversation(t.provider)).id
    for batch in batches:
        await t.provider.events.append(id, batch)
    return id


async def _check_list(t: Trial, id: str, matches: list[int], size: int = 100, **query: Any) -> None:
    """`matches` are the numbers that the query selects, ascending; `size` of them fit a page."""
    numbers = (matches[::-1] if query.get("order") == "desc" else matches)[:size]
    page = await t.provider.events.list(id, **query)
    what = f"events.list({', '.join(f'{name}={show(value)}' for name, value in query.items())})"
    t.same([each.seq for each in page.events], numbers, f"the numbers in {what}")
    t.same(page.has_more, len(matches) > size, f"has_more of {what}, where {len(matches)} match")
    t.same(page.last_seq, numbers[-1] if numbers else query.get("after", 0), f"last_seq of {what}")


@rule(
    "events.list-range",
    """`events.list` gives one conversation's events by number, ascending unless `order` is "desc".
    `after` (default 0) and `before` are exclusive bounds, and `limit` takes from the start of that
    order. `has_more` says whether more events match. `last_seq` is the number of the page's last
    element, or `after` if the page is empty.""",
    needs="events",
    example="""
        await p.events.list(c.id, after=2, limit=2)  # of 1 to 6: 3, 4; has_more; last_seq 4
        await p.events.list(c.id, before=5, limit=2, order="desc")  # 4, 3; has_more; last_seq 3
        await p.events.list(c.id, after=9)  # no events; last_seq 9
    """,
    cases={"asc": "asc", "desc": "desc"},
)
async def list_range(t: Trial, order: str) -> None:
    """Use `>` and `<`, treat `before=0` as a bound, and fetch one event more than the limit to
    learn `has_more`. In descending order the last element is the lowest."""
    await _new_log(t, [samples.event()] * 8)
    for empty, after in product((await _new_log(t), ""), (0, 3)):
        await _check_list(t, empty, [], after=after, order=order)
    id = await _new_log(t, [samples.event()] * 2, [samples.event()] * 4)
    await _check_list(t, id, [1, 2, 3, 4, 5, 6])
    bounds = [{"after": n} for n in (0, 1, 4, 5, 6, 9, 2**53 - 1)]
    bounds += [{"before": n} for n in (0, 1, 2, 3, 6, 7, 2**53 - 1)]
    bounds += [{"after": a, "before": b} for a, b in ((1, 6), (2, 5), (3, 4), (3, 3), (5, 2))]
    for bound, limit in product(bounds, (1, 2, 6)):
        matches = [n for n in range(1, 7) if bound.get("after", 0) < n < bound.get("before", 7)]
        await _check_list(t, id, matches, limit, **bound, limit=limit, order=order)


@rule(
    "events.list-types",
    """`types` keeps the events whose `type` is exactly one of those given, before `limit` and
    `has_more` apply. `types=[]` is no filter, like `None`.""",
    needs="events",
    example='await p.events.list(c.id, types=["note", "error"])  # only those two types',
)
async def list_types(t: Trial) -> None:
    """Filter in the query and not on the page, with equality and not a pattern. Leave the condition
    out for an empty list, but not for a list of types that match nothing."""
    kinds = ["a.b", "note", "a_b", "A.B", "note", "a.b.c", "a.b", "a%", "note", "a.b ", "a,b", "z"]
    id = await _new_log(t, [NewEvent(type=kind) for kind in kinds])
    await _new_log(t, [NewEvent(type="note"), NewEvent(type="a.b")])
    filters = [[kind] for kind in ("a.b", "a_b", "a%", "a,b", "a", "", "note\x00", "n" * 65)]
    filters += [["note", "a.b"], ["note", "", "note"], []]
    await _check_list(t, id, list(range(1, 13)), types=None)
    for types in filters:
        matches = [seq for seq, kind in enumerate(kinds, 1) if kind in types or not types]
        await _check_list(t, id, matches, types=types)
        await _check_list(t, id, matches, 2, types=types, limit=2)
        inner = [seq for seq in matches if 1 < seq < 9]
        await _check_list(t, id, inner, 2, types=types, limit=2, after=1, before=9, order="desc")


@rule(
    "events.list-limit",
    """The `limit` of `events.list` defaults to 100 and is capped at 1,000. Here alone, an integer
    below 1 means 100.""",
    needs="events",
    example="""
        await p.events.list(c.id, limit=0)  # 100 events
        await p.events.list(c.id, limit=5000)  # 1,000 events, and has_more if there are more
    """,
)
async def list_limit(t: Trial) -> None:
    """Take `min(limit, 1000) if limit >= 1 else 100`, and fetch the extra event for `has_more`
    after capping, not before."""
    id = await _new_log(t, [samples.event()] * 1000, [samples.event()])
    numbers = list(range(1, 1002))
    await _check_list(t, id, numbers)
    await _check_list(t, id, numbers[901:], after=901)
    for limit, size in ((0, 100), (-1, 100), (-500, 100), (1, 1), (101, 101), (1000, 1000)):
        await _check_list(t, id, numbers, size, limit=limit)
    await _check_list(t, id, numbers, 1000, limit=1001)
    await _check_list(t, id, numbers[1:], 1000, limit=10**6, after=1, order="desc")


@rule(
    "events.summary",
    """`events.summary` maps each id asked for to its log's `last_seq`, the highest number stored,
    and its `stop_reason`. It leaves out ids that are unknown or never had an event.""",
    needs="events",
    example="await p.events.summary([c.id, silent.id])  # {c.id: EventSummary(last_seq=3)}",
)
async def summary(t: Trial) -> None:
    """Create the log's counter with its first event, not with the conversation, and return only the
    ids that were asked for: none for an empty list."""
    p, note = t.provider, samples.event()
    first, second = await _new_log(t, [note], [note, note]), await _new_log(t, [_idle("end_turn")])
    silent = await _new_log(t)
    await samples.message(p, silent)
    known = {
        first: EventSummary(last_seq=3),
        second: EventSummary(last_seq=1, stop_reason="end_turn"),
    }
    for ids in ([first], [second, first], [silent], [], [first, silent, "", first, second]):
        expected = {id: known[id] for id in ids if id in known}
        t.same(await p.events.summary(ids), expected, f"the summary of {show(ids)}")


@rule(
    "events.summary-of-many",
    """`events.summary` takes any number of ids, repeats included. The kit tries 70,000, of which
    110 have events, and 300,000 at thorough effort.""",
    needs="events",
    example="await p.events.summary(every_conversation_id)",
    effort=Effort.STANDARD,
)
async def summary_of_many(t: Trial) -> None:
    """One bound variable for each id runs into the database's limit. Pass them as one array, or ask
    in batches and merge the answers."""
    ids = await samples.in_bulk(110, lambda n: _new_log(t, [_idle(f"reason {n}")]))
    expected = {id: EventSummary(last_seq=1, stop_reason=f"reason {n}") for n, id in enumerate(ids)}
    asked = scattered(ids, t.scaled(70_000, 70_000, 300_000))
    with t.patience(20):
        found = await t.provider.events.summary(asked)
    t.same(found, expected, f"the summary of {len(asked):,} ids")


_NEAR_MISSES = ("status_idle", f"{_IDLE}2", f"{_RUNNING}2", _IDLE.upper(), _RUNNING.upper())
_TURNS: dict[str, list[tuple[list[NewEvent], str | None]]] = {
    "idle-sets": [
        ([_idle(reason)], reason)
        for reason in ("Max_turns ", " ", "null", "42", "$type", "\x01", "\N{GRINNING FACE}" * 64)
    ],
    "idle-clears": [
        ([NewEvent(type=_IDLE)], None),
        *(([_idle(reason)], None) for reason in ("", None, 7, True, ["a"], {"type": "a"})),
    ],
    "running-clears": [
        ([NewEvent(type=_RUNNING)], None),
        ([NewEvent(type=_RUNNING, data={"stop_reason": "other"})], None),
    ],
    "others-keep": [
        ([NewEvent(type=kind, data={"stop_reason": "other"})], "earlier")
        for kind in ("note", "session.error", "session.status_terminated", *_NEAR_MISSES)
    ],
    "last-in-batch-counts": [
        ([_idle("z"), _idle("a")], "a"),
        ([_idle("a"), NewEvent(type=_RUNNING)], None),
        ([NewEvent(type=_RUNNING), _idle("a")], "a"),
        ([_idle("a"), _idle("")], None),
        ([samples.event(), _idle("a"), samples.event()], "a"),
        ([NewEvent(type=_RUNNING), samples.event()], None),
    ],
}


@rule(
    "events.stop-reason",
    """A summary's `stop_reason` follows the log in number order. A "session.status_idle" event sets
    it to its `data["stop_reason"]` if that is a non-empty string, and otherwise clears it. A
    "session.status_running" event clears it. Other events leave it alone.""",
    needs="events",
    example="""
        idle = NewEvent(type="session.status_idle", data={"stop_reason": "end_turn"})
        await p.events.append(c.id, [idle])  # stop_reason is "end_turn"
        await p.events.append(c.id, [NewEvent(type="session.status_running")])  # None
    """,
    cases=_TURNS,
    all_at_quick=True,
)
async def stop_reason(t: Trial, turns: list[tuple[list[NewEvent], str | None]]) -> None:
    """Find the batch's last idle or running event. There are three outcomes (set, clear and leave
    alone), so `None` cannot stand for two of them."""
    p, id, other = t.provider, await _new_log(t), await _new_log(t, [_idle("elsewhere")])
    expected = {id: EventSummary(last_seq=0), other: EventSummary(last_seq=1)}
    expected[other].stop_reason = "elsewhere"
    for batch, reason in turns:
        await p.events.append(id, [_idle("earlier")])
        t.clock.advance(ms=-1)  # Number order is not the order of the times.
        await p.events.append(id, batch)
        last_seq = expected[id].last_seq + 1 + len(batch)
        expected[id] = EventSummary(last_seq=last_seq, stop_reason=reason)
        what = f"the summary after the reason 'earlier' and then {show(batch)}"
        t.same(await p.events.summary([id, other]), expected, what)


@rule(
    "events.odd-stop-reason",
    """A stop reason of more than 64 characters, or with U+0000, is either held exactly, in the
    summary as in the event, or refused with a `ValidationError` that changes nothing.""",
    needs="events",
    example='await p.events.append(c.id, [idle("x" * 65)])  # held whole, or ValidationError',
)
async def odd_stop_reason(t: Trial) -> None:
    """The summary's column cuts the reason, or the driver's error gets out after the events were
    stored. Check the reason with the rest of the batch."""
    p = t.provider
    for reason in ("x" * 65, "x" * 64 + " ", "x" * 5000, "a\x00b"):
        id, reasons = await _new_log(t, [_idle("earlier")]), ["earlier", reason]
        try:
            await p.events.append(id, [_idle(reason)])
        except ValidationError:
            reasons.pop()
        when = f"after the reason {show(reason)} was {'held' if reason in reasons else 'refused'}"
        expected = EventSummary(last_seq=len(reasons), stop_reason=reasons[-1])
        t.same(await p.events.summary([id]), {id: expected}, f"the summary {when}")
        listed = [each.data["stop_reason"] for each in (await p.events.list(id)).events]
        t.same(listed, reasons, f"the reasons in the log {when}")


@rule(
    "events.prune",
    """`events.prune` removes every event created strictly before `before`, in all conversations,
    and returns how many. The events that stay keep their numbers.""",
    needs="events",
    example="""
        [e] = await p.events.append(c.id, [NewEvent(type="note")])
        await p.events.prune(e.created_at)  # 0; a millisecond later, 1
    """,
)
async def prune(t: Trial) -> None:
    """Compare each event's own `created_at` with `<`, and count events rather than batches or
    conversations. The oldest events need not have the lowest numbers."""
    p, ids = t.provider, [await _new_log(t), await _new_log(t)]
    middle, times = t.clock.advance(1), []
    for ms, size in ((-1, 2), (0, 3), (1, 1), (-1, 1), (1, 1)):
        t.clock.move_to(middle + ms * _MS)
        times += [ms] * size
        for id in ids:
            await p.events.append(id, [samples.event()] * size)
    t.clock.advance(60)
    for ms, count in ((-2, 0), (-1, 0), (0, 6), (0, 0), (1, 6), (10**10, 4)):
        what = f"a prune at {ms:+} ms of two logs whose events were made at {times} ms"
        t.same(await p.events.prune(middle + ms * _MS), count, f"the count of {what}")
        left = [seq for seq, at in enumerate(times, 1) if at >= ms]
        for id in ids:
            t.same([e.seq for e in (await p.events.list(id)).events], left, f"the rest of {what}")
        await _check_list(t, ids[0], [seq for seq in left if seq > 1], 2, after=1, limit=2)
        await _check_list(t, ids[1], left, 2, order="desc", limit=2, types=["note"])


@rule(
    "events.prune-many",
    """One prune removes all the old events, however many. The kit tries 1,100, and 11,000 at
    thorough effort.""",
    needs="events",
    example="await p.events.prune(now)  # 1100",
    effort=Effort.STANDARD,
)
async def prune_many(t: Trial) -> None:
    """A prune that deletes in batches must go on until none is left, and add up their counts."""
    batches = t.scaled(2, 2, 20)
    id = await _new_log(t, *[[samples.event()] * 550] * batches)
    with t.patience(4):
        removed = await t.provider.events.prune(t.clock.advance(1))
    t.same(removed, 550 * batches, f"the count of a prune of all {550 * batches:,} events")
    await _check_list(t, id, [])


@rule(
    "events.prune-keeps-count",
    """A prune removes events and nothing else. It changes no summary, and numbers are never reused:
    counting goes on after any prune, even of everything.""",
    needs="events",
    example="""
        await p.events.prune(tomorrow)  # removes events 1 to 3
        await p.events.append(c.id, [e])  # seq 4
    """,
)
async def prune_keeps_count(t: Trial) -> None:
    """The next number or the summary is derived from the events that survive. Keep `last_seq` and
    `stop_reason` in a record of their own, which only deleting the conversation removes."""
    p, family = t.provider, await samples.family(t)
    id = family.conversation
    await p.events.append(id, [_idle("end_turn")])
    t.clock.advance(1)
    await p.events.append(id, [samples.event()])
    for last, (extent, ms) in enumerate((("the older events", 0), ("everything", 1)), 3):
        before = await read_everything(t, p, family)
        del before["events.list"]
        await p.events.prune(t.clock.advance(ms=ms))
        when = f"after a prune of {extent}"
        check_readings(t, await read_everything(t, p, family), before, when)
        [appended] = await p.events.append(id, [samples.event()])
        t.same(appended.seq, last + 1, f"the next number {when}")
        expected = {id: EventSummary(last_seq=last + 1, stop_reason="end_turn")}
        t.same(await p.events.summary([id]), expected, f"the summary with one more event {when}")
    await _check_list(t, id, [5])
