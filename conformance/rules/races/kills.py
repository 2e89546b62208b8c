"""A process that is killed while it writes."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from conformance.harness import Effort, Trial, rule, samples, show
from conformance.harness.faults.settling import check_whole, check_whole_or_absent, settled
from conformance.harness.faults.staged_deletes import claimed_kinds, has_file_without_content
from conformance.harness.faults.staging import Kind, Write, append, save_file
from conformance.harness.processes.orders import Manner, Reply
from conformance.harness.processes.remote import Remote, providers_in
from conformance.harness.processes.workers import Worker
from conformance.harness.racing.stepping import Pace
from conformance.interface import NewEvent

_SECONDS_OF_SILENCE = 0.1
_MOST_STOPPED = 24


async def _doomed(t: Trial, worker: Worker) -> Remote:
    """Without `multi_instance`, the worker has the store to itself."""
    if not t.claims("multi_instance"):
        await t.provider.disconnect()
    remote: Remote = (await providers_in(t, [worker]))[0].raw
    return remote


async def _send(t: Trial, remote: Remote, write: Write, manner: Manner) -> Reply:
    sent = write.request
    with t.log.call(sent.method, sent.args, sent.kwargs, "process1.") as call:
        reply = await remote.send(sent, manner)
        is_killed = reply.lost and manner.die_after not in (None, math.inf)
        if not is_killed:
            call.result = write.result = remote.worker.result_of(reply, sent.method)
    if is_killed:
        call.end = None
    return reply


async def _after_the_kill(t: Trial, worker: Worker) -> None:
    worker.end()
    t.remark("that process is killed, and a new provider connects")
    await t.restart()


async def _check_returned(t: Trial, write: Write) -> None:
    what = f"reads after {write.request.method} had returned in a process that was then killed"
    await check_whole(t, write, t.provider, what)


async def _check_cut_short(t: Trial, kind: Kind, write: Write, fate: str) -> None:
    p, method = t.provider, write.request.method
    if kind.is_delete:
        view = await settled(lambda: write.look(p), lambda v: not has_file_without_content(v))
        if has_file_without_content(view):
            t.fail(
                f"{method} {fate}, and left a saved file without its content",
                expected="each file that still has its record to have its content",
                actual=show(view),
            )
        await write.request.send(p)
        await check_whole(t, write, p, f"what is left after {method} {fate}, and was repeated")
    elif method == "events.append":
        await check_whole_or_absent(t, write, p, fate)
        await _check_log_goes_on(t, write.request.args[0], fate)
    elif method == "save_file":
        await check_whole_or_absent(t, write, p, fate)
    else:  # The contract does not say that the other writes are whole after a kill.
        await write.look(p)
        await write.request.send(p)


async def _check_log_goes_on(t: Trial, id: str, fate: str) -> None:
    async def numbers() -> list[int]:
        return [event.seq for event in (await t.provider.events.list(id, limit=1000)).events]

    highest = max(await numbers(), default=0)
    (event,) = await t.provider.events.append(id, [NewEvent(type="later")])
    listed = await settled(numbers, lambda listed: event.seq in listed)
    is_gapless = t.claims("gapless_events")
    due = list(range(1, len(listed) + 1)) if is_gapless else sorted(set(listed))
    if event.seq <= highest or event.seq not in listed or listed != due:
        t.fail(
            f"the log does not go on rightly after an append {fate}",
            expected=f"the next event listed above {highest}" + ", with no hole" * is_gapless,
            actual=f"it took the number {event.seq}, and the log ends {show(listed[-6:])}",
        )


@rule(
    "faults.returned-writes-survive",
    """Every write and delete that has returned survives the kill of the process that made it, even
    if the kill comes at once, and the store goes on working.""",
    needs="persistent",
    example="""
        await p.update_task(id, status="completed"); os.kill(os.getpid(), SIGKILL)
        (await p.get_task(id)).status  # "completed", in the next process
    """,
    effort=Effort.STANDARD,
)
async def returned_writes_survive(t: Trial) -> None:
    """The write returns before it is committed: it waits in a buffer or an open transaction for a
    later call, a timer or `disconnect`. Commit before returning."""
    kinds = list(claimed_kinds(t).values())
    # A later commit could hide that a write made none, so each kind should come last once. With
    # multi_instance, processes.writes-are-seen shows that without a process for each.
    is_covered = t.claims("multi_instance") and t.settings.effort < Effort.THOROUGH
    batches = [kinds[::-1]] if is_covered else [[kind] for kind in kinds]
    for batch in batches:
        worker = t.workers.fresh()
        writes = [await kind.stage(t) for kind in batch]
        remote = await _doomed(t, worker)
        for write in writes:
            await _send(
                t, remote, write, Manner(die_after=math.inf if write is writes[-1] else None)
            )
        await _after_the_kill(t, worker)
        for write in writes:
            await _check_returned(t, write)
    task = await samples.task(t.provider)
    t.same(await t.provider.get_task(task.id), task, "a task created after the kill")


@dataclass(frozen=True)
class _Targets:
    """The kinds of write to kill, by name; or with no names, all that no other case has."""

    names: tuple[str, ...] = ()
    needs: str | None = None


_TARGETS = {
    "files": _Targets(("save_file", "delete_file", "delete_conversation", "purge_expired_files")),
    "events": _Targets(("append", "first-append", "prune"), needs="events"),
    "others": _Targets(),
}


@rule(
    "faults.killed-at-an-await",
    """When a process is killed in the middle of writes, the store goes on working. No saved file
    is without its content, though content may be left with no record. A delete may be partly done,
    and repeating it finishes it. No event number is given out twice, and with `gapless_events` a
    batch is stored whole or not at all and leaves no hole.""",
    needs="persistent",
    example="""
        await p.save_file(conversation_id=id, **fields)  # the process is killed during this call
        [await p.get_file_content(f.id) for f in (await p.list_files(id)).data]  # holds no None
    """,
    cases=_TARGETS,
    effort=Effort.STANDARD,
)
async def killed_at_an_await(t: Trial, targets: _Targets) -> None:
    """The call takes several steps and counts on clean-up code, which a kill does not run. Use one
    transaction; or store content before its record and remove it after, and leave no lock that
    only its holder can free."""
    claimed = claimed_kinds(t)
    elsewhere = {name for each in _TARGETS.values() for name in each.names}
    names = targets.names or [name for name in claimed if name not in elsewhere]
    kinds = [claimed[name] for name in names if name in claimed]
    pending = await _awaits_of(t, kinds)
    # Many calls stand still in one process. Those that a stopped one's lock kept back need another.
    for _ in range(t.scaled(1, 8 if targets.names else 2, 100)):
        if pending:
            pending = await _kill_at(t, t.workers.fresh(), pending)


async def _awaits_of(t: Trial, kinds: Sequence[Kind]) -> list[tuple[Kind, int]]:
    """Each await of each kind of write."""
    found = []
    for kind in kinds:
        pace, write = Pace(), await kind.stage(t)
        await pace.measure(write.request.send(t.provider))
        found += [(kind, number) for number in range(1, pace.awaits + 1)]
    return found


async def _kill_at(
    t: Trial, worker: Worker, awaits: Sequence[tuple[Kind, int]]
) -> list[tuple[Kind, int]]:
    """Returns the awaits that were not reached."""
    tried = awaits[:_MOST_STOPPED]
    writes = [await kind.stage(t) for kind, _ in tried]
    remote = await _doomed(t, worker)
    replies: list[Reply] = []
    for write, (_, number) in zip(writes, tried, strict=True):
        answer = remote.send(write.request, Manner(stop_at_await=number))
        # Only the first call has nothing but itself to wait for.
        await asyncio.wait([answer], timeout=_SECONDS_OF_SILENCE if replies else t.settings.timeout)
        replies.append(answer.result() if answer.done() else Reply(lost=True))
        if not (replies[-1].returned or replies[-1].stopped):
            break
    if replies[0].failure:
        worker.result_of(replies[0], writes[0].request.method)
    await _after_the_kill(t, worker)
    for write, (kind, number), reply in zip(writes, tried, replies, strict=False):
        write.result = reply.result
        if reply.returned:
            await _check_returned(t, write)
        else:
            await _check_cut_short(t, kind, write, f"was killed at or before its await {number}")
    reached = sum(reply.returned or reply.stopped for reply in replies)
    return list(awaits[max(reached, 1) :])


@rule(
    "faults.killed-midway",
    """Wherever in a call a kill falls, between awaits too, a file of 8 KiB is
    there with all its content or not at all, and with `gapless_events` so is a batch of 300
    events.""",
    needs="persistent",
    example="""
        await p.events.append(id, three_hundred)  # the process is killed during this call
        len((await p.events.list(id, limit=1000)).events)  # with gapless_events: 0 or 300
    """,
    cases={
        "save_file": replace(save_file(8 * 1024), needs="file_index"),
        "append": append(300, is_first=False),
    },
    effort=Effort.STANDARD,
)
async def killed_midway(t: Trial, kind: Kind) -> None:
    """Each statement commits by itself, or a file is written in place. Use one transaction, or
    write the content in full before the record that points to it."""
    kills = t.scaled(1, 2 if t.claims("multi_instance") else 6, 20)
    for kill in range(kills):
        worker = t.workers.fresh()
        *rehearsals, last = [await kind.stage(t) for _ in range(3)]
        remote = await _doomed(t, worker)
        timed = [await _send(t, remote, write, Manner()) for write in rehearsals]
        seconds = min(each.end - each.start for each in timed) * (kill + 1) / (kills + 1)
        reply = await _send(t, remote, last, Manner(die_after=seconds))
        await _after_the_kill(t, worker)
        for write in [*rehearsals, last] if reply.returned else rehearsals:
            await _check_returned(t, write)
        if not reply.returned:
            await _check_cut_short(t, kind, last, f"was killed after {seconds * 1000:.1f} ms")
        if last.request.method == "save_file":  # A store need hold no more than 256 KiB of files.
            for write in (*rehearsals, last):
                await t.provider.delete_conversation(write.request.kwargs["conversation_id"])
