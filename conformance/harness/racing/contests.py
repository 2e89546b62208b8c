"""What the callers of a race send, and the verdicts on what they get."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import samples
from conformance.harness.racing.requests import Request, request
from conformance.harness.showing import show
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import Conversation, Event, Lease, LeaseAttempt, NewEvent

_TTL = timedelta(minutes=10)
_WHOLE_PAGE = 1000
_STATUSES = ("running", "waiting_for_input", "completed", "failed", "cancelled")


def _owner(asker: int) -> str:
    return f"asker-{asker + 1}"


def ask_for(key: str, asker: int) -> Request:
    return request("acquire_lease", key=key, owner=_owner(asker), ttl=_TTL, data={"n": asker})


async def expired_leases(t: Trial, keys: Sequence[str], owner: str = "former") -> list[Lease]:
    """Leave an expired lease on each key."""
    ttl = timedelta(milliseconds=1)
    await samples.in_bulk(
        len(keys), lambda n: samples.lease(t.provider, key=keys[n], owner=owner, ttl=ttl)
    )
    now = t.clock.advance(ms=1)
    return [Lease(key=key, owner=owner, expires_at=now) for key in keys]


def judge_askers(
    t: Trial, key: str, attempts: Sequence[LeaseAttempt], expired: Lease | None
) -> Lease:
    """Returns the lease that must now be stored."""
    what = f"{len(attempts)} askers at once for {'an expired' if expired else 'a free'} key"
    winners = [n for n, attempt in enumerate(attempts) if attempt.acquired]
    if len(winners) != 1:
        names = ", ".join(map(_owner, winners)) or "nobody"
        t.fail(f"{len(winners)} of {what} acquired it", expected="one winner", actual=names)
    (winner,) = winners
    held = Lease(key=key, owner=_owner(winner), expires_at=t.clock.now + _TTL, data={"n": winner})
    for n, attempt in enumerate(attempts):
        won = n == winner
        expected = LeaseAttempt(acquired=won, lease=held, taken_over=expired if won else None)
        t.same(attempt, expected, f"what {_owner(n)} got, of {what} that {held.owner} won")
    return held


def changes_for(t: Trial, kind: str, n: int) -> dict[str, Any]:
    """A value for each field that an update takes, different from those for `n - 1`."""
    moment = samples.SOME_TIME + timedelta(seconds=n)
    if kind == "message":
        return {"content": f"content {n}", "metadata": {"n": n}}
    if kind == "task":
        return {
            "metadata": {"n": n},
            "status": _STATUSES[n % len(_STATUSES)],
            "conversation_id": f"label {n}",
            "started_at": moment,
            "completed_at": moment + timedelta(hours=1),
            "error": f"error {n}",
            "comments": [samples.comment(content=f"comment {n}")],
        }
    due = {"action_due_at": moment} if t.claims("action_deadlines") else {}
    return {"title": f"title {n}", "metadata": {"n": n}, "state": {"step": n}, **due}


def write_at(conversation_id: str, version: int, writer: int) -> Request:
    n = writer + 1
    fields = {"title": f"writer {n}", "metadata": {"by": n}, "state": {"by": n, "at": version}}
    return request("update_conversation_if", conversation_id, version, **fields)


def judge_writers(
    t: Trial, created: Conversation, version: int, results: Sequence[Conversation | None]
) -> Conversation:
    """Returns the conversation as the winner must have left it."""
    what = f"{len(results)} calls of update_conversation_if at version {version}"
    winners = [n for n, result in enumerate(results) if result is not None]
    if len(winners) != 1:
        names = ", ".join(f"writer {n + 1}" for n in winners) or "nobody"
        t.fail(f"{len(winners)} of {what} won", expected="one winner", actual=names)
    given = write_at(created.id, version, winners[0]).kwargs
    expected = replace(created, version=version + 1, updated_at=t.clock.now, **given)
    t.same(results[winners[0]], expected, f"what the winner of {what} got")
    return expected


def append_batch(conversation_id: str, appender: int) -> Request:
    """Batches differ in size, and long ones start first, so that a later one can overtake."""
    size = (4, 1, 2)[appender % 3]
    batch = [NewEvent(type=f"appender-{appender + 1}", data={"n": n}) for n in range(size)]
    return request("events.append", conversation_id, batch)


def judge_appends(
    t: Trial, appends: Sequence[tuple[Request, list[Event]]], after: int = 0
) -> list[Event]:
    """Returns the events that the log must now hold above `after`."""
    events = []
    for sent, returned in appends:
        conversation_id, batch = sent.args
        first = returned[0].seq if returned else 0
        expected = [
            Event(
                conversation_id=conversation_id,
                seq=seq,
                type=new.type,
                data=new.data,
                created_at=t.clock.now,
            )
            for seq, new in enumerate(batch, first)
        ]
        t.same(returned, expected, "a batch appended beside others, numbered consecutively")
        events += expected
    events.sort(key=lambda event: event.seq)
    for due, event in enumerate(events, after + 1):
        if event.seq != due:
            t.fail(
                f"{len(appends)} appends at once, none of which failed, "
                + (f"gave out {event.seq} twice" if event.seq < due else f"left out {due}"),
                expected=f"each of {after + 1} to {after + len(events)} once",
                actual=_numbers(events[max(due - after - 5, 0) :]),
            )
    return events


async def whole_log(p: Provider, conversation_id: str, expected: int) -> list[Event]:
    """The log's events, reading a little past the `expected` number of them."""
    events: list[Event] = []
    for _ in range(expected // _WHOLE_PAGE + 1):
        after = events[-1].seq if events else 0
        events += (await p.events.list(conversation_id, after=after, limit=_WHOLE_PAGE)).events
    return events


class Follower:
    """Reads a log on which no append fails, always asking `after=` the last number it saw."""

    def __init__(self, t: Trial, provider: Provider, conversation_id: str) -> None:
        self._trial, self._provider, self._id = t, provider, conversation_id
        self.last_seen = 0

    async def read_on(self) -> None:
        after = self.last_seen
        page = await self._provider.events.list(self._id, after=after)
        for due, event in enumerate(page.events, after + 1):
            if event.seq != due:
                self._trial.fail(
                    f"a follower was shown event {event.seq} where {due} was due, so it would "
                    f"never see {due}: events.list(after={after}) beside several appenders",
                    expected=f"{after + 1}, {after + 2} and so on",
                    actual=_numbers(page.events[max(due - after - 5, 0) :]),
                )
        seen = after + len(page.events)
        self._trial.same(page.last_seq, seen, f"last_seq of events.list(after={after}) in a race")
        self.last_seen = max(self.last_seen, seen)

    async def check_summary(self) -> None:
        summary: Any = (await self._provider.events.summary([self._id])).get(self._id)
        if summary is None or summary.last_seq <= self.last_seen:
            return
        after = summary.last_seq - 1
        page = await self._provider.events.list(self._id, after=after, limit=1)
        if [event.seq for event in page.events] != [summary.last_seq]:
            self._trial.fail(
                f"beside appenders, summary gave last_seq={summary.last_seq} "
                "before list could return that event",
                expected=f"event {summary.last_seq} from the next events.list(after={after})",
                actual=show(page),
            )


def _numbers(events: Sequence[Event]) -> str:
    shown = ", ".join(str(event.seq) for event in events[:12])
    return f"{shown}, ..." if len(events) > 12 else shown
