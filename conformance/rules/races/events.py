"""Several callers on one event log."""

from conformance.harness import Trial, rule, samples
from conformance.harness.racing.contests import Follower, append_batch, judge_appends, whole_log
from conformance.harness.racing.races import CROWD, Race
from conformance.interface import EventSummary, NewEvent

_APPENDERS = 4


@rule(
    "events.appends-at-once",
    """Twelve batches appended at once, to a log that has events or has none yet, take the next
    numbers with no hole and no repeat. Each batch's numbers are consecutive, each call returns
    its own events, and `list` and `summary` then show them all.""",
    needs="events",
    example="""
        batches = await gather(*(p.events.append(id, [NewEvent(type="a")]) for _ in range(12)))
        sorted(batch[0].seq for batch in batches)  # 1 to 12
    """,
    cases={"new-log": True, "existing-log": False},
)
async def appends_at_once(t: Trial, new_log: bool, race_type: type[Race] = Race) -> None:
    """The next number is read and then written, or two first appends both create the log's
    counter. Take a batch's numbers in one atomic upsert."""
    race = await race_type.among(t, CROWD)
    for providers in race.rounds():
        id = (await samples.conversation(t.provider)).id
        earlier = [] if new_log else await t.provider.events.append(id, [samples.event()])
        batches = [append_batch(id, n) for n in range(CROWD)]
        results = await race.run(*(b.send(p) for b, p in zip(batches, providers, strict=True)))
        events = earlier + judge_appends(t, list(zip(batches, results, strict=True)), len(earlier))
        t.same(await whole_log(t.provider, id, len(events)), events, "list after twelve appends")
        summary = {id: EventSummary(last_seq=len(events))}
        t.same(await t.provider.events.summary([id]), summary, "summary after twelve appends")


@rule(
    "events.follower-misses-nothing",
    """A reader that keeps listing `after=` the last number it saw, while others append, misses no
    event: no event becomes visible below a number that has already been listed.""",
    needs="events",
    example="""
        page = await p.events.list(id, after=seen)  # while others append
        [event.seq for event in page.events]  # seen + 1, seen + 2 ... with no hole
    """,
)
async def follower_misses_nothing(t: Trial, race_type: type[Race] = Race) -> None:
    """Numbers are reserved first and the events inserted later, so a later batch can show before
    an earlier one. Hold the log's lock until the insert commits, or insert at the next number
    and let a unique index decide."""
    race = await race_type.among(t, _APPENDERS)
    id = (await samples.conversation(t.provider)).id
    appended = 0
    follower = Follower(t, t.provider, id)
    for providers in race.rounds():
        appends = [append_batch(id, n).send(p) for n, p in enumerate(providers)]
        appended += sum(map(len, await race.run(*appends, watcher=follower.read_on)))
        await follower.read_on()
        t.same(follower.last_seen, appended, "the last number that a follower has seen")


@rule(
    "events.summary-never-ahead",
    """While appends are in flight, `summary` never gives a `last_seq` that `list` cannot return
    yet.""",
    needs="events",
    example="""
        last = (await p.events.summary([id]))[id].last_seq  # while others append
        (await p.events.list(id, after=last - 1)).events[0].seq  # last
    """,
)
async def summary_never_ahead(t: Trial) -> None:
    """`summary` reads the counter, which moves before the events are stored. Move both in one
    transaction, or report the highest number that is visible."""
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        id = (await samples.conversation(p)).id
        appends = [append_batch(id, 0).send(p), append_batch(id, 1).send(q)]
        await race.run(*appends, watcher=Follower(t, q, id).check_summary)


def _idle(reason: str) -> NewEvent:
    return NewEvent(type="session.status_idle", data={"stop_reason": reason})


@rule(
    "events.stop-reason-in-a-race",
    """When events are appended at once, the summary's `stop_reason` is the one that their numbers
    dictate, whichever append returns last.""",
    needs="events",
    example="""
        await gather(p.events.append(id, [idle]), p.events.append(id, [running]))
        (await p.events.summary([id]))[id].stop_reason  # None if running has the higher number
    """,
    cases={
        "idle-running": NewEvent(type="session.status_running"),
        "idle-idle": _idle("second"),
        "idle-other": NewEvent(type="note"),
    },
)
async def stop_reason_in_a_race(t: Trial, rival: NewEvent, race_type: type[Race] = Race) -> None:
    """The reason is written in a step of its own, after the numbers are taken, so the last writer
    wins. Set it in the write that takes the numbers, or only if no higher number has set it."""
    race = await race_type.among(t, 2)
    id = (await samples.conversation(t.provider)).id
    for p, q in race.rounds():
        # The longer batch is the slower one, where events are stored one by one.
        batch = [samples.event(), samples.event(), _idle(f"reason {race.number}")]
        ours, theirs = await race.run(p.events.append(id, batch), q.events.append(id, [rival]))
        is_overruled = rival.type != "note" and theirs[-1].seq > ours[-1].seq
        reason = (rival if is_overruled else batch[-1]).data.get("stop_reason")
        t.same(
            await p.events.summary([id]),
            {id: EventSummary(last_seq=4 * race.number, stop_reason=reason)},
            f"summary after session.status_idle became event {ours[-1].seq} "
            f"and {rival.type} event {theirs[-1].seq}, at once",
        )
