"""Times are the same instants in a process with another time zone."""

from datetime import timedelta, timezone
from typing import Any, NamedTuple

from conformance.harness import Effort, Provider, Trial, rule, samples
from conformance.harness.processes.remote import providers_in
from conformance.harness.racing.requests import Request, request
from conformance.interface import Event, Lease

# In POSIX form, which needs no zone database: 13 hours and 45 minutes east of Greenwich.
_FAR_ZONE = "FAR-13:45"
_MILLISECOND = timedelta(milliseconds=1)


class _Company(NamedTuple):
    needs: str


@rule(
    "processes.another-time-zone",
    """A process whose `TZ` is different reads every time as the same instant, writes times that
    others read as the same instant, and puts each cut-off and expiry in the same place.""",
    example="""(await p.get_conversation(id)).created_at  # the same under TZ=Asia/Kolkata""",
    cases={"side-by-side": _Company("multi_instance"), "after-a-restart": _Company("persistent")},
    effort=Effort.STANDARD,
)
async def another_time_zone(t: Trial, company: _Company) -> None:
    """A time passes through a naive datetime, which Python or the driver takes as local. Use
    `datetime.now(UTC)` and `fromtimestamp(seconds, UTC)`, and store UTC."""
    worker, takes_turns = t.workers.fresh(TZ=_FAR_ZONE), company.needs == "persistent"
    ours = await _write_times(t, t.provider, "ours")
    if takes_turns:
        await t.provider.disconnect()
    (far,) = await providers_in(t, [worker])
    await _check_times(t, far, ours, f"written here and read under TZ={_FAR_ZONE}")
    theirs = await _write_times(t, far, "theirs")
    if takes_turns:
        await t.restart()
    await _check_times(t, t.provider, theirs, f"written under TZ={_FAR_ZONE} and read here")


async def _write_times(t: Trial, p: Provider, label: str) -> list[tuple[Request, Any]]:
    """Write each kind of time. Returns calls, each with its result or some fields of it."""
    now = t.clock.advance(1)
    due = now + timedelta(minutes=1)
    given = due.astimezone(timezone(timedelta(hours=5, minutes=30)))
    id = (await samples.conversation(p, agent_id=label)).id
    message = (await samples.message(p, id)).id
    expiry = {"expires_at": given} if t.claims("file_index") else {}
    file = (await samples.file(p, content=label.encode(), **expiry)).id
    task = (await samples.task(p)).id
    comments = [samples.comment(created_at=given)]
    await p.update_task(task, started_at=given, completed_at=given, comments=comments)
    await samples.result(p, task)
    stamps = {"created_at": now, "updated_at": now}
    conversation = dict(stamps)
    reads: list[tuple[Request, Any]] = [
        (request("get_conversation", id), conversation),
        (request("get_message", message), stamps),
        (request("get_file", file), {"created_at": now} | dict.fromkeys(expiry, due)),
        (request("get_task", task), stamps | {"started_at": due, "completed_at": due}),
        (request("get_task", task), {"comments": [samples.comment(created_at=due)]}),
        (request("get_task_result", task), {"created_at": now}),
    ]
    if t.claims("action_deadlines"):
        await p.update_conversation(id, action_due_at=given)
        conversation["action_due_at"] = due
        for cut_off, total in ((due - _MILLISECOND, 0), (due, 1)):
            listing = request("get_conversations", agent_id=label, action_due_before=cut_off)
            reads.append((listing, {"total": total}))
    if t.claims("file_index"):
        reads.append((request("purge_expired_files", before=due - _MILLISECOND), 0))
        reads.append((request("purge_expired_files", before=due), 1))
    if t.claims("events"):
        await p.events.append(id, [samples.event()])
        event = Event(conversation_id=id, seq=1, type="note", created_at=now)
        reads.append((request("events.list", id), {"events": [event]}))
        reads.append((request("events.prune", now), 0))
        reads.append((request("events.prune", now + _MILLISECOND), 1))
    if t.claims("leases"):
        live = Lease(key=f"{label}-live", owner="owner", expires_at=due)
        expired = Lease(key=f"{label}-expired", owner="owner", expires_at=now + _MILLISECOND)
        for lease in (live, expired):
            await samples.lease(p, key=lease.key, ttl=lease.expires_at - now)
        reads.append((request("get_leases", [live.key, expired.key]), [live]))
        reads.append((request("list_expired_leases", prefix=label), [expired]))
    t.clock.advance(ms=1)
    return reads


async def _check_times(t: Trial, p: Provider, reads: list[tuple[Request, Any]], how: str) -> None:
    for call, expected in reads:
        found = await call.send(p)
        if isinstance(expected, dict) and found is not None:
            found = {name: getattr(found, name) for name in expected}
        t.same(found, expected, f"{call.method}, of times {how}")
