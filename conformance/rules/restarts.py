"""With `persistent`, a restart changes nothing."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import Provider, Trial, rule, samples
from conformance.harness.faults.writes import WRITES, Writes
from conformance.harness.tables.readings import (
    check_readings,
    check_stored,
    check_written,
    read_everything,
    read_family,
)
from conformance.interface import EventSummary, LeaseAttempt, NewEvent, NotFoundError

Restart = Callable[[Trial], Awaitable[Provider]]


async def _reconnect(t: Trial) -> Provider:
    await t.provider.disconnect()
    await t.provider.connect()
    return t.provider


_RESTARTS: dict[str, Restart] = {"new-object": Trial.restart, "same-object": _reconnect}


@rule(
    "restarts.everything",
    """After a disconnect, every read gives what it gave before, in every field: from a new provider
    object on the same store, and from the same object connected again.""",
    needs="persistent",
    example="""
        await p.disconnect()
        p = factory(store); await p.connect()
        await p.get_conversation(c.id)  # equal to c
    """,
    cases=_RESTARTS,
)
async def everything(t: Trial, restart: Restart) -> None:
    """Something lives only in the object, or `connect` recreates or tidies the store. The factory
    must find the same data from `store.name` or `store.directory`."""
    t.clock.advance(ms=123)
    family = await samples.family(t)
    before = await read_everything(t, t.provider, family)
    for when in ("after a restart", "after a second restart"):
        t.clock.advance(1)
        check_readings(t, await read_everything(t, await restart(t), family), before, when)


@rule(
    "restarts.every-write",
    """Every kind of write lasts through a restart that comes straight after it: what was updated
    stays updated, and what was deleted, purged, pruned or released stays gone.""",
    needs="persistent",
    example="""
        await p.delete_message(m.id)
        await p.disconnect(); await p.connect()
        await p.get_message(m.id)  # None
    """,
    cases=WRITES,
)
async def every_write(t: Trial, writes: Writes) -> None:
    """This write reaches only a cache, or is left in a transaction that no one commits."""
    family = await samples.family(t)
    for name, write in writes.claimed_by(t):
        t.clock.advance(1)
        await write(t, t.provider, family)
        before = await read_everything(t, t.provider, family)
        after = await read_everything(t, await t.restart(), family)
        check_readings(t, after, before, f"after {name} and a restart")


@rule(
    "restarts.exact-values",
    """Values are as exact after a restart as before it: U+0000, text that looks like JSON, 64-bit
    integers, floats, odd keys, empty values and every byte of a file.""",
    needs="persistent",
    example='(await p.get_conversation(c.id)).state  # still {"n": 2**63 - 1} after a restart',
)
async def exact_values(t: Trial) -> None:
    """Reads came from a cache, which hid what the stored form loses."""
    p, text = t.provider, '["\x00\x01\\u0000\N{GRINNING FACE}"] '
    numbers = [2**63 - 1, -(2**63), 0.1, 1e23, True, None]
    json: dict[str, Any] = {"": numbers, "$a.b": [{"_id": text}, {}], "at": "2020-01-02T00:00:00Z"}
    parent = await samples.conversation(p, title=text, metadata=json, state=json)
    task = await samples.task(p, input=text, files=[json], metadata=json)
    task = await p.update_task(task.id, error=text, comments=[samples.comment(metadata=json)])
    records: list[Any] = [parent, task, await samples.result(p, task.id, content="", usage={})]
    for content in (text, "", "42", [], [json]):
        records.append(await samples.message(p, parent.id, content=content, tool_calls=[]))
    contents = {
        (await samples.file(p, name=text, content=content, metadata=json)).id: content
        for content in (b"", bytes(range(256)))
    }
    records += [await p.get_file(id) for id in contents]
    if t.claims("events"):
        await p.events.append(parent.id, [samples.event(data=json)])
    if t.claims("leases"):
        await samples.lease(p, data=json)
    p = await t.restart()
    for record in records:
        await check_stored(t, record, "after a restart")
    for id, expected in contents.items():
        t.same(await p.get_file_content(id), expected, "get_file_content after a restart")
    if t.claims("events"):
        events = (await p.events.list(parent.id)).events
        t.same([each.data for each in events], [json], "an event's data after a restart")
    if t.claims("leases"):
        leases = await p.get_leases([samples.LEASE_KEY])
        t.same([each.data for each in leases], [json], "a lease's data after a restart")


@rule(
    "restarts.new-ids",
    """Records created after a restart get ids and storage keys of their own, and leave the older
    records as they are.""",
    needs="persistent",
    example="(await p.create_conversation(agent_id='a')).id  # none from before the restart",
)
async def new_ids(t: Trial) -> None:
    """Ids come from a counter or a seeded generator that starts over with the object."""

    async def chosen(family: samples.Family) -> dict[str, str]:
        seen = await read_family(t, t.provider, family)
        result, key = seen["get_task_result"].id, seen["get_file"].storage_key
        return {**vars(family), "result": result, "storage_key": key}

    old = await samples.family(t)
    before, taken = await read_family(t, t.provider, old), await chosen(old)
    p = await t.restart()
    for kind, id in (await chosen(await samples.family(t))).items():
        if id == taken[kind]:
            t.fail(f"a {kind} id is given again after a restart", expected="a new one", actual=id)
    check_readings(t, await read_family(t, p, old), before, "after new records were created")


@rule(
    "restarts.tie-order",
    """Records with equal times keep their order through a restart, in every list and for a purge.
    One that the same provider object then adds at the same time comes after them.""",
    needs="persistent",
    example="await p.get_messages(c.id)  # the same order after a restart, on a frozen clock",
    cases=_RESTARTS,
)
async def tie_order(t: Trial, restart: Restart) -> None:
    """Store the insertion number with each record, and do not start it over in `connect`."""
    p, due = t.provider, samples.SOME_TIME
    rows: list[dict[str, str]] = []

    async def add() -> None:
        id = (await samples.conversation(p)).id
        home = rows[0]["get_conversations"] if rows else id
        row = {"get_conversations": id, "get_tasks": (await samples.task(p)).id}
        row["get_messages"] = (await samples.message(p, home)).id
        if t.claims("file_index"):
            row["list_files"] = (await samples.file(p, conversation_id=home, expires_at=due)).id
        rows.append(row)

    for _ in range(6):
        await add()
    home = rows[0]["get_conversations"]
    await p.update_conversation(rows[1]["get_conversations"], title="updated")
    await p.update_task(rows[1]["get_tasks"], status="running")
    await p.update_message(rows[1]["get_messages"], content="updated")
    p = await restart(t)
    if restart is _reconnect:
        await add()
    for method in rows[0]:
        args = [home] if method in ("get_messages", "list_files") else []
        ids = [row[method] for row in rows]
        queries = [{}] if args else [{}, {"order_by": "updated_at"}]
        for query in queries:
            for order, expected in (("asc", ids), ("desc", ids[::-1])):
                page = await p.call(method, *args, order=order, **query)
                t.same([each.id for each in page.data], expected, f"{method}, {order}, of ties")
    if t.claims("file_index"):
        await p.purge_expired_files(before=due, limit=3)
        left = [each.id for each in (await p.list_files(home)).data]
        t.same(left, [row["list_files"] for row in rows[3:]], "the ties left by a purge of three")


@rule(
    "restarts.version",
    """A conversation's `version` counts on from where it was before a restart.""",
    needs=("persistent", "atomic_update"),
    example="await p.update_conversation_if(c.id, 2)  # wins, if c was at 2 before the restart",
)
async def version(t: Trial) -> None:
    """Keep the version in the conversation's row, and compare it there."""
    id = (await samples.conversation(t.provider)).id
    await t.provider.update_conversation(id, title="first")
    expected = replace(await t.provider.update_conversation_if(id, 1), version=3)
    p = await t.restart()
    t.same(await p.update_conversation_if(id, 0), None, "an update at version 0, after two")
    await check_written(t, await p.update_conversation_if(id, 2), expected, "an update at 2")
    p = await t.restart()
    t.same((await p.update_conversation(id)).version, 4, "the version after one more restart")


