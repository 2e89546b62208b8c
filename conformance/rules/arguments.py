"""Bad arguments. Each rule spoils one argument at a time, in every method that takes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Any

from conformance.harness import Effort, Trial, rule, samples, show
from conformance.harness.tables.invocations import (
    EVERY_CALL,
    NOBODY,
    Area,
    Invocation,
    valid_calls,
    valid_calls_on,
)
from conformance.interface import NotFoundError, ValidationError

type Spoiler = Callable[[str, str, Any], Sequence[object]]
"""Given a method, a parameter and a good value for it, the bad values to try in its place."""

_CHOICES = ("order", "order_by", "status")
_NEVER_EMPTY = {
    "create_conversation": ("agent_id",),
    "create_message": ("role",),
    "save_file": ("name", "mime_type"),
    "create_task": ("agent_id",),
    "update_task": ("comments.role",),
}
_NEVER_NONE = ("id", "task_id", "key", "owner", "input", "events.type", "comments.content")
_NEED_A_CONVERSATION = ("create_message", "get_messages", "list_files", "events.")


class _NoOffset(tzinfo):
    """A `tzinfo` that leaves its datetime naive."""

    def utcoffset(self, moment: datetime | None) -> None:
        return None

    dst = tzname = utcoffset


def _not_a_str(method: str, name: str, good: Any) -> Sequence[object]:
    if not isinstance(good, str) or name in (
        *_CHOICES,
        "content",
        "comments.id",
        "comments.task_id",
    ):
        return ()
    is_required = name in (*_NEVER_NONE, *_NEVER_EMPTY.get(method, ())) or (
        name == "conversation_id" and method.startswith(_NEED_A_CONVERSATION)
    )
    return [{"$ne": None}, 7, 0, False, b"bytes", [good], *([None] if is_required else [])]


def _empty(method: str, name: str, good: Any) -> Sequence[object]:
    return [""] if name in _NEVER_EMPTY.get(method, ()) else ()


def _unknown_choice(method: str, name: str, good: Any) -> Sequence[object]:
    if name not in _CHOICES:
        return ()
    others = {"order": ["ascending"], "order_by": ["id", "createdAt"], "status": ["canceled"]}
    return [*others[name], "", good.upper(), f"{good} ", good[:-1], 1, 0, [good], {"$ne": None}]


def _not_a_count(method: str, name: str, good: Any) -> Sequence[object]:
    if name not in ("limit", "offset", "version"):
        return ()
    negative = [] if method == "events.list" else [-1]
    missing = [None] if name == "version" else []
    return [*negative, *missing, 1.5, "1", "", True, False, float("inf"), {"$gte": 0}]


def _wrong_container(method: str, name: str, good: Any) -> Sequence[object]:
    if isinstance(good, dict):
        return [[], [("a", 1)], '{"a": 1}', "", 7, 0, False]
    return [{}, {"a": 1}, "[]", "", b"ab", {1}, 7, 0] if name in ("files", "tool_calls") else ()


def _wrong_content(method: str, name: str, good: Any) -> Sequence[object]:
    if name != "content":
        return ()
    others: dict[str, list[object]] = {
        "create_message": [b"bytes", None],
        "update_message": [b"bytes"],
        "save_file": ["text", "", [1, 2], None],
        "create_task_result": [b"bytes", ["part"], None],
    }
    return [*others[method], 7, 0, False, {"type": "text"}, {}]


def _not_a_list_of_str(method: str, name: str, good: Any) -> Sequence[object]:
    if name not in ("conversation_ids", "keys", "types"):
        return ()
    return [good[0], "", *([*good, item] for item in (7, None, b"bytes", {"$ne": None}))]


def _not_a_timedelta(method: str, name: str, good: Any) -> Sequence[object]:
    return [60, 1.5, 0, "60", True, samples.SOME_TIME] if isinstance(good, timedelta) else ()


def _not_a_time(method: str, name: str, good: Any) -> Sequence[object]:
    if not isinstance(good, datetime):
        return ()
    naive = [good.replace(tzinfo=None), good.replace(tzinfo=_NoOffset())]
    missing = [None] if name in ("before", "comments.created_at") else []
    return [*naive, *missing, date(2031, 2, 3), good.isoformat(), "", good.timestamp(), 0]


def _not_json(method: str, name: str, good: Any) -> Sequence[object]:
    if isinstance(good, dict):
        return [{"a": {1}}]
    is_parts = name == "content" and method.endswith("_message")
    return [[{1}]] if is_parts or name in ("files", "tool_calls") else ()


def _any_fault(method: str, name: str, good: Any) -> Sequence[object]:
    spoilers = (_not_a_str, _empty, _unknown_choice, _not_a_count, _wrong_container)
    others = (_wrong_content, _not_a_list_of_str, _not_a_timedelta, _not_a_time, _not_json)
    too_long = ["x" * 65] if name in ("events.type", "events.run_id") else []
    return [bad for spoil in (*spoilers, *others) for bad in spoil(method, name, good)] + [
        *too_long
    ]


@dataclass(frozen=True)
class _Faults:
    """One kind of bad argument, in one area's calls."""

    spoil: Spoiler
    area: Area

    @property
    def needs(self) -> tuple[str, ...]:
        return self.area.needs

    def in_calls(self, calls: Sequence[Invocation]) -> Iterator[tuple[Invocation, str]]:
        for call in calls:
            for name, good in call.parameters():
                if Area.of(call.method, name) == self.area:
                    for bad in self.spoil(call.method, name, good):
                        yield call.but(name, bad), f"{call.method} with {name}={show(bad)}"


