"""Listing conversations with the pinned ones first, or by their deadlines."""

from datetime import timedelta
from itertools import product
from typing import Any

from conformance.harness import Trial, rule, samples
from conformance.harness.tables.readings import check_page, page_of

_DUE, _MS = samples.SOME_TIME, timedelta(milliseconds=1)


async def _check_titles(t: Trial, titles: str | list[str], when: str = "", **query: Any) -> None:
    arguments = ", ".join(f"{name}={value}" for name, value in query.items())
    expected = page_of(titles, query.get("limit", 20), query.get("offset", 0))
    page = await t.provider.get_conversations(**query)
    check_page(t, page, "title", expected, f"get_conversations({arguments}) {when}".strip())


async def _update(t: Trial, conditional: bool, id: str, **changes: Any) -> None:
    if conditional:
        version = (await t.provider.get_conversation(id)).version
        await t.provider.update_conversation_if(id, version, **changes)
    else:
        await t.provider.update_conversation(id, **changes)


def _ways_to_update(t: Trial) -> list[bool]:
    return [False, True] if t.claims("atomic_update") else [False]


@rule(
    "conversations.pinned-is-true",
    """A conversation is pinned when `metadata["pinned"]` is `True` itself. `1`, `"true"`, `[True]`
    or a `pinned` key anywhere else does not pin it.""",
    needs="pinned_first",
    example="""
        await p.create_conversation(agent_id="a", metadata={"pinned": True})  # pinned
        await p.create_conversation(agent_id="a", metadata={"pinned": 1})  # not pinned
    """,
    cases={"create": False, "update": True},
)
async def pinned_is_true(t: Trial, by_update: bool) -> None:
    """Test with `is True`. SQLite's `json_extract` gives 1 for `true`, PostgreSQL's `->>` gives
    the same text for `true` and `"true"`, and MongoDB matches `true` inside an array."""
    lookalikes: list[dict[str, Any]] = [{}, {"Pinned": True}, {"inner": {"pinned": True}}]
    values = (1, 1.0, "true", "True", False, None, 0, [True], {"pinned": True}, "yes")
    lookalikes += [{"pinned": value} for value in values]
    pinned = {"other": 1, "pinned": True}
    for metadata in (*lookalikes[:6], pinned, *lookalikes[6:]):
        t.clock.advance(ms=1)
        given = {"title": str(metadata), "state": {"pinned": True}}
        if by_update:
            created = await samples.conversation(t.provider, **given, metadata={"pinned": True})
            await t.provider.update_conversation(created.id, metadata=metadata)
        else:
            await samples.conversation(t.provider, **given, metadata=metadata)
    for order, step in (("asc", 1), ("desc", -1)):
        titles = [str(metadata) for metadata in (pinned, *lookalikes[::step])]
        await _check_titles(t, titles, pinned_first=True, order=order)


@rule(
    "conversations.pinned-first",
    """With `pinned_first=True`, pinned conversations lead in both orders and across pages. The
    pinned ones and the rest each keep the requested `order` and `order_by`, and filters still
    apply. Without it, which is the default, pins make no difference.""",
    needs="pinned_first",
    example="await p.get_conversations(pinned_first=True)  # pinned, newest first; then the rest",
    cases={"distinct-times": 1, "equal-times": 0},
)
async def pinned_first(t: Trial, gap: int) -> None:
    """Sort by the pin before paging, and not each page afterwards. Only the time and the tie-break
    turn round with `order`. Below, capital titles are the pinned ones."""
    p, ids = t.provider, {}
    for title in "aBcDEfg":
        t.clock.advance(ms=gap)
        owner = {"agent_id": "x", "user_id": "y"} if title in "aDEf" else {}
        metadata = {"pinned": title.isupper()}
        ids[title] = (await samples.conversation(p, title=title, metadata=metadata, **owner)).id
    for title in "Dc":
        t.clock.advance(ms=gap)
        await p.update_conversation(ids[title], state={"touched": True})
    ascending = {"created_at": "aBcDEfg", "updated_at": "aBEfgDc" if gap else "aBcDEfg"}
    for (order_by, titles), order in product(ascending.items(), ("asc", "desc")):
        plain = titles if order == "asc" else titles[::-1]
        led = sorted(plain, key=str.islower)
        query: dict[str, Any] = {"order_by": order_by, "order": order}
        await _check_titles(t, plain, **query)
        await _check_titles(t, plain, **query, pinned_first=False)
        query["pinned_first"] = True
        for limit, offset in ((20, 0), (2, 0), (2, 2), (2, 3), (2, 4), (3, 0), (3, 5), (0, 0)):
            await _check_titles(t, led, **query, limit=limit, offset=offset)
        owned = [title for title in led if title in "aDEf"]
        await _check_titles(t, owned, **query, agent_id="x")
        await _check_titles(t, owned, **query, user_id="y", limit=2, offset=1)


