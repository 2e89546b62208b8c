"""With `multi_instance`, provider objects that take turns on one store act as one."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples
from conformance.harness.faults.writes import WRITES, Writes
from conformance.harness.tables.readings import check_readings, check_written, read_everything
from conformance.interface import EventSummary, LeaseAttempt, NewEvent, NotFoundError


@rule(
    "concurrency.shared-reads",
    """What one provider object creates, updates or deletes, every other object on the store reads
    as soon as the write has returned, in every read method, whatever it has read or written
    before.""",
    needs="multi_instance",
    example="""
        await p.update_conversation(c.id, title="new")
        (await other.get_conversation(c.id)).title  # "new"
    """,
    cases=WRITES,
)
async def shared_reads(t: Trial, writes: Writes) -> None:
    """An object answers from its own cache or count, holds a read transaction open, or puts a write
    off. Nothing that another object can change may be remembered between calls. If the second
    object finds nothing at all, the factory does not derive its place from the store."""
    reader, writer = t.provider, await t.another()
    family = await samples.family(t)
    await read_everything(t, reader, family)
    for name, write in writes.claimed_by(t):
        t.clock.advance(ms=1)
        await write(t, writer, family)
        # The reader goes first, in case the writer's own reads flush something.
        seen = await read_everything(t, reader, family)
        expected = await read_everything(t, writer, family)
        check_readings(t, seen, expected, f"after {name} through another object")


@rule(
    "concurrency.shared-updates",
    """An update through one object keeps what other objects have written to the record's other
    fields. Versions, and the id of a task's result, are the store's and not an object's.""",
    needs="multi_instance",
    example="""
        await other.update_conversation(c.id, title="new")
        await p.update_conversation(c.id, state={"a": 1})  # title "new", version 2
    """,
)
async def shared_updates(t: Trial) -> None:
    """The update writes back a whole record that the object remembered. Set only the fields given,
    in the database."""
    p, other = t.provider, await t.another()
    parent, task = await samples.conversation(p), await samples.task(p)
    message = await samples.message(p, parent.id)
    for method, record, theirs in (
        ("update_conversation", parent, {"title": "theirs"}),
        ("update_message", message, {"content": "theirs"}),
        ("update_task", task, {"error": "theirs"}),
    ):
        await p.call(method, record.id, metadata={"mine": 0})
        await other.call(method, record.id, **theirs)
        updated = await p.call(method, record.id, metadata={"mine": 1})
        counted = {"version": 3} if record is parent else {}
        expected = replace(record, **theirs, **counted, metadata={"mine": 1})
        await check_written(t, updated, expected, f"{method}, following another object's,")
    id = (await samples.result(other, task.id)).id
    t.same((await samples.result(p, task.id)).id, id, "the id of another object's result, replaced")
    if t.claims("atomic_update"):
        for version, (winner, loser) in enumerate(((other, p), (p, other)), 3):
            won = await winner.update_conversation_if(parent.id, version)
            t.same(won and won.version, version + 1, "an update at the version another object made")
            lost = await loser.update_conversation_if(parent.id, version)
            t.same(lost, None, "an update at a version that another object has passed")


@rule(
    "concurrency.shared-deletes",
    """Once one object has deleted a record, an update of it or a write of a child through any other
    is a `NotFoundError`. A delete reaches the children that other objects wrote.""",
    needs="multi_instance",
    example="""
        await other.delete_conversation(c.id)
        await p.create_message(conversation_id=c.id, role="user", content="hi")  # NotFoundError
    """,
)
async def shared_deletes(t: Trial) -> None:
    """An object remembers which parents exist, or which children they have. Ask the database, in
    the step that writes."""
    p, other = t.provider, await t.another()
    family = await samples.family(t)
    await other.delete_conversation(family.conversation)
    await other.delete_task(family.task)
    late: dict[str, Callable[[], Awaitable[object]]] = {
        "update_conversation": lambda: p.update_conversation(family.conversation, title="late"),
        "create_message": lambda: samples.message(p, family.conversation),
        "update_message": lambda: p.update_message(family.message, content="late"),
        "save_file to a conversation": lambda: samples.file(p, conversation_id=family.conversation),
        "save_file to a message": lambda: samples.file(p, message_id=family.message),
        "update_task": lambda: p.update_task(family.task, status="running"),
        "create_task_result": lambda: samples.result(p, family.task),
    }
    if t.claims("events"):
        late["events.append"] = lambda: p.events.append(family.conversation, [samples.event()])
    for name, write in late.items():
        await t.raises(NotFoundError, write(), f"{name} after another object's delete")
    t.same(await p.get_file_content(family.file), None, "a file after another object's delete")
    t.same(await p.get_task_result(family.task), None, "a result after another object's delete")
    if t.counts_contents:
        t.same(await t.count_contents(), 0, "the contents held after another object's delete")


