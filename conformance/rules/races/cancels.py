"""Writes that are cancelled midway."""

from conformance.harness import Provider, Trial, rule, samples, show
from conformance.harness.faults.cancelling import NEVER, Canceller, Moment
from conformance.harness.faults.settling import check_whole, check_whole_or_absent, settled
from conformance.harness.faults.staged_deletes import DELETES
from conformance.harness.faults.staging import WRITES, Kind, Write
from conformance.harness.racing.contests import whole_log
from conformance.harness.racing.races import CROWD, Contender
from conformance.harness.racing.stepping import delay
from conformance.interface import Event, Message, NewEvent


class _LaterCalls:
    """Shows that writes still work after a cancel, and that they are really committed."""

    def __init__(self, t: Trial, providers: list[Provider], bystander: str) -> None:
        self._trial, self._providers, self._id = t, providers, bystander
        self._count = 0

    @classmethod
    async def on(cls, t: Trial) -> _LaterCalls:
        providers = await t.instances(2 if t.claims("multi_instance") else 1)
        return cls(t, providers, (await samples.conversation(t.provider)).id)

    async def check(self, after: str) -> None:
        # The other object first: a write through the same one might free what the cancel left.
        for writer in reversed(self._providers):
            self._count += 1
            await writer.update_conversation(self._id, title=str(self._count))
        await self._read(self._providers[-1], after)

    async def check_after_restart(self, method: str) -> None:
        if self._trial.claims("persistent") and len(self._providers) == 1:
            await self._read(await self._trial.restart(), f"a cancelled {method}, and a restart")

    async def _read(self, p: Provider, after: str) -> None:
        found = await p.get_conversation(self._id)
        self._trial.same(found and found.title, str(self._count), f"a title written after {after}")


async def _cancel(t: Trial, canceller: Canceller, write: Write, moment: Moment) -> bool:
    """Whether the write returned all the same."""
    if moment != NEVER:
        t.remark(f"the next call is cancelled {moment}")
    ending = await canceller.run(write.request.send(t.provider), moment)
    write.result = ending.result
    return ending.returned


@rule(
    "faults.cancelled-write",
    """A write that is cancelled at any await is, within 5 seconds, either stored whole or not
    stored at all, and later calls work, on the same record too. Only without `gapless_events` may
    a cancelled batch of events be stored in part, and `summary` then agrees with that part.""",
    example="""
        write = create_task(p.create_message(conversation_id=id, role="user", content="hi"))
        await sleep(0); write.cancel()
        (await p.get_messages(id)).total  # 1 with the conversation's updated_at set, or 0 without
    """,
    cases=WRITES,
)
async def cancelled_write(t: Trial, kind: Kind) -> None:
    """CancelledError is no Exception, so `except Exception` skips the rollback and the transaction
    or lock stays open; or the write takes several steps. Roll back on BaseException, also when
    BEGIN itself is cancelled, or finish the steps in a shielded task."""
    later, canceller = await _LaterCalls.on(t), Canceller(t)
    cut_short = []
    for moment in canceller.moments():
        write = await kind.stage(t)
        fate = f"was cancelled {moment}"
        if await _cancel(t, canceller, write, moment):
            await check_whole(t, write, t.provider, f"reads after {write.request.method} returned")
        else:
            await check_whole_or_absent(t, write, t.provider, fate)
            cut_short.append((write, fate))
        await later.check(f"{write.request.method} {fate}")
    # Again, because what was cancelled may have landed late, or with a later call's commit.
    for write, fate in cut_short:
        await check_whole_or_absent(t, write, t.provider, fate)
    for write, _ in cut_short:
        await write.request.send(t.provider)
    await later.check_after_restart(write.request.method)


@rule(
    "faults.cancelled-delete",
    """A delete, purge or prune that is cancelled at any await may be partly done. Repeating it
    finishes it within 5 seconds, and later calls work.""",
    example="""
        delete = create_task(p.delete_conversation(id))
        await sleep(0); delete.cancel()
        await p.delete_conversation(id)  # now its messages, files and events are gone too
    """,
    cases=DELETES,
)
async def cancelled_delete(t: Trial, kind: Kind) -> None:
    """The parent goes first, and a repeated delete returns early because it finds no parent. Sweep
    up the children whether or not the parent is there, or do it all in one transaction."""
    later, canceller = await _LaterCalls.on(t), Canceller(t)
    for moment in canceller.moments():
        write = await kind.stage(t)
        what = f"{write.request.method} was cancelled {moment}"
        returned = await _cancel(t, canceller, write, moment)
        await later.check(what)
        if not returned:
            await write.request.send(t.provider)
        await check_whole(t, write, t.provider, f"what is left after {what}, and then repeated")
    await later.check_after_restart(write.request.method)


