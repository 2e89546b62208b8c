"""Conversations: creating and deleting them, and their versions."""

from msgspec.structs import replace

from conformance.harness import Effort, Trial, rule, samples
from conformance.harness.tables.readings import (
    check_readings,
    check_stored,
    check_written,
    page_of,
    read_family,
)
from conformance.interface import Conversation, EventPage, ValidationError


@rule(
    "conversations.create",
    """`create_conversation` stores `agent_id`, `user_id`, `title`, `metadata` and `state` under a
    new `id`, with `created_at` and `updated_at` both now. Left out, `user_id` and `title` are
    `None`, and `metadata` and `state` are `{}`. `version` starts at 0 and `action_due_at` at
    `None`. `get_conversation` and `get_conversations` give the same record.""",
    example="""
        c = await p.create_conversation(agent_id="support", title="Hello")
        await p.get_conversation(c.id)  # equal to c; c.user_id is None and c.state is {}
    """,
    cases={"required-fields": False, "every-field": True},
)
async def create(t: Trial, full: bool) -> None:
    """A field is missing from the insert or from one of the reads, or the time is not the
    application's. Take it once from `datetime.now(UTC)`, and map rows to records in one place."""

    def fields() -> dict[str, object]:
        json = {"metadata": samples.nested("metadata"), "state": samples.nested("state")}
        return {"agent_id": "agent", **({"user_id": "ann", "title": "Hi", **json} if full else {})}

    for _ in range(2):
        now = t.clock.advance(ms=1234)
        created = await t.provider.create_conversation(**fields())
        expected = Conversation(id=created.id, agent_id="", created_at=now, updated_at=now)
        t.clock.advance(ms=1)
        await check_written(t, created, replace(expected, **fields()), "create_conversation")


@rule(
    "conversations.delete",
    """`delete_conversation` deletes the conversation, its messages, its files with their content,
    and its event log with its summary. No read, purge or prune finds them afterwards, and deleting
    it again does nothing.""",
    example="""
        await p.delete_conversation(c.id)
        await p.get_message(m.id), await p.get_file_content(f.id)  # None, None
    """,
)
async def delete(t: Trial) -> None:
    """A kind of child is left behind. Delete files by their conversation and not through its
    messages, and the event counter with the events. SQLite cascades only on a connection that has
    run `PRAGMA foreign_keys = ON`."""
    p, family = t.provider, await samples.family(t)
    gone = family.conversation
    former_message = await samples.message(p, gone)
    files = {
        "saved with only the conversation": await samples.file(p, conversation_id=gone),
        "saved with only a message": await samples.file(p, message_id=family.message),
        "whose message was deleted": await samples.file(p, message_id=former_message.id),
    }
    await p.delete_message(former_message.id)
    queries: list[dict[str, object]] = [{}, {"agent_id": "agent"}, {"user_id": "user"}]
    queries.append({"order_by": "updated_at"})
    if t.claims("pinned_first"):
        await p.update_conversation(gone, metadata={"pinned": True})
        queries.append({"pinned_first": True})
    before = await read_family(t, p, family)
    nothing = {
        "get_messages": page_of([], 100),
        "list_files": page_of([], 100),
        "events.list": EventPage(events=[], last_seq=0),
        "events.summary": {},
    }
    expected = {read: nothing.get(read) for read in before if not read.startswith("get_task")}
    for when in ("after delete_conversation", "after a second delete_conversation"):
        await p.delete_conversation(gone)
        check_readings(t, await read_family(t, p, family), expected, when)
        for query in queries:
            listed = await p.get_conversations(**query)
            t.same(listed, page_of([], 20), f"get_conversations({query or ''}) {when}")
        for kind, file in files.items():
            t.same(await p.get_file(file.id), None, f"get_file {when}, of a file {kind}")
            t.same(await p.get_file_content(file.id), None, f"the content {when}, of a file {kind}")
    if t.claims("file_index"):
        purged = await p.purge_expired_files(before=samples.SOME_TIME)
        t.same(purged, 0, "the files left for a purge after delete_conversation")
    if t.claims("events"):
        pruned = await p.events.prune(t.clock.advance(1))
        t.same(pruned, 0, "the events left for a prune after delete_conversation")


