"""Filters match exactly, and combine with AND."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import get_args

from conformance.harness import Trial, rule
from conformance.harness.tables.listings import LISTINGS, Listing, Tasks
from conformance.interface import TaskStatus, ValidationError

_STORED = (
    *("a", "A", "a ", " a", "\u00e1", "a\u0301", "ab", "a_b", "a-b", "a.b", "a%", "a\\", "a'"),
    *("1", "01", "None", "$user_id", "a\x01", "😀", "😁", "a"),
)
_NEVER_STORED = ("", " ", "%", "_", "a.*", "b", "x" * 5000)


@dataclass(frozen=True)
class _Filter:
    kind: type[Listing]
    name: str


@rule(
    "lists.filters-exact",
    """A filter matches exactly: case, accents, trailing spaces, `%` and `_` all count. Only `None`
    means no filter; `""` matches nothing, not even a record that has no such value.""",
    example='await p.get_conversations(user_id="a_b")  # not those of "a-b", "A_B" or "a_b "',
    cases={
        f"{method}.{name}": _Filter(kind, name)
        for method, kind in LISTINGS.items()
        for name in kind.filters
    },
)
async def filters_exact(t: Trial, case: _Filter) -> None:
    """Use `=` on a binary collation, never LIKE or a pattern, and test `is not None`. A value that
    could not be stored matches nothing, and need not reach the database."""
    listing, name = await case.kind.open(t), case.name
    longest = "x" * (64 if name == "conversation_id" else 255)
    stored: list[str | None] = [*_STORED, longest, longest[:-1] + "😀", None]
    for value in stored:
        await listing.add(**({name: value} if value else {}))
    perhaps_held = ("a\x00", "a\ud83d", f"{longest}x")
    for value in perhaps_held:
        with suppress(ValidationError):
            await listing.add(**{name: value})
            stored.append(value)
    for value in dict.fromkeys([*stored, *perhaps_held, *_NEVER_STORED, longest[:-1]]):
        matches = [n for n, each in enumerate(stored, 1) if value in (None, each)]
        await listing.check(matches, order="asc", limit=50, **{name: value})


@rule(
    "lists.filters-combine",
    "Filters combine with AND. They apply before paging, and `total` counts what passes them all.",
    example='await p.get_tasks(agent_id="a", status="running")  # both must match',
    cases={method: kind for method, kind in LISTINGS.items() if kind.filters},
)
async def filters_combine(t: Trial, kind: type[Listing]) -> None:
    """One filter replaces another, is left out of the count, or is applied to the page
    afterwards."""
    listing = await kind.open(t)
    choices = {name: ["a", "b"] for name in kind.filters}
    if kind is Tasks:
        choices["status"] = ["pending", "running"]
    rows = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())] * 2
    rows = rows[: len(rows) // 2 + 3]
    for row in rows:
        id = await listing.add(**{name: row[name] for name in kind.filters})
        if row.get("status") == "running":
            await t.provider.update_task(id, status="running")
    for values in product(*([None, *each] for each in choices.values())):
        given = {name: value for name, value in zip(choices, values, strict=True) if value}
        matches = [n for n, row in enumerate(rows, 1) if given.items() <= row.items()]
        await listing.check(matches, order="asc", **given)
        if len(given) <= 2 and "b" not in given.values():
            await listing.check(matches[::-1], order="desc", limit=1, offset=1, **given)
            await listing.check(matches[::-1], order_by="updated_at", **given)
    for name, other in product(kind.filters, repeat=2):
        await listing.check([], **{other: "a", name: ""})


@rule(
    "lists.filters-follow-updates",
    "The `status` and `conversation_id` filters match a task's present value, and no earlier one.",
    example="""await p.update_task(id, status="running")
    await p.get_tasks(status="pending")  # no longer has it""",
)
async def filters_follow_updates(t: Trial) -> None:
    """An index of your own keeps the old entry, or never gets the new one."""
    listing = await Tasks.open(t)
    id = await listing.add(conversation_id="old")
    await listing.add(conversation_id="new")
    for status in reversed(get_args(TaskStatus)):
        await t.provider.update_task(id, status=status)
        for asked in get_args(TaskStatus):
            matches = [1] * (asked == status) + [2] * (asked == "pending")
            await listing.check(matches, f"with row 1 {status}", order="asc", status=asked)
    for label, in_new in (("new", [1, 2]), ("", [2])):
        await t.provider.update_task(id, conversation_id=label)
        for asked, matches in (("old", []), ("new", in_new), ("", [])):
            why = f"after row 1 moved to {label!r}"
            await listing.check(matches, why, order="asc", conversation_id=asked)