@rule(
    "restarts.event-numbers",
    """A log counts on after a restart and keeps its summary, also when everything is pruned before
    or after the restart. No number is reused.""",
    needs=("persistent", "events"),
    example="""
        await p.events.append(c.id, [e, e])  # then a restart, and a prune of everything
        await p.events.append(c.id, [e])  # seq 3
    """,
    cases={
        "restart": ["restart"],
        "restart-prune": ["restart", "prune"],
        "prune-restart": ["prune", "restart"],
    },
)
async def event_numbers(t: Trial, steps: list[str]) -> None:
    """The counter lives in the object, or is rebuilt from the events that survive. Store `last_seq`
    and `stop_reason` in a record of their own."""
    id, when = (await samples.conversation(t.provider)).id, f"after a {' and a '.join(steps)}"
    idle = NewEvent(type="session.status_idle", data={"stop_reason": "end_turn"})
    await t.provider.events.append(id, [idle, samples.event()])
    # The first round appends before any read could load the counter.
    for last in (2, 3):
        for step in steps:
            await (
                t.restart() if step == "restart" else t.provider.events.prune(t.clock.advance(1))
            )
        if last == 3:
            expected = {id: EventSummary(last_seq=last, stop_reason="end_turn")}
            t.same(await t.provider.events.summary([id]), expected, f"the summary {when}")
        [appended] = await t.provider.events.append(id, [samples.event()])
        t.same(appended.seq, last + 1, f"the next number {when}")
    numbers = [each.seq for each in (await t.provider.events.list(id)).events]
    t.same(numbers, [4] if "prune" in steps else [1, 2, 3, 4], f"the numbers listed {when}")