@rule(
    "conversations.delete-nothing-else",
    """Deleting a conversation changes nothing else: not other conversations with their messages,
    files and events, not files that have no conversation, not leases, and not tasks. A task that
    names it keeps its `conversation_id` and its result.""",
    example="""
        task = await p.create_task(agent_id="a", input="go", conversation_id=c.id)
        await p.delete_conversation(c.id)
        await p.get_task(task.id)  # equal to task
    """,
)
async def delete_nothing_else(t: Trial) -> None:
    """The delete matches too much, or tasks have a foreign key to conversations. A task's
    `conversation_id` is only a label."""
    p, family = t.provider, await samples.family(t)
    doomed = await samples.full_conversation(t)
    await samples.full_file(t, await samples.full_message(t, doomed.id))
    task = await samples.full_task(t, conversation_id=doomed.id)
    result = await samples.result(p, task.id)
    loose = await samples.file(p, user_id="user", agent_id="agent", content=b"loose")
    if t.claims("events"):
        await p.events.append(doomed.id, [samples.event(run_id="run")])
    if t.claims("leases"):
        lease = (await samples.lease(p, key=doomed.id)).lease
    before = await read_family(t, p, family)
    t.clock.advance(1)
    await p.delete_conversation(doomed.id)
    when = "after another conversation was deleted"
    check_readings(t, await read_family(t, p, family), before, when)
    await check_stored(t, before["get_conversation"], when)
    for record in (task, result):
        await check_stored(t, record, "after the conversation that the task names was deleted")
    await check_stored(t, loose, "of a file with no conversation, after delete_conversation")
    t.same(await p.get_file_content(loose.id), b"loose", "the content of that file")
    if t.claims("leases"):
        t.same(await p.get_leases([doomed.id]), [lease], "a lease keyed by the deleted id")


