"""An update replaces the fields that it is given, and leaves all else alone."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples, show
from conformance.harness.copying import copied
from conformance.harness.tables import awkward, fields
from conformance.harness.tables.invocations import Invocation, valid_calls_on
from conformance.harness.tables.readings import read_family
from conformance.harness.tables.writer import Values
from conformance.interface import UNSET

_LATER = samples.SOME_TIME + timedelta(days=1)


@dataclass(frozen=True)
class _Updater:
    """An update method, and a new value for each field that it takes."""

    method: str
    create: Callable[[Trial, bool], Awaitable[list[Any]]]
    """Three records, with a value in every field or in as few as possible."""
    changes: Values
    clears: Values
    needs: tuple[str, ...] = ()

    @property
    def getter(self) -> str:
        return "get_" + self.method.split("_")[1]


class _Subject:
    """A record between two bystanders, and what it must look like by now."""

    def __init__(self, t: Trial, updater: _Updater, records: list[Any]) -> None:
        self._t, self._method, self._getter = t, updater.method, updater.getter
        self._before, self._expected, self._after = copied(records)
        self.changes, self.clears = self._claimed(updater.changes), self._claimed(updater.clears)

    @classmethod
    async def of(cls, t: Trial, updater: _Updater, *, is_full: bool = True) -> _Subject:
        t.clock.advance(ms=7)  # Off the whole second, or `created_at` has no milliseconds to lose.
        return cls(t, updater, await updater.create(t, is_full))

    def _claimed(self, values: Values) -> Values:
        has_deadlines = self._t.claims("action_deadlines")
        return {k: v for k, v in values.items() if k != "action_due_at" or has_deadlines}

    async def update(self, given: Values, stored: Values | None = None, *, ms: int = 7) -> None:
        """Move the clock, update, and check that just `stored` changed: by default, `given`."""
        t, old = self._t, self._expected
        stamps: dict[str, Any] = {"updated_at": t.clock.advance(ms=ms)}
        positional = {"id": old.id}
        if "conversation" in self._method and t.claims("atomic_update"):
            stamps["version"] = old.version + 1
        if self._method.endswith("_if"):
            positional["version"] = old.version
        self._expected = replace(old, **(given if stored is None else stored), **stamps)
        what = f"{self._method} with {show(given, 200) if given else 'no field'}"
        returned = await Invocation(self._method, positional, copied(given)).on(t.provider)
        t.same(returned, self._expected, f"what {what} returned")
        get = self._getter
        t.same(await t.provider.call(get, old.id), self._expected, f"{get} after {what}")
        parent = [old.conversation_id] if get == "get_message" else []
        listed = {it.id: it for it in (await t.provider.call(f"{get}s", *parent)).data}
        t.same(listed.get(old.id), self._expected, f"{get}s after {what}")
        for other in (self._before, self._after):
            t.same(listed.get(other.id), other, f"another record in {get}s after {what}")


async def _three_full(create: Callable[..., Awaitable[Any]], table: fields.Fields) -> list[Any]:
    given = awkward.values_for(table)
    return [replace(await create(**copied(given)), **given) for _ in range(3)]


async def _conversations(t: Trial, is_full: bool) -> list[Any]:
    if not is_full:
        return [await samples.conversation(t.provider) for _ in range(3)]
    return await _three_full(partial(samples.full_conversation, t), fields.CONVERSATION)


async def _messages(t: Trial, is_full: bool) -> list[Any]:
    parent = (await samples.conversation(t.provider)).id
    if not is_full:
        return [await samples.message(t.provider, parent) for _ in range(3)]
    return await _three_full(partial(samples.full_message, t, parent), fields.MESSAGE)


async def _tasks(t: Trial, is_full: bool) -> list[Any]:
    if not is_full:
        return [await samples.task(t.provider) for _ in range(3)]
    return await _three_full(partial(samples.full_task, t), fields.TASK)


_CONVERSATION_CHANGES = {
    "title": f"new {awkward.MIXED}",
    "metadata": {"a": {"y": 2}},
    "state": {"a": {"z": 3}},
    "action_due_at": _LATER,
}
_CONVERSATION_CLEARS = {"title": "", "action_due_at": None}
_TASK_CHANGES = {
    "status": "running",
    "error": f"new {awkward.MIXED}",
    "conversation_id": "another label",
    "started_at": _LATER,
    "completed_at": _LATER + timedelta(days=1),
    "metadata": {"a": {"y": 2}},
    "comments": [samples.comment(id="new")],
}
_UPDATERS = {
    updater.method: updater
    for updater in (
        _Updater(
            "update_conversation", _conversations, _CONVERSATION_CHANGES, _CONVERSATION_CLEARS
        ),
        _Updater(
            "update_conversation_if",
            _conversations,
            _CONVERSATION_CHANGES,
            _CONVERSATION_CLEARS,
            needs=("atomic_update",),
        ),
        _Updater("update_message", _messages, {"metadata": {"a": {"y": 2}}, "content": [{}]}, {}),
        _Updater("update_task", _tasks, _TASK_CHANGES, {"error": "", "conversation_id": ""}),
    )
}


@rule(
    "updates.given-fields",
    """An update replaces each field that it is given, be it one or all of them, and leaves the
    other fields and all other records alone.""",
    example='(await p.update_conversation(id, title="new")).state  # as it was',
    cases=_UPDATERS,
)
async def given_fields(t: Trial, updater: _Updater) -> None:
    """Write only the columns that were given, and only in the row with this id."""
    for is_full in (False, True):
        subject = await _Subject.of(t, updater, is_full=is_full)
        for name, value in subject.changes.items():
            await subject.update({name: value})
    others = {"status": "cancelled", "comments": [samples.comment(), samples.comment(id="c2")]}
    by_type: dict[type, object] = {str: "all at once", dict: {"all": 1}, list: ["all"]}
    await subject.update(
        {
            name: others.get(name) or by_type.get(type(value), _LATER - timedelta(weeks=n + 1))
            for n, (name, value) in enumerate(subject.changes.items())
        }
    )


@rule(
    "updates.whole",
    """A field is replaced whole, never merged: `{"a": {"x": 1}}` updated with `{"a": {"y": 2}}` has
    no "x", and an empty dict or list empties it. A value that Python finds equal, as `True` is to
    `1`, replaces it too.""",
    example="(await p.update_conversation(id, metadata={})).metadata  # {}",
    cases=_UPDATERS,
)
async def whole(t: Trial, updater: _Updater) -> None:
    """Set the field instead of patching it, and test `is not None`: an empty dict is false."""
    subject = await _Subject.of(t, updater)
    for name, value in subject.changes.items():
        steps: list[Any] = []
        if name == "comments":
            steps = [[*value, samples.comment()], value, []]
        elif isinstance(value, dict):
            steps = [{"a": {"y": 1}}, {"a": {"y": True}}, {"a": None}, {}]
        elif isinstance(value, list):
            steps = [[{"x": 1}, "b"], [{"y": 2}], "text", [], ""]
        for step in steps:
            await subject.update({name: step})


@rule(
    "updates.none-leaves",
    """`None` leaves a field alone; for `action_due_at` that is `UNSET`. Every update sets
    `updated_at` to now, even one that gives no field or changes no value, and none changes
    `created_at`.""",
    example="(await p.update_conversation(id, title=None)).updated_at  # now; the title stays",
    cases=_UPDATERS,
)
async def none_leaves(t: Trial, updater: _Updater) -> None:
    """Do not return early from an empty update, and set `updated_at` to now itself: not to the
    later of two times, and not a millisecond on."""
    subject = await _Subject.of(t, updater)
    await subject.update({})
    await subject.update({k: UNSET if k == "action_due_at" else None for k in subject.changes}, {})
    for ms in (7, 7, 0, -3):
        await subject.update(subject.changes, ms=ms)


@rule(
    "updates.clearing",
    """`""` clears a `title`, and a task's `error` or `conversation_id`; `action_due_at=None` clears
    the deadline. A cleared field reads as `None`, and can be set again.""",
    example='(await p.update_conversation(id, title="")).title  # None',
    cases={method: updater for method, updater in _UPDATERS.items() if updater.clears},
)
async def clearing(t: Trial, updater: _Updater) -> None:
    """`COALESCE(new, old)` cannot clear. Decide what was given first, then turn `""` into NULL."""
    subject = await _Subject.of(t, updater)
    for name, blank in subject.clears.items():
        await subject.update({name: blank}, {name: None})
        await subject.update({name: subject.changes[name]})
    await subject.update(subject.clears, dict.fromkeys(subject.clears))


@rule(
    "updates.children-stay",
    """An update leaves what belongs to its record alone: a conversation's messages, files and
    events, a message's files, and a task's result.""",
    example="""await p.update_task(id, status="completed")
    await p.get_task_result(id)  # as it was""",
    cases=_UPDATERS,
)
async def children_stay(t: Trial, updater: _Updater) -> None:
    """`INSERT OR REPLACE` deletes the row first, and the delete cascades. Use UPDATE."""
    ids = await samples.family(t)
    before = await read_family(t, t.provider, ids)
    t.clock.advance(ms=1)
    [call] = (call for call in await valid_calls_on(t, ids) if call.method == updater.method)
    await call.on(t.provider)
    for method, seen in (await read_family(t, t.provider, ids)).items():
        if method not in (updater.getter, f"{updater.getter}s"):
            t.same(seen, before[method], f"{method} after {updater.method}")
