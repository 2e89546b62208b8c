"""What a write returns, what an update leaves alone, and how absent values read."""

from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import Trial, awkward, rule, samples, show
from conformance.harness.fields import Field, Json, Text, Time
from conformance.harness.invocations import Invocation
from conformance.harness.writer import Values, Writer
from conformance.harness.writers import WRITERS, writers_of
from conformance.interface import UNSET, ValidationError

_LATER = samples.SOME_TIME + timedelta(days=1)
_AWKWARD_JSON = {"$a.b": [awkward.MIXED, 2**53 + 1, None], "a": {"x": 1}}


@dataclass(frozen=True)
class _Updater:
    """An update method, with a record for it in which every field has a value."""

    method: str
    create: Callable[[Trial], Awaitable[Any]]
    changes: Values
    clears: Values
    needs: tuple[str, ...] = ()


class _Subject:
    """A full record between two bystanders, and what it must look like by now."""

    def __init__(self, t: Trial, updater: _Updater, records: list[Any]) -> None:
        self._t, self._method = t, updater.method
        self._before, self._expected, self._after = deepcopy(records)
        self.changes, self.clears = self._claimed(updater.changes), self._claimed(updater.clears)

    @classmethod
    async def of(cls, t: Trial, updater: _Updater) -> "_Subject":
        return cls(t, updater, await updater.create(t))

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
        returned = await Invocation(self._method, positional, deepcopy(given)).on(t.provider)
        t.same(returned, self._expected, f"what {what} returned")
        get = "get_" + self._method.split("_")[1]
        t.same(await t.provider.call(get, old.id), self._expected, f"{get} after {what}")
        parent = [old.conversation_id] if get == "get_message" else []
        listed = {it.id: it for it in (await t.provider.call(f"{get}s", *parent)).data}
        t.same(listed.get(old.id), self._expected, f"{get}s after {what}")
        for other in (self._before, self._after):
            t.same(listed.get(other.id), other, f"another record in {get}s after {what}")


async def _conversations(t: Trial) -> list[Any]:
    given = {"title": awkward.MIXED, "metadata": _AWKWARD_JSON, "state": _AWKWARD_JSON}
    return [await samples.full_conversation(t, **deepcopy(given)) for _ in range(3)]


async def _messages(t: Trial) -> list[Any]:
    parent = (await samples.conversation(t.provider)).id
    given = {"content": awkward.MIXED, "name": awkward.MIXED, "metadata": _AWKWARD_JSON}
    return [await samples.full_message(t, parent, **deepcopy(given)) for _ in range(3)]


async def _tasks(t: Trial) -> list[Any]:
    given = {"input": awkward.MIXED, "metadata": _AWKWARD_JSON, "files": [_AWKWARD_JSON]}
    return [await samples.full_task(t, **deepcopy(given)) for _ in range(3)]


_CONVERSATION_CHANGES = {
    "title": f"new {awkward.MIXED}",
    "metadata": {"a": {"y": 2}},
    "state": {"a": {"z": 3}},
    "action_due_at": _LATER,
}
_CONVERSATION_CLEARS = {"title": "", "action_due_at": None}
_TASK_CHANGES = {
    "error": f"new {awkward.MIXED}",
    "status": "running",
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
    subject = await _Subject.of(t, updater)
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


def _good_values(t: Trial, way: type[Writer], mark: str) -> dict[str, Any]:
    """A value for every field, each unlike the others."""

    def good(n: int, field: Field) -> object:
        if isinstance(field, Json):
            return field.around({f"{mark} {field.name}": n})
        return _LATER + timedelta(days=n) if isinstance(field, Time) else f"{mark} {field.name}"

    return {f.name: good(n, f) for n, f in enumerate(way.fields) if t.claims(*f.needs)}


@rule(
    "updates.returns-what-is-read",
    """A write returns its record with each field as given, and exactly what every get and list
    gives straight afterwards.""",
    example="""c = await p.create_conversation(agent_id="a", title="t")
    c == await p.get_conversation(c.id)  # True""",
    cases=WRITERS,
)
async def returns_what_is_read(t: Trial, way: type[Writer]) -> None:
    """A column is missing or swapped in one query, or the write returns its arguments instead of
    what it stored."""
    writer = await way.open(t)
    await writer.holds({})
    values = _good_values(t, way, "new")
    await writer.holds(values)
    for name, value in _good_values(t, way, "lone").items():
        await writer.holds({name: value})


def _empty_values(field: Field) -> list[tuple[object, object]]:
    """Each empty value that the field takes, with how it reads back."""
    if isinstance(field, Text):
        return [] if field.empty == "refused" else [("", "" if field.empty == "kept" else None)]
    if not isinstance(field, Json):
        return []
    if field.container is dict:
        return [({}, {})]
    read: object = None if field.name == "files" else []
    return [([], read), ((), read)]


@rule(
    "updates.absent-values",
    """An optional text given as `""` reads as `None`, and so does `files=[]`. `tool_calls=[]` and
    `usage={}` stay as they are, and so do an empty `content` and `input`. A value that is not
    given, or given as `None`, reads as `None` (`metadata`, `state` and `data` as `{}`). An empty
    `agent_id` of a file reads as `None` or raises `ValidationError`.""",
    example='(await p.create_conversation(agent_id="a", title="")).title  # None',
    cases=writers_of(_empty_values),
)
async def absent_values(t: Trial, way: type[Writer]) -> None:
    """`value or None` is right for optional texts and `files`, and wrong for every other field."""
    writer = await way.open(t)
    good = _good_values(t, way, "some")
    for field in way.fields:
        for empty, read in _empty_values(field):
            if way.keeps_fields:
                await writer.write({field.name: good[field.name]})
            is_either = field.name == "agent_id"
            check = writer.holds_or_refuses if is_either else writer.holds
            await check({field.name: empty}, {field.name: read})
    if not way.keeps_fields:
        await writer.write(good)
        given = {name for name, _ in writer.invocation({}).parameters() if "." not in name}
        optional = [name for name in good if name not in given | way.always_given]
        absent: Values = {n: {} if n in ("metadata", "state", "data") else None for n in optional}
        await writer.holds({}, absent)
        if not way.always_given:
            await writer.holds(dict.fromkeys(optional), absent)


@rule(
    "updates.refused-changes-nothing",
    """A refused write changes nothing: not its other fields, not the rest of its batch, not a
    parent's `updated_at`. The provider keeps working.""",
    example="""await p.update_conversation(id, title="new", state={"a": {1}})  # ValidationError
    (await p.get_conversation(id)).title  # as it was""",
    cases=WRITERS,
)
async def refused_changes_nothing(t: Trial, way: type[Writer]) -> None:
    """Check and convert every argument before the first write, and roll back on any error."""
    writer = await way.open(t)
    await writer.write(_good_values(t, way, "old"))
    good = _good_values(t, way, "new")
    bad: list[tuple[str, object]] = [(f.name, f.around({"a": {1}})) for f in way.fields_of(Json)]
    bad += [(name, 7) for name in good if name not in ("id", "task_id")]
    await writer.refuses((good | {name: value} for name, value in bad), ValidationError)
    await writer.holds(good)