def _cases(spoil: Spoiler) -> dict[str, _Faults]:
    areas = [
        Area.of(call.method, name)
        for call in EVERY_CALL
        for name, good in call.parameters()
        if spoil(call.method, name, good)
    ]
    return {area.name: _Faults(spoil, area) for area in areas}


async def _check_refused(t: Trial, faults: _Faults) -> None:
    ids = await samples.family(t)
    calls = await valid_calls_on(t, ids)
    async with samples.changing_nothing(t, ids, "calls that raised ValidationError"):
        for call, what in faults.in_calls(calls):
            await t.raises(ValidationError, call.on(t.provider), what)


@rule(
    "arguments.not-a-str",
    """An id, a cursor, a filter or a text field that is not a `str` raises `ValidationError`. So
    does `None` where one is required.""",
    example='await p.get_conversations(user_id={"$ne": None})  # ValidationError',
    cases=_cases(_not_a_str),
)
async def not_a_str(t: Trial, faults: _Faults) -> None:
    """Check `isinstance(value, str)` before the driver sees the value, and before `if value:`."""
    await _check_refused(t, faults)


@rule(
    "arguments.empty",
    """An empty `agent_id` of a conversation or a task, `role` of a message or a comment, or `name`
    or `mime_type` of a file raises `ValidationError`.""",
    example='await p.create_conversation(agent_id="")  # ValidationError',
    cases=_cases(_empty),
)
async def empty(t: Trial, faults: _Faults) -> None:
    """NOT NULL lets an empty string through. Check for it."""
    await _check_refused(t, faults)


@rule(
    "arguments.unknown-choice",
    """`order` is exactly "asc" or "desc", `order_by` is "created_at" or "updated_at", and `status`
    is one of a task's six. Anything else, `""` included, raises `ValidationError`.""",
    example='await p.get_tasks(order="ASC")  # ValidationError',
    cases=_cases(_unknown_choice),
)
async def unknown_choice(t: Trial, faults: _Faults) -> None:
    """Compare with the allowed strings. Do not fall back on a default, or fold the case."""
    await _check_refused(t, faults)


@rule(
    "arguments.not-a-count",
    """A `limit`, `offset` or `version` that is negative or not an integer raises `ValidationError`.
    A bool is not an integer. (Only `events.list` accepts a negative `limit`.)""",
    example="await p.get_conversations(limit=True)  # ValidationError",
    cases=_cases(_not_a_count),
)
async def not_a_count(t: Trial, faults: _Faults) -> None:
    """`isinstance(True, int)` is true, and a database may read a limit of -1 as "all"."""
    await _check_refused(t, faults)


@rule(
    "arguments.wrong-container",
    """A `metadata`, `state`, `data` or `usage` that is not a dict raises `ValidationError`, and so
    do `files` or `tool_calls` that are not a list or a tuple.""",
    example='await p.create_conversation(agent_id="a", metadata=[])  # ValidationError',
    cases=_cases(_wrong_container),
)
async def wrong_container(t: Trial, faults: _Faults) -> None:
    """`metadata or {}` lets `[]` and `""` through. Test for `None`, then check the type."""
    await _check_refused(t, faults)