@rule(
    "conversations.pin-follows-metadata",
    """An update that replaces `metadata` pins or unpins the conversation at once. One that leaves
    `metadata` alone leaves the pin alone.""",
    needs="pinned_first",
    example="await p.update_conversation(c.id, metadata={})  # no longer pinned",
)
async def pin_follows_metadata(t: Trial) -> None:
    """The pin is kept in a column of its own that one of the updates forgets, or resets."""
    id = (await samples.conversation(t.provider, title="a")).id
    t.clock.advance(ms=1)
    await samples.conversation(t.provider, title="b")
    updates: list[tuple[dict[str, Any], str]] = [
        ({"metadata": {"pinned": True}}, "ab"),
        ({"state": {"pinned": False}}, "ab"),
        ({"metadata": {}}, "ba"),
        ({"metadata": {"pinned": True}}, "ab"),
        ({"metadata": {"pinned": 1}}, "ba"),
    ]
    for conditional, (changes, titles) in product(_ways_to_update(t), updates):
        await _update(t, conditional, id, **changes)
        await _check_titles(t, titles, f"after the update {changes} of a", pinned_first=True)


@rule(
    "conversations.due",
    """`action_due_before` lists the conversations whose `action_due_at` is at or before it, and
    none that has no deadline. It is the argument that decides, not the present time.""",
    needs="action_deadlines",
    example="""
        await p.update_conversation(c.id, action_due_at=noon)
        (await p.get_conversations(action_due_before=noon)).data  # holds c
    """,
)
async def due(t: Trial) -> None:
    """Compare with `<=`, and leave out rows with no deadline: MongoDB sorts null first, and a
    missing deadline kept as 0 is always due."""
    p, past = t.provider, t.clock.now - timedelta(days=1)
    await samples.conversation(p, title="never due")
    deadlines = {"a": past, "b": _DUE - _MS, "c": _DUE, "d": _DUE + _MS}
    for title, deadline in deadlines.items():
        created = await samples.conversation(p, title=title)
        await p.update_conversation(created.id, action_due_at=deadline)
    for cut_off in (past - _MS, past, *(_DUE + n * _MS for n in (-2, -1, 0, 1, 2))):
        titles = [title for title, deadline in deadlines.items() if deadline <= cut_off]
        await _check_titles(t, titles, action_due_before=cut_off)


@rule(
    "conversations.due-order",
    """With `action_due_before`, the earliest deadline comes first, and equal deadlines keep the
    order in which their conversations were created. This overrides `order`, `order_by` and
    `pinned_first`. Filters, `limit` and `offset` still apply.""",
    needs="action_deadlines",
    example='await p.get_conversations(action_due_before=now, order="desc")  # earliest first',
    cases={"distinct-times": 1, "equal-times": 0},
)
async def due_order(t: Trial, gap: int) -> None:
    """Sort by `action_due_at` and then by insertion, both ascending, whatever else was asked. The
    default `order` is "desc", and must not turn the ties round."""
    p, ids = t.provider, {}
    deadlines = {"f": 2, "b": 1, "c": 1, "late": 9, "a": 0, "d": 1, "e": 1}
    for title in deadlines:
        t.clock.advance(ms=gap)
        owner = {"agent_id": "x", "user_id": "y"} if title in ("f", "c", "late", "d") else {}
        metadata = {"pinned": title in ("d", "f")}
        ids[title] = (await samples.conversation(p, title=title, metadata=metadata, **owner)).id
    for title in ("d", "late", "b", "f", "e", "a", "c"):
        t.clock.advance(ms=gap)
        await p.update_conversation(ids[title], action_due_at=_DUE + deadlines[title] * _MS)
    cut_off = _DUE + 2 * _MS
    overridden: list[dict[str, Any]] = [{}, {"order": "asc"}, {"order_by": "updated_at"}]
    if t.claims("pinned_first"):
        overridden.append({"pinned_first": True})
    for query in overridden:
        query["action_due_before"] = cut_off
        for limit, offset in ((20, 0), (2, 0), (2, 2), (2, 4), (2, 7), (0, 0)):
            await _check_titles(t, "abcdef", **query, limit=limit, offset=offset)
        await _check_titles(t, "cdf", **query, agent_id="x")
        await _check_titles(t, "cdf", **query, user_id="y", limit=1, offset=1)
        await _check_titles(t, "", **query, agent_id="agent", user_id="y")


@rule(
    "conversations.due-follows-updates",
    """The list of due conversations follows each deadline as it is set, moved or cleared, and as
    its conversation is deleted. Other updates, new messages and being listed leave it in place.""",
    needs="action_deadlines",
    example="await p.update_conversation(c.id, action_due_at=None)  # c is no longer due",
)
async def due_follows_updates(t: Trial) -> None:
    """Deadlines are kept in an index of their own that one of the writes forgets."""
    p, id = t.provider, (await samples.conversation(t.provider, title="a")).id
    updates: list[tuple[dict[str, Any], str]] = [
        ({"action_due_at": _DUE}, "a"),
        ({"action_due_at": None}, ""),
        ({"action_due_at": _DUE + _MS}, ""),
        ({"action_due_at": _DUE - _MS}, "a"),
        ({"state": {"b": 1}}, "a"),
    ]
    for conditional, (changes, titles) in product(_ways_to_update(t), updates):
        await _update(t, conditional, id, **changes)
        await _check_titles(t, titles, f"after an update of {[*changes]}", action_due_before=_DUE)
    await samples.message(p, id)
    await _check_titles(t, "a", "after create_message", action_due_before=_DUE)
    await p.delete_conversation(id)
    await _check_titles(t, "", "after delete_conversation", action_due_before=_DUE)
