"""The ids that a provider issues, and strings that name nothing."""

from collections.abc import Awaitable, Callable
from dataclasses import astuple, dataclass
from typing import Any

from conformance.harness import Provider, Trial, rule, samples, show
from conformance.harness.tables.invocations import EVERY_CALL, Area, Invocation, valid_calls
from conformance.interface import EventPage, NotFoundError, Page

_STRANGERS = (
    "",
    " ",
    "x" * 65,
    "x" * 70_000,
    "a\x00b",
    "x\ud83d",
    "' OR '1'='1",
    '"; --\\',
    "%",
    ".*",
    "$id",
    "../x",
    "é😀",
    "0",
    "9" * 30,
    "f" * 24,
    "00000000-0000-4000-8000-000000000000",
)
_LOOKUPS = ("id", "task_id", "message_id", "conversation_id", "before", "after", "key")
_CURSORS = {"before", "after"}
_LISTS_OF_IDS = ("conversation_ids", "keys")


@dataclass(frozen=True)
class _Kind:
    create: Callable[[Provider, str], Awaitable[Any]]
    """Is given the id of a conversation."""
    delete: Callable[[Provider, Any], Awaitable[None]]


async def _new_result(p: Provider, conversation_id: str) -> Any:
    return await samples.result(p, (await samples.task(p)).id)


@rule(
    "ids.unique",
    """An id is a `str` of 1 to 64 characters, and is never issued for two records of one kind: not
    for equal records in one millisecond, not under another parent, not after a delete or a restart,
    and not by another provider object.""",
    example="""first, second = [await p.create_conversation(agent_id="a") for _ in range(2)]
    first.id != second.id  # True""",
    cases={
        "conversation": _Kind(
            lambda p, _: samples.conversation(p), lambda p, it: p.delete_conversation(it.id)
        ),
        "message": _Kind(samples.message, lambda p, it: p.delete_message(it.id)),
        "file": _Kind(
            lambda p, parent: samples.file(p, conversation_id=parent),
            lambda p, it: p.delete_file(it.id),
        ),
        "task": _Kind(lambda p, _: samples.task(p), lambda p, it: p.delete_task(it.id)),
        "result": _Kind(_new_result, lambda p, it: p.delete_task(it.task_id)),
    },
)
async def unique(t: Trial, kind: _Kind) -> None:
    """The id comes from the clock, the content or a count of rows. Draw it at random."""
    parents = [(await samples.conversation(t.provider)).id for _ in range(2)]
    issued: set[str] = set()

    async def create(p: Provider, when: str) -> Any:
        for parent in parents * 2:
            record = await kind.create(p, parent)
            if type(record.id) is not str or not 1 <= len(record.id) <= 64:
                t.fail("a bad id", expected="a str of 1 to 64 characters", actual=show(record.id))
            if record.id in issued:
                t.fail(
                    f"an id was issued twice {when}", expected="a new id", actual=show(record.id)
                )
            issued.add(record.id)
        return record

    await kind.delete(t.provider, await create(t.provider, "in one millisecond"))
    await create(t.provider, "after a delete")
    if t.claims("multi_instance"):
        await create(await t.another(), "through another provider object")
        await create(t.provider, "beside another provider object")
    if t.claims("persistent"):
        await kind.delete(t.provider, await create(t.provider, "in one millisecond"))
        await create(await t.restart(), "after a restart")


def _lookups(call: Invocation) -> list[tuple[str, Any]]:
    """The parameters that name a record, each with its value."""
    names = {*_LOOKUPS, *_LISTS_OF_IDS}
    if "task" in call.method or call.named.keys() & _CURSORS:
        names.remove("conversation_id")  # A task's is a label; beside a cursor, two clauses apply.
    if "owner" in call.named:
        names.remove("key")  # A claim on a lease has lengths of its own.
    given = call.parameters()
    return [(name, it) for name, it in given if name in names and isinstance(it, str | list)]


def _unknown_beside(real: str, ids: samples.Family) -> list[str]:
    """Strings that a loose comparison takes for `real`, the ids of other kinds, and strangers."""
    near = [real + end for end in (" ", "\x00", "\ud83d", "x")]
    near += [real[:-1], real.swapcase(), f"0{real}", real.replace("-", ""), "_" * len(real)]
    near.append(f"{real},{real}")
    return [id for id in dict.fromkeys([*_STRANGERS, *near, *astuple(ids)]) if id != real]


def _answer_for_nothing(call: Invocation) -> object:
    """What the call gives when it names nothing: a value, or `NotFoundError`."""
    if call.method in ("get_messages", "list_files"):
        has_cursor = call.named.keys() & _CURSORS
        return NotFoundError if has_cursor else Page(data=[], total=0, limit=5, offset=0)
    answers = {
        "events.list": EventPage(events=[], last_seq=0),
        "events.summary": {},
        "get_leases": [],
        "mark_lease_cancel": False,
    }
    is_quiet = call.method.startswith(("get_", "delete_"))
    return answers.get(call.method, None if is_quiet else NotFoundError)


@rule(
    "ids.unknown",
    """Any string that names nothing is simply unknown, be it empty, 70,000 characters long, a
    quote, a wildcard, U+0000, a lone surrogate, the id of another kind of record, or a real id in
    another case or with a space added. A get gives `None`, a delete does nothing, a list is empty,
    and an update or a write of a child raises `NotFoundError`. So does such a cursor, or such a
    parent of a file, `""` included. Nothing changes.""",
    example="""await p.get_conversation("a\\x00b")  # None
    await p.update_conversation("")  # NotFoundError""",
    cases={
        area.name: area for area in (Area.of(call.method) for call in EVERY_CALL if _lookups(call))
    },
)
async def unknown(t: Trial, area: Area) -> None:
    """Answer "unknown" yourself for an id that the database could not store or parse, compare ids
    byte for byte, and test an optional id with `is None`."""
    ids = await samples.family(t)
    calls = [call for call in valid_calls(ids, t.claimed) if Area.of(call.method) == area]
    async with samples.changing_nothing(t, ids, "calls with unknown ids"):
        for call in calls:
            expected = _answer_for_nothing(call)
            for name, real in _lookups(call):
                is_list = name in _LISTS_OF_IDS
                for id in _unknown_beside(real[0] if is_list else real, ids):
                    attempt = call.but(name, [id] if is_list else id).on(t.provider)
                    what = f"{call.method} with the unknown {name} {show(id)}"
                    if expected is NotFoundError:
                        await t.raises(NotFoundError, attempt, what)
                    else:
                        t.same(await attempt, expected, what)
