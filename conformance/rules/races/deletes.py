"""Deletes that race writes: no orphan, no revival and no other error."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from conformance.harness import Provider, Trial, rule, samples, show
from conformance.harness.racing.contests import changes_for
from conformance.harness.racing.races import Race, unless_not_found
from conformance.interface import FileRecord, Message


@dataclass
class _Ids:
    """The records of one round. Those that its race does not need are not made."""

    conversation: str = ""
    message: str = ""
    file: str = ""
    task: str = ""


type _Rival = Callable[[Trial, Provider, _Ids], Awaitable[Any]]


@dataclass(frozen=True)
class _Duel:
    deleted: str
    rival: _Rival
    given: tuple[str, ...] = ()
    needs: str | None = None


def _append(t: Trial, p: Provider, ids: _Ids) -> Any:
    return p.events.append(ids.conversation, [samples.event(), samples.event()])


def _save_to_message(t: Trial, p: Provider, ids: _Ids) -> Any:
    return samples.file(p, message_id=ids.message, content=f"new {ids}".encode())


def _save_to_conversation(t: Trial, p: Provider, ids: _Ids) -> Any:
    return samples.file(p, conversation_id=ids.conversation, content=f"new {ids}".encode())


def _updater(kind: str, *version: int) -> _Rival:
    method = f"update_{kind}_if" if version else f"update_{kind}"
    return lambda t, p, ids: p.call(method, getattr(ids, kind), *version, **changes_for(t, kind, 1))


def _create_result(t: Trial, p: Provider, ids: _Ids) -> Any:
    return samples.result(p, ids.task)


_SAVES = {
    "conversation-save_file": _Duel("conversation", _save_to_conversation),
    "conversation-save_file-to-message": _Duel("conversation", _save_to_message, ("message",)),
    "message-save_file": _Duel("message", _save_to_message),
}
_CHILD_WRITES = {
    "conversation-create_message": _Duel(
        "conversation", lambda t, p, ids: samples.message(p, ids.conversation)
    ),
    "conversation-update_message": _Duel("conversation", _updater("message"), ("message",)),
    **_SAVES,
    "conversation-first-append": _Duel("conversation", _append, needs="events"),
    "conversation-append": _Duel("conversation", _append, ("events",), needs="events"),
    "task-first-result": _Duel("task", _create_result),
    "task-next-result": _Duel("task", _create_result, ("result",)),
}
_UPDATES = {
    "update_conversation": _Duel("conversation", _updater("conversation")),
    "update_conversation_if": _Duel(
        "conversation", _updater("conversation", 0), needs="atomic_update"
    ),
    "update_message": _Duel("message", _updater("message")),
    "update_task": _Duel("task", _updater("task")),
}
_DELETES = {
    "conversation": _Duel(
        "conversation",
        lambda t, p, ids: p.delete_conversation(ids.conversation),
        ("message", "file"),
    ),
    "conversation-message": _Duel(
        "conversation", lambda t, p, ids: p.delete_message(ids.message), ("message", "file")
    ),
    "message": _Duel("message", lambda t, p, ids: p.delete_message(ids.message)),
    "file": _Duel("file", lambda t, p, ids: p.delete_file(ids.file)),
    "file-message": _Duel("file", lambda t, p, ids: p.delete_message(ids.message), ("message",)),
    "task": _Duel("task", lambda t, p, ids: p.delete_task(ids.task), ("result",)),
}


@rule(
    "concurrency.delete-beside-child-write",
    """When a delete races a write to a child (a message, a file, an event or a result), the write
    either raises `NotFoundError` or is swept up with the rest. Once both have returned, nothing
    is left that names the deleted record, the record has not come back, and neither call has
    raised any other error.""",
    example="""
        await gather(p.delete_task(id), p.create_task_result(task_id=id, content="late"),
                     return_exceptions=True)  # NotFoundError at most
        await p.get_task_result(id)  # None
    """,
    cases=_CHILD_WRITES,
)
async def delete_beside_child_write(t: Trial, duel: _Duel, race_type: type[Race] = Race) -> None:
    """The write checks its parent and inserts in a later step, or a foreign key's error is let
    through. Lock the parent or use a cascading key, and raise NotFoundError for it. Without
    transactions, delete the parent first, and have the write check again after its insert."""
    await _race(t, duel, race_type)


@rule(
    "concurrency.delete-beside-update",
    """When a delete races an update of the same record, the update either returns its own result
    or raises `NotFoundError`, and the record is gone once both have returned.""",
    example="""
        await gather(p.delete_task(id), p.update_task(id, error="late"), return_exceptions=True)
        await p.get_task(id)  # None
    """,
    cases=_UPDATES,
)
async def delete_beside_update(t: Trial, duel: _Duel) -> None:
    """The update reads the record and then saves it with an upsert, which brings it back; or it
    writes and then reads a record that has gone. Update in place, in one step."""
    await _race(t, duel)


@rule(
    "concurrency.deletes-at-once",
    """Two deletes at once, of one record or of a record and its parent, both return, and neither
    brings back what the other removed.""",
    example="""await gather(p.delete_file(id), p.delete_file(id))  # no error""",
    cases=_DELETES,
)
async def deletes_at_once(t: Trial, duel: _Duel) -> None:
    """The delete expects what it has just read to be there still, or clears a file's `message_id`
    by saving the whole file again. Delete and update by condition, in place."""
    await _race(t, duel)