@rule(
    "conversations.delete-many",
    """Deleting a conversation deletes its children however many they are. The kit tries 120
    messages, 120 files and 1,100 events.""",
    example="await p.delete_conversation(long_conversation.id)  # nothing of it is left",
    effort=Effort.STANDARD,
)
async def delete_many(t: Trial) -> None:
    """The delete looks its children up with a paged read, and so removes only the first page."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    messages = await samples.in_bulk(120, lambda n: samples.message(p, id))
    files = await samples.in_bulk(120, lambda n: samples.file(p, conversation_id=id))
    if t.claims("events"):
        for _ in range(2):
            await p.events.append(id, [samples.event()] * 550)
    await p.delete_conversation(id)
    left = {
        "get_message": await samples.in_bulk(120, lambda n: p.get_message(messages[n].id)),
        "get_file": await samples.in_bulk(120, lambda n: p.get_file(files[n].id)),
        "get_file_content": await samples.in_bulk(120, lambda n: p.get_file_content(files[n].id)),
    }
    for read, found in left.items():
        t.same(120 - found.count(None), 0, f"how many of 120 {read} finds after the delete")
    if t.claims("events"):
        t.same(await p.events.prune(t.clock.advance(1)), 0, "how many of 1,100 events are left")


@rule(
    "conversations.version",
    """A conversation's `version` is 0 at creation and grows by one with each update, plain or
    conditional, even one that gives no field or the same values again.""",
    needs="atomic_update",
    example="""
        c = await p.create_conversation(agent_id="a")  # c.version is 0
        (await p.update_conversation(c.id)).version  # 1
    """,
    cases={"update_conversation": False, "update_conversation_if": True},
)
async def version(t: Trial, conditional: bool) -> None:
    """The version grows only for some fields, or only in the conditional update. Add 1 in every
    update statement, and return the new value."""
    p = t.provider
    bystander, expected = await samples.conversation(p), await samples.conversation(p)
    t.same(expected.version, 0, "the version of a new conversation")
    updates: list[dict[str, object]] = [{"title": "a"}, {"title": "a"}, {}]
    updates += [{"metadata": {"a": 1}}, {"state": {"b": 2}}]
    if t.claims("action_deadlines"):
        updates += [{"action_due_at": samples.SOME_TIME}, {"action_due_at": None}]
    for current, changes in enumerate(updates):
        if conditional:
            updated = await p.update_conversation_if(expected.id, current, **changes)
        else:
            updated = await p.update_conversation(expected.id, **changes)
        expected = replace(expected, **changes, version=current + 1)
        await check_written(t, updated, expected, f"update {current + 1}, of {list(changes)},")
    await check_stored(t, bystander, "after updates of another conversation")


@rule(
    "conversations.version-only-updates",
    """Only an update of the conversation changes its `version`. Creating, updating or deleting a
    message or a file does not, nor does an event, a task or a refused update.""",
    needs="atomic_update",
    example="""
        await p.create_message(conversation_id=c.id, role="user", content="hi")
        await p.update_conversation_if(c.id, c.version, title="Hi")  # still wins
    """,
)
async def version_only_updates(t: Trial) -> None:
    """A new message moves `updated_at` by calling the conversation's update, which adds to the
    version. Set that one column instead."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    await p.update_conversation(id, title="first")

    async def check(write: str) -> None:
        t.same((await p.get_conversation(id)).version, 1, f"the version after {write}")
        t.clock.advance(ms=1)

    message = await samples.message(p, id)
    await check("create_message")
    await p.update_message(message.id, content="edited")
    await check("update_message")
    file = await samples.file(p, message_id=message.id)
    await check("save_file")
    await p.delete_message(message.id)
    await check("delete_message")
    await p.delete_file(file.id)
    await check("delete_file")
    await samples.task(p, conversation_id=id)
    await check("create_task")
    if t.claims("events"):
        await p.events.append(id, [samples.event()])
        await check("events.append")
    await t.raises(ValidationError, p.update_conversation(id, state={"a": {1}}), "a set in state")
    await check("a refused update")
    won = await p.update_conversation_if(id, 1, title="second")
    t.same(won and won.version, 2, "the version that update_conversation_if then returns")


@rule(
    "conversations.stale-version",
    """`update_conversation_if` updates as `update_conversation` does if `version` is the
    conversation's present one. Given any other, lower or higher, it returns `None` and changes
    nothing, not even `updated_at`.""",
    needs="atomic_update",
    example="""
        await p.update_conversation_if(c.id, 0, title="mine")  # the conversation, at version 1
        await p.update_conversation_if(c.id, 0, title="late")  # None
    """,
)
async def stale_version(t: Trial) -> None:
    """Put `version = ?` in the update's own condition. Version 0 is a version, not "none given",
    and an update with no fields is still conditional."""
    p, expected = t.provider, await samples.conversation(t.provider)
    late: dict[str, object] = {"title": "late", "metadata": {"late": 1}, "state": {"late": 1}}
    if t.claims("action_deadlines"):
        late["action_due_at"] = samples.SOME_TIME
    for current, others in enumerate([(1, 2**32), (0, 2), (0, 1, 3, 2**53 - 1)]):
        now = t.clock.advance(1)
        for other in others:
            for changes in (late, {}):
                what = f"an update of {list(changes)} that names version {other}, at {current}"
                t.same(await p.update_conversation_if(expected.id, other, **changes), None, what)
                await check_stored(t, expected, f"after {what}")
        won = await p.update_conversation_if(expected.id, current, state={"step": current})
        expected = replace(expected, state={"step": current}, version=current + 1, updated_at=now)
        await check_written(t, won, expected, f"an update at the present version, {current},")
