"""Several callers writing at once: nothing is lost, and each gets its own result."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from conformance.harness import Provider, Trial, rule, samples, show
from conformance.harness.copying import copied
from conformance.harness.racing.contests import changes_for, judge_writers, write_at
from conformance.harness.racing.races import CROWD, Contender, Race
from conformance.interface import NewEvent


async def _lone_message(p: Provider) -> Any:
    return await samples.message(p, (await samples.conversation(p)).id)


_CREATE: dict[str, Callable[[Provider], Awaitable[Any]]] = {
    "conversation": samples.conversation,
    "message": _lone_message,
    "task": samples.task,
}
_KINDS = {kind: kind for kind in _CREATE}


def _updated(record: Any, updates: int, changes: dict[str, Any]) -> Any:
    version = {"version": updates} if hasattr(record, "version") else {}
    return replace(record, **changes, **version)


@rule(
    "conversations.one-writer-wins",
    """Of twelve calls of `update_conversation_if` made at once with the current version, exactly
    one returns the conversation, with its own values and the next version. The others return
    `None` and change nothing.""",
    needs="atomic_update",
    example="""
        writes = [p.update_conversation_if(c.id, 0, title=str(n)) for n in range(12)]
        sum(result is not None for result in await gather(*writes))  # 1
    """,
)
async def one_writer_wins(t: Trial, race_type: type[Race] = Race) -> None:
    """The version is compared in one step and written in another. Make it part of the write's
    condition, as in UPDATE ... WHERE id = ? AND version = ?."""
    race = await race_type.among(t, CROWD)
    created = copied(await samples.conversation(t.provider))
    for version, providers in enumerate(race.rounds()):
        calls = [write_at(created.id, version, n).send(p) for n, p in enumerate(providers)]
        expected = judge_writers(t, created, version, await race.run(*calls))
        stored = await t.provider.get_conversation(created.id)
        t.same(stored, expected, "get_conversation after twelve writers at one version")


@rule(
    "concurrency.own-update",
    """Each of twelve updates of one conversation, message or task made at once returns the record
    as that update left it, not as a later one did, and one of them is what stays, unmixed. With
    `atomic_update` each adds exactly one to the version, and the highest is the one that stays.""",
    example="""
        a, b = await gather(p.update_task(id, error="a"), p.update_task(id, error="b"))
        a.error, b.error  # ("a", "b")
    """,
    cases=_KINDS,
)
async def own_update(t: Trial, kind: str, race_type: type[Race] = Race) -> None:
    """The update writes and then reads the record in a second step, or works out the next version
    from an earlier read. Have the write itself return the row (RETURNING, find_one_and_update)
    and add to the version in place."""
    race = await race_type.among(t, CROWD)
    created = copied(await _CREATE[kind](t.provider))
    has_version = kind == "conversation" and t.claims("atomic_update")
    for providers in race.rounds():
        first = (race.number - 1) * CROWD + 1
        results = await race.run(
            *(
                p.call(f"update_{kind}", created.id, **changes_for(t, kind, n))
                for n, p in enumerate(providers, first)
            )
        )
        expected = [
            _updated(created, result.version if has_version else 0, changes_for(t, kind, n))
            for n, result in enumerate(results, first)
        ]
        for result, own in zip(results, expected, strict=True):
            t.same(result, own, f"what one of twelve calls of update_{kind} at once returned")
        if has_version:
            expected.sort(key=lambda each: each.version)
            versions = [each.version for each in expected]
            t.same(versions, list(range(first, first + CROWD)), "the versions of twelve updates")
            expected = expected[-1:]
        _one_stays(t, await t.provider.call(f"get_{kind}", created.id), expected, f"get_{kind}")


def _one_stays(t: Trial, stored: object, candidates: list[Any], read: str) -> None:
    if len(candidates) == 1:
        t.same(stored, candidates[0], f"{read} after twelve writes at once")
    elif not any(t.equal(stored, each) for each in candidates):
        t.fail(
            f"{read} after twelve writes at once gives what none of them wrote",
            expected=f"every field from one writer, such as {show(candidates[-1])}",
            actual=show(stored),
        )


@rule(
    "concurrency.own-conditional-update",
    """An `update_conversation_if` that wins just before a plain update returns the conversation as
    it left it. No field shows the later update's value, whether or not it gave that field too.""",
    needs="atomic_update",
    example="""
        first, _ = await gather(
            p.update_conversation_if(id, 0, title="a"), p.update_conversation(id, state=s)
        )
        first is None or first.state == {}  # True
    """,
    cases={"same-fields": True, "other-fields": False},
)
async def own_conditional_update(t: Trial, gives_every_field: bool) -> None:
    """Some of the result comes from a read after the write. Take all of it from the write itself
    (RETURNING, find_one_and_update)."""
    race = await Race.among(t, 2)
    stored = copied(await samples.conversation(t.provider))
    for p, q in race.rounds():
        own = changes_for(t, "conversation", 2 * race.number) if gives_every_field else {}
        later = changes_for(t, "conversation", 2 * race.number + 1)
        won, _ = await race.run(
            p.update_conversation_if(stored.id, stored.version, **copied(own)),
            q.update_conversation(stored.id, **copied(later)),
        )
        if won is not None:
            stored = _updated(stored, stored.version + 1, own)
            t.same(won, stored, "what update_conversation_if returned, just before another update")
        stored = _updated(stored, stored.version + 1, later)