@rule(
    "concurrency.delete-leaves-no-content",
    """When a delete races the save of a file, no content is left without its record.""",
    example="""
        await gather(p.delete_conversation(id), p.save_file(conversation_id=id, **fields),
                     return_exceptions=True)  # the store now holds no content
    """,
    cases=_SAVES,
)
async def delete_leaves_no_content(t: Trial, duel: _Duel) -> None:
    """The content is stored, and then its record is refused or swept up by a cascade that knows
    nothing of content. Remove the content on each path that removes or refuses the record."""
    await t.count_contents()
    race = await Race.among(t, 2)
    kept = 0
    for providers in race.rounds():
        _, saved = await _one_round(t, race, providers, duel)
        kept += bool(saved and await t.provider.get_file(saved.id))
        what = f"the contents held for {kept} files, after delete_{duel.deleted} raced save_file"
        t.same(await t.count_contents(), kept, what)


async def _race(t: Trial, duel: _Duel, race_type: type[Race] = Race) -> None:
    race = await race_type.among(t, 2)
    for providers in race.rounds():
        ids, written = await _one_round(t, race, providers, duel)
        if isinstance(written, Message):
            ids.message = written.id
        if isinstance(written, FileRecord):
            ids.file = written.id
        for read, found in (await _remains(t, duel.deleted, ids)).items():
            if found:
                t.fail(
                    f"{read} finds something after delete_{duel.deleted} raced another write",
                    expected="nothing, now that both have returned",
                    actual=show(found),
                )


async def _one_round(
    t: Trial, race: Race, providers: list[Provider], duel: _Duel
) -> tuple[_Ids, Any]:
    p, q = providers
    ids = await _arrange(t, {duel.deleted, *duel.given})

    async def rival() -> Any:
        call = duel.rival(t, q, ids)
        return await (call if duel in _DELETES.values() else unless_not_found(call))

    delete = p.call(f"delete_{duel.deleted}", getattr(ids, duel.deleted))
    return ids, (await race.run(delete, rival()))[1]


async def _arrange(t: Trial, kinds: set[str]) -> _Ids:
    p, ids = t.provider, _Ids()
    if "task" in kinds:
        ids.task = (await samples.task(p)).id
    else:
        ids.conversation = (await samples.conversation(p)).id
    if "message" in kinds:
        ids.message = (await samples.message(p, ids.conversation)).id
    if "file" in kinds:
        parents = {"conversation_id": ids.conversation, "message_id": ids.message or None}
        ids.file = (await samples.file(p, **parents)).id
    if "events" in kinds:
        await _append(t, p, ids)
    if "result" in kinds:
        await _create_result(t, p, ids)
    return ids


async def _remains(t: Trial, deleted: str, ids: _Ids) -> dict[str, object]:
    """What each read still finds of the deleted record and its children."""
    p = t.provider
    found = {f"get_{deleted}": await p.call(f"get_{deleted}", getattr(ids, deleted))}
    if deleted == "task":
        return found | {"get_task_result": await p.get_task_result(ids.task)}
    file = await p.get_file(ids.file) if ids.file else None
    files = (await p.list_files(ids.conversation)).data if t.claims("file_index") else []
    if deleted == "message":
        return found | {
            "get_messages": (await p.get_messages(ids.conversation)).data,
            "get_file, with its message_id still set,": file and file.message_id and file,
            "list_files, with its message_id still set,": [f for f in files if f.message_id],
        }
    found |= {"get_file": file, "list_files": files}
    if ids.file:
        found["get_file_content"] = await p.get_file_content(ids.file)
    if deleted == "conversation":
        found["get_messages"] = (await p.get_messages(ids.conversation)).data
        if ids.message:
            found["get_message"] = await p.get_message(ids.message)
        if t.claims("events"):
            found["events.list"] = (await p.events.list(ids.conversation)).events
            found["events.summary"] = await p.events.summary([ids.conversation])
    return found