@rule(
    "arguments.wrong-content",
    """A message's `content` is a `str` or a list of parts, a result's is a `str`, and a file's is
    `bytes`, `bytearray` or `memoryview`. Any other type raises `ValidationError`, except that a
    tuple of parts may be taken for a list.""",
    example='await p.save_file(name="a", mime_type="a/b", content="text")  # ValidationError',
    cases=_cases(_wrong_content),
)
async def wrong_content(t: Trial, faults: _Faults) -> None:
    """Check the type before converting: `bytes(7)` and `str(7)` both succeed."""
    await _check_refused(t, faults)


@rule(
    "arguments.bare-str",
    """Where a list of ids, keys or event `types` is due, a bare `str` raises `ValidationError`, and
    so does an item that is not a `str`.""",
    example='await p.get_leases("key")  # ValidationError, not the leases "k", "e" and "y"',
    cases=_cases(_not_a_list_of_str),
)
async def bare_str(t: Trial, faults: _Faults) -> None:
    """A `str` is a sequence of its characters. Refuse it before iterating, then check each item."""
    await _check_refused(t, faults)


@rule(
    "arguments.ttl-type",
    "A `ttl` that is not a `timedelta` raises `ValidationError`.",
    example='await p.acquire_lease(key="k", owner="o", ttl=60)  # ValidationError',
    cases=_cases(_not_a_timedelta),
)
async def ttl_type(t: Trial, faults: _Faults) -> None:
    """A bare number could be seconds or milliseconds. Check the type in acquire and in renew."""
    await _check_refused(t, faults)


@rule(
    "arguments.not-a-time",
    "A time or a cut-off that is not a `datetime` with a zone raises `ValidationError`.",
    example="await p.update_task(id, started_at=datetime(2030, 1, 1))  # ValidationError",
    cases=_cases(_not_a_time),
)
async def not_a_time(t: Trial, faults: _Faults) -> None:
    """`astimezone` takes a naive time for local. Refuse one whose `utcoffset()` is `None`."""
    await _check_refused(t, faults)


@rule(
    "arguments.before-lookup",
    """A bad argument comes before an unknown record: it raises `ValidationError` even when the id
    names nothing, no filter can match, the limit is 0 or the lease is not the caller's.""",
    example='await p.update_conversation("unknown", title=7)  # ValidationError',
    cases=_cases(_any_fault),
    effort=Effort.STANDARD,
)
async def before_lookup(t: Trial, faults: _Faults) -> None:
    """Check every argument first, and only then look anything up or return early."""
    calls = valid_calls(NOBODY, t.claimed)
    calls += valid_calls(samples.Family("", "", "", ""), t.claimed)
    shortcuts = {"limit": 0, "user_id": "", "prefix": "\x00", "keys": [""]}
    calls += [
        call.but(name, shortcuts[name])
        for call in calls
        for name, _ in call.parameters()
        if name in shortcuts
    ]
    if faults.area.name == "leases":
        calls += [call.but("key", "free") for call in calls if "owner" in call.named]
        await samples.lease(t.provider, owner="another")
    for call, what in faults.in_calls(calls):
        await t.raises(ValidationError, call.on(t.provider), f"{what}, when nothing matches")


@rule(
    "arguments.before-version",
    """A stale version comes last: `update_conversation_if` raises `ValidationError` for a bad
    argument and `NotFoundError` for an unknown conversation, whatever the version.""",
    needs="atomic_update",
    example='await p.update_conversation_if("unknown", 99, title="t")  # NotFoundError, not None',
)
async def before_version(t: Trial) -> None:
    """When the conditional write matches no row, find out whether the conversation exists."""
    id = (await samples.conversation(t.provider)).id
    ids = samples.Family(id, "", "", "")
    stale = [c for c in valid_calls(ids, t.claimed, 99) if c.method == "update_conversation_if"]
    for area in ("atomic_update", "action_deadlines"):
        for call, what in _Faults(_any_fault, Area(area)).in_calls(stale):
            await t.raises(ValidationError, call.on(t.provider), f"{what}, at a stale version")
    await t.provider.delete_conversation(id)
    for version in (0, 99):
        attempt = t.provider.update_conversation_if(id, version, title="new")
        await t.raises(NotFoundError, attempt, f"a deleted conversation at version {version}")
