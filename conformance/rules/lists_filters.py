"""Filters match exactly, and combine with AND."""

from dataclasses import dataclass
from itertools import product
from typing import get_args

from conformance.harness import Trial, rule, samples, show
from conformance.harness.listings import LISTINGS, Listing, Tasks
from conformance.interface import TaskStatus

_LOOK_ALIKE = (
    "a",
    "A",
    "a ",
    " a",
    "\u00e1",
    "a\u0301",
    "ab",
    "a_b",
    "a-b",
    "a.b",
    "a%",
    "a\\",
    "a'",
)
_ALSO_STORED = ("1", "01", "None", "$user_id", "a\x01", "😀", "😁", "x" * 63 + "y", "x" * 64)
_STORED = (*_LOOK_ALIKE, *_ALSO_STORED)
_NEVER_STORED = ("", " ", "%", "_", "a.*", "b", "a\x00", "a\ud83d", "x" * 63, "x" * 65, "x" * 5000)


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
    stored = [*_STORED, "a"]
    for value in stored:
        await listing.add(**{name: value})
    await listing.add()
    for value in (*_STORED, *_NEVER_STORED):
        matches = [n for n, each in enumerate(stored, 1) if each == value]
        await listing.check(matches, order="asc", **{name: value})
    await listing.check(list(range(1, len(stored) + 2)), order="asc", limit=50, **{name: None})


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


@rule(
    "lists.event-types-exact",
    'Each of the `types` of `events.list` matches exactly, as a filter does; `""` matches nothing.',
    needs="events",
    example='await p.events.list(id, types=["a_b"])  # not "a-b", "A_B" or "a_b "',
)
async def event_types_exact(t: Trial) -> None:
    """Compare types with `=` or IN. If none of them could be stored, nothing matches."""
    id = (await samples.conversation(t.provider)).id
    await t.provider.events.append(id, [samples.event(type=each) for each in _STORED])
    for asked in ([each] for each in (*_STORED, *_NEVER_STORED, "a,A")):
        for types in (asked, [*asked, "ab"]):
            found = [event.type for event in (await t.provider.events.list(id, types=types)).events]
            expected = [each for each in _STORED if each in types]
            t.same(found, expected, f"the types from events.list with types={show(types)}")


@rule(
    "lists.lease-names-exact",
    """A lease's `key` and `owner` match exactly too, in every method, and a `prefix` that no key
    could have matches nothing.""",
    needs="leases",
    example='await p.release_lease(key="k", owner="Owner")  # False, if "owner" holds it',
)
async def lease_names_exact(t: Trial) -> None:
    """Give both columns a binary collation that does not pad with spaces."""
    p = t.provider
    await samples.lease(p, key="a", owner="a")
    for near in _LOOK_ALIKE[1:]:
        for key, owner in ((near, "a"), ("a", near)):
            what = f"with key={show(key)}, owner={show(owner)}, while 'a' holds 'a'"
            t.same(await p.renew_lease(key=key, owner=owner), None, f"renew_lease {what}")
            t.same(await p.release_lease(key=key, owner=owner), False, f"release_lease {what}")
        attempt = await p.acquire_lease(key="a", owner=near)
        t.same(attempt.acquired, False, f"acquired by {show(near)}, while 'a' holds the key")
    for near in _LOOK_ALIKE[1:]:
        attempt = await p.acquire_lease(key=near, owner="other")
        t.same(attempt.acquired, True, f"acquired, for the free key {show(near)}")
    t.clock.advance(61)
    for prefix in ("a\x00", "a\ud83d", "a" * 5000):
        found = await p.list_expired_leases(prefix=prefix)
        t.same(found, [], f"list_expired_leases with prefix={show(prefix)}")