@rule(
    "restarts.leases",
    """Leases outlast a restart. A live one still keeps others out and can be renewed by its owner,
    and an expired one is still there to be taken over.""",
    needs=("persistent", "leases"),
    example='await p.acquire_lease(key="k", owner="bob")  # false: ann held it before the restart',
)
async def leases(t: Trial) -> None:
    """Do not release leases in `disconnect` or sweep them in `connect`, and store `expires_at` as a
    time of day rather than on the monotonic clock."""
    live = (await samples.lease(t.provider, key="live", data={"a": 1})).lease
    expired = (await samples.lease(t.provider, key="old", ttl=timedelta(seconds=1))).lease
    now = t.clock.advance(5)
    p = await t.restart()
    lost = await p.acquire_lease(key="live", owner="rival")
    t.same(lost, LeaseAttempt(lease=live), "a rival's acquire_lease after a restart")
    renewed = replace(live, expires_at=now + timedelta(minutes=1))
    t.same(
        await p.renew_lease(key="live", owner=live.owner), renewed, "renew_lease after a restart"
    )
    won = await p.acquire_lease(key="old", owner="rival")
    t.same(won.taken_over, expired, "taken_over of a lease that expired before the restart")


@rule(
    "restarts.relations",
    """Records still belong together after a restart. A delete reaches the children that were stored
    before it, a task's result keeps its id, and an unknown parent is still a `NotFoundError`.""",
    needs="persistent",
    example="await p.delete_conversation(c.id)  # after a restart, its messages go too",
    cases=_RESTARTS,
)
async def relations(t: Trial, restart: Restart) -> None:
    """SQLite's `PRAGMA foreign_keys = ON` lasts for one connection, so run it in every `connect`
    and not only with the schema. An index of children kept in memory must be rebuilt."""
    family = await samples.family(t)
    message = await samples.message(t.provider, family.conversation)
    file = await samples.file(t.provider, message_id=message.id, content=b"other bytes")
    result_id = (await t.provider.get_task_result(family.task)).id
    p = await restart(t)
    t.same((await samples.result(p, family.task)).id, result_id, "the id of a replaced result")
    await p.delete_message(message.id)
    await check_stored(t, replace(file, message_id=None), "after a restart and delete_message")
    await p.delete_task(family.task)
    await p.delete_conversation(family.conversation)
    seen, when = await read_family(t, p, family), "after a restart and the deletes of its parents"
    for read in ("get_message", "get_file", "get_file_content", "get_task_result"):
        t.same(seen[read], None, f"{read} {when}")
    if t.claims("events"):
        t.same((seen["events.list"].events, seen["events.summary"]), ([], {}), f"the log {when}")
    if t.counts_contents:
        t.same(await t.count_contents(), 0, f"the contents held {when}")
    orphan = samples.message(p, family.conversation)
    await t.raises(NotFoundError, orphan, "a message for a deleted conversation, after a restart")