@rule(
    "concurrency.shared-log",
    """Objects that take turns at one conversation's log share its numbers and its summary.""",
    needs=("multi_instance", "events"),
    example="""
        await p.events.append(c.id, [e])  # seq 1
        await other.events.append(c.id, [e])  # seq 2
    """,
)
async def shared_log(t: Trial) -> None:
    """An object caches the counter or the stop reason, or reserves numbers in blocks. Take each
    batch's numbers from the database."""
    providers = await t.instances(2)
    id = (await samples.conversation(t.provider)).id
    idle = NewEvent(type="session.status_idle", data={"stop_reason": "end_turn"})
    note, running = samples.event(), NewEvent(type="session.status_running")
    turns = [(note, None), (idle, "end_turn"), (note, "end_turn"), (running, None), (note, None)]
    for seq, (event, reason) in enumerate(turns, 1):
        writer, other = providers[seq % 2], providers[1 - seq % 2]
        [appended] = await writer.events.append(id, [event])
        t.same(appended.seq, seq, "the number of an event, as two objects take turns")
        expected = {id: EventSummary(last_seq=seq, stop_reason=reason)}
        t.same(await other.events.summary([id]), expected, "the summary through the other object")
        if seq == 3:
            t.same(
                await other.events.prune(t.clock.advance(1)), 3, "a prune of both objects' events"
            )


@rule(
    "concurrency.shared-leases",
    """A lease belongs to its owner and not to a provider object. Through any object it keeps rivals
    out, and can be renewed, flagged, released or taken over.""",
    needs=("multi_instance", "leases"),
    example="""
        await p.acquire_lease(key="k", owner="ann")
        await other.acquire_lease(key="k", owner="bob")  # false
    """,
)
async def shared_leases(t: Trial) -> None:
    """Leases are kept in the object, or tied to its connection as advisory locks are. Store
    them."""
    p, other = await t.instances(2)
    anns, bobs = {"key": "k", "owner": "ann"}, {"key": "k", "owner": "bob"}
    lease = (await p.acquire_lease(**anns)).lease
    t.same(await other.acquire_lease(**bobs), LeaseAttempt(lease=lease), "a rival's attempt")
    t.same(await other.mark_lease_cancel("k"), True, "mark_lease_cancel through another object")
    expires_at = t.clock.advance(1) + timedelta(minutes=1)
    lease = replace(lease, cancel_requested=True, expires_at=expires_at)
    for each in (p, other):
        t.same(await each.renew_lease(**anns), lease, "renew_lease after that cancel request")
    t.clock.advance(61)
    t.same((await other.acquire_lease(**bobs)).taken_over, lease, "taken_over by the other object")
    t.same(await p.renew_lease(**anns), None, "renew_lease by the former holder")
    t.same(await p.release_lease(**anns), False, "release_lease by the former holder")
    t.same(await p.release_lease(**bobs), True, "release_lease of the other object's lease")
    t.same((await other.acquire_lease(**anns)).acquired, True, "acquire_lease after that release")


@rule(
    "concurrency.come-and-go",
    """An object that connects to a store in use finds its data and changes none of it. When one
    disconnects, the others keep working, and what it wrote stays, its leases included.""",
    needs="multi_instance",
    example="""
        await other.disconnect()
        await p.get_conversation(made_by_other.id)  # still there
    """,
)
async def come_and_go(t: Trial) -> None:
    """`connect` resets the store, or `disconnect` closes a client that other objects share."""
    first, family = t.provider, await samples.family(t)
    before = await read_everything(t, first, family)
    other = await t.another()
    check_readings(t, await read_everything(t, other, family), before, "through a later object")
    await first.disconnect()
    t.same(other.is_connected(), True, "is_connected after another object disconnected")
    when = "after the object that wrote it disconnected"
    check_readings(t, await read_everything(t, other, family), before, when)
    message = await samples.message(other, family.conversation)
    if t.claims("persistent"):
        await first.connect()
        t.same(await first.get_message(message.id), message, "a message written while it was away")