@rule(
    "concurrency.different-fields",
    """When each field of one conversation, message or task is updated by a different caller at
    once, every one of the updates takes effect.""",
    example="""
        await gather(p.update_conversation(id, title="t"), p.update_conversation(id, state=s))
        await p.get_conversation(id)  # has both
    """,
    cases=_KINDS,
)
async def different_fields(t: Trial, kind: str, race_type: type[Race] = Race) -> None:
    """The update reads the record, changes it and writes all of it back. Write only the fields
    that were given."""
    fields = list(changes_for(t, kind, 0))
    race = await race_type.among(t, len(fields))
    created = copied(await _CREATE[kind](t.provider))
    for providers in race.rounds():
        changes = changes_for(t, kind, race.number)
        fields = fields[1:] + fields[:1] if len(fields) > 3 else fields
        results = await race.run(
            *(
                p.call(f"update_{kind}", created.id, **{field: copied(changes[field])})
                for p, field in zip(providers, fields, strict=True)
            )
        )
        what = f"{len(fields)} calls of update_{kind} at once, each of one field"
        for field, result in zip(fields, results, strict=True):
            t.same(getattr(result, field), changes[field], f"{field} as returned by one of {what}")
        expected = _updated(created, race.number * len(fields), changes)
        t.same(await t.provider.call(f"get_{kind}", created.id), expected, f"the end of {what}")


@dataclass(frozen=True)
class _Child:
    parent: str
    write: Callable[[Provider, str], Contender]
    count: Callable[[Provider, str, Any], Awaitable[int]]
    needs: str | None = None


async def _messages(p: Provider, parent: str, written: Any) -> int:
    return len((await p.get_messages(parent)).data)


async def _events(p: Provider, parent: str, written: Any) -> int:
    return len((await p.events.list(parent)).events)


async def _files(p: Provider, parent: str, written: Any) -> int:
    return int(await p.get_file(written.id) is not None)


async def _results(p: Provider, parent: str, written: Any) -> int:
    return int(await p.get_task_result(parent) is not None)


@rule(
    "concurrency.child-beside-update",
    """A message, file, event or result that is written while its parent is being updated is
    stored, and so is the update.""",
    example="""
        await gather(p.update_conversation(id, title="t"),
                     p.create_message(conversation_id=id, role="user", content="hi"))
        (await p.get_conversation(id)).title, (await p.get_messages(id)).total  # ("t", 1)
    """,
    cases={
        "create_message": _Child("conversation", samples.message, _messages),
        "save_file": _Child("message", lambda p, id: samples.file(p, message_id=id), _files),
        "append": _Child(
            "conversation",
            lambda p, id: p.events.append(id, [NewEvent(type="note")]),
            _events,
            needs="events",
        ),
        "create_task_result": _Child("task", samples.result, _results),
    },
)
async def child_beside_update(t: Trial, child: _Child) -> None:
    """Writing the child also writes back the whole parent, as when a message sets `updated_at`,
    or the update writes back children that it read earlier. Write only what changes."""
    kind = child.parent
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        created = copied(await _CREATE[kind](p))
        now = t.clock.advance(ms=1)
        update = p.call(f"update_{kind}", created.id, **changes_for(t, kind, 1))
        _, written = await race.run(update, child.write(q, created.id))
        what = f"after update_{kind} raced a write of its child"
        expected = _updated(created, 1, changes_for(t, kind, 1) | {"updated_at": now})
        t.same(await p.call(f"get_{kind}", created.id), expected, f"get_{kind} {what}")
        t.same(await child.count(p, created.id, written), 1, f"the number of children {what}")


@rule(
    "tasks.one-result-at-once",
    """When twelve results are created for one task at once, whether or not it has one already,
    each call returns its own values under one and the same `id`, and one of them is what stays,
    unmixed.""",
    example="""
        creates = [p.create_task_result(task_id=id, content=str(n)) for n in range(12)]
        len({result.id for result in await gather(*creates)})  # 1
    """,
    cases={"first": False, "replacing": True},
)
async def one_result_at_once(t: Trial, replacing: bool, race_type: type[Race] = Race) -> None:
    """The provider looks for a result and then inserts one, or deletes and inserts. Use one upsert
    on a unique `task_id` that leaves `id` alone and returns the row."""

    def values(n: int) -> dict[str, Any]:
        return {"content": f"result {n}", "metadata": {"n": n}, "usage": {"n": n}, "files": [n]}

    race = await race_type.among(t, CROWD)
    for providers in race.rounds():
        task = await samples.task(t.provider)
        earlier = [await samples.result(t.provider, task.id)] if replacing else []
        results = await race.run(
            *(samples.result(p, task.id, **values(n)) for n, p in enumerate(providers))
        )
        first = (earlier or results)[0]
        expected = [replace(first, **values(n)) for n in range(CROWD)]
        for result, own in zip(results, expected, strict=True):
            t.same(result, own, "what one of twelve calls of create_task_result at once returned")
        _one_stays(t, await t.provider.get_task_result(task.id), expected, "get_task_result")