@rule(
    "faults.cancel-leaves-no-content",
    """Within 5 seconds of a cancelled `save_file`, or of a cancelled delete or purge that has been
    repeated, no content is left without its record.""",
    example="""
        save = create_task(p.save_file(name="a.txt", mime_type="text/plain", content=b"a"))
        await sleep(0); save.cancel()  # the store holds the record and its content, or neither
    """,
    cases={"save_file": WRITES["save_file"]}
    | {n: DELETES[n] for n in ("delete_file", "delete_conversation", "purge_expired_files")},
)
async def cancel_leaves_no_content(t: Trial, kind: Kind) -> None:
    """The content and the record are written, or removed, in two steps, and a cancel falls between
    them. Use one transaction, or finish both steps in a shielded task."""
    await t.count_contents()
    p, canceller = t.provider, Canceller(t)
    parents: list[str] = []

    async def orphans() -> int:
        records = sum([(await p.list_files(id)).total for id in parents])
        return await t.count_contents() - records

    for moment in canceller.moments():
        write = await kind.stage(t)
        await _cancel(t, canceller, write, moment)
        if kind.is_delete:
            await write.request.send(p)
        elif t.claims("file_index"):
            parents.append(write.request.kwargs["conversation_id"])
        else:  # No list can tell whether the file was saved, so it goes with its conversation.
            await p.delete_conversation(write.request.kwargs["conversation_id"])
        what = f"the contents with no record, after {write.request.method} was cancelled {moment}"
        t.same(await settled(orphans, lambda count: count == 0), 0, what)


@rule(
    "faults.cancel-spares-others",
    """Cancelling some writes does no harm to those that run beside them, and does not wear the
    provider out: of twelve messages created at once with every second one cancelled, round after
    round, the other six are stored.""",
    example="""
        a, b = (create_task(p.create_message(conversation_id=id, **fields)) for _ in "ab")
        await sleep(0); a.cancel()
        await p.get_message((await b).id)  # the message
    """,
)
async def cancel_spares_others(t: Trial) -> None:
    """The cancelled call rolls back a transaction, or cancels a commit, that others share. If
    calls hang instead, each cancel leaks a pooled connection: release it in a `finally`."""
    p, canceller = t.provider, Canceller(t)

    async def create_after(turns: int, id: str) -> Message:
        await delay(turns=turns)  # Some start ahead of the cancelled calls, and some behind.
        return await samples.message(p, id)

    for moment in canceller.moments():
        id = (await samples.conversation(p)).id
        if moment == NEVER:
            await canceller.run(samples.message(p, id), moment)
            continue
        # Eighteen cancels at each await are more than a pool of the usual size could lose.
        for _ in range(3 if moment.at_await else 1):
            calls: list[Contender] = []
            for turns in range(CROWD // 2):
                calls += [canceller.run(samples.message(p, id), moment), create_after(turns, id)]
            spared = (await t.together(*calls))[1::2]
            stored = {each.id: each for each in (await p.get_messages(id)).data}
            what = f"messages created beside others that were cancelled {moment}"
            t.same([stored.get(each.id) for each in spared], spared, what)


@rule(
    "faults.numbers-after-cancel",
    """After a cancelled append, later appends work and can be listed within 5 seconds, no number
    is given out twice, and no event turns up below a number that a reader has already seen.
    With `gapless_events` the numbers still have no hole; without it they may.""",
    needs="events",
    example="""
        append = create_task(p.events.append(id, [a, b])); await sleep(0); append.cancel()
        (await p.events.append(id, [c]))[0].seq  # with gapless_events: 3 if a and b stay, else 1
    """,
)
async def numbers_after_cancel(t: Trial) -> None:
    """A cancel falls between taking the numbers and storing the events. Do both in one
    transaction, or do not claim `gapless_events`; never hand numbers back, and never let readers
    wait for a number that nobody will fill."""
    p, canceller = t.provider, Canceller(t)
    id = (await samples.conversation(p)).id
    seen: list[Event] = []

    async def follow() -> list[Event]:
        seen.extend((await p.events.list(id, after=seen[-1].seq if seen else 0)).events)
        return seen

    async def follow_up_to(seq: int) -> None:
        await settled(follow, lambda events: bool(events) and events[-1].seq >= seq)

    for n, moment in enumerate(canceller.moments()):
        batch = [NewEvent(type="cancelled", data={"append": n, "event": k}) for k in range(3)]
        ending = await canceller.run(p.events.append(id, batch), moment)
        await follow()
        (last,) = await p.events.append(id, [NewEvent(type="later", data={"append": n})])
        what = f"after an append was cancelled {moment}"
        await follow_up_to(last.seq)
        for event in [*(ending.result or ()), last]:
            found = [each for each in seen if each.seq == event.seq]
            t.same(found, [event], f"what a follower saw as number {event.seq}, {what}")
        log = [each for each in await whole_log(p, id, len(seen)) if each.seq <= seen[-1].seq]
        missed = [each for each in log if each not in seen]
        t.same(missed, [], f"the events that turned up behind a follower {what}")
        t.same([each for each in log if each.seq == last.seq], [last], f"the next append {what}")
        _check_numbers(t, [each.seq for each in log], what)


def _check_numbers(t: Trial, numbers: list[int], what: str) -> None:
    if numbers != sorted(set(numbers)):
        t.fail(f"a number was used twice {what}", expected="each once", actual=show(numbers[-6:]))
    if t.claims("gapless_events") and numbers[-1] != len(numbers):
        t.fail(
            f"the log has a hole {what}, although gapless_events is claimed",
            expected=f"the numbers 1 to {len(numbers)}",
            actual=f"no number {min(set(range(1, numbers[-1])) - set(numbers), default=0)}",
        )
