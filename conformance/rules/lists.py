"""The order and the pages of conversations, messages, files and tasks."""

from datetime import timedelta
from itertools import product
from typing import Any

from conformance.harness import Effort, Trial, rule, samples
from conformance.harness.tables.listings import LISTINGS, Conversations, Files, Listing, Messages

_SORTABLE = {method: kind for method, kind in LISTINGS.items() if kind.filters}
_EVERYONE = {"agent_id": "agent", "user_id": "user", "conversation_id": "label"}


def _ways_to_list_all(listing: Listing) -> list[dict[str, Any]]:
    """Arguments that narrow nothing here, but may each be served by another index or query."""
    ways: list[dict[str, Any]] = [{}, *({name: _EVERYONE[name]} for name in listing.filters)]
    if "conversation_id" in listing.filters:
        ways.append({"status": "pending"})
    if isinstance(listing, Conversations) and listing.t.claims("pinned_first"):
        ways.append({"pinned_first": True})
    return ways


async def _add_for_everyone(listing: Listing) -> str:
    return await listing.add(**{name: _EVERYONE[name] for name in listing.filters})


@rule(
    "lists.by-created-at",
    """A list is ordered by `created_at`, even where that is not the order of insertion, and an
    update does not move a record. Unless `order` says otherwise, conversations and tasks come
    newest first, and messages and files oldest first.""",
    example='await p.get_conversations(order="asc")  # oldest first',
    cases=LISTINGS,
    all_at_quick=True,
)
async def by_created_at(t: Trial, kind: type[Listing]) -> None:
    """Sort by the time first, and by insertion only among equal times: clocks get set back."""
    listing, start = await kind.open(t), t.clock.now
    ids = []
    for ms in (1000, 1001, 999, 10_000, 0, 1100):
        t.clock.move_to(start + timedelta(milliseconds=ms))
        ids.append(await _add_for_everyone(listing))
    t.clock.advance(60)
    await listing.touch(ids[2])
    oldest_first = [5, 3, 1, 2, 6, 4]
    for way in _ways_to_list_all(listing):
        await listing.check_both_ways(oldest_first, "after the clock was set back", **way)
    await listing.check_both_ways(oldest_first, "after the clock was set back", limit=2, offset=1)
    await listing.check(oldest_first if kind.default_order == "asc" else oldest_first[::-1])


@rule(
    "lists.by-updated-at",
    """`order_by="updated_at"` orders conversations and tasks by their last change, which for a
    conversation may be a new message. `order_by="created_at"` is the default.""",
    example='await p.get_conversations(order_by="updated_at")  # most recently active first',
    cases=_SORTABLE,
)
async def by_updated_at(t: Trial, kind: type[Listing]) -> None:
    """`order_by` is ignored, or an index on `updated_at` misses one of the writes that set it."""
    listing, ids = await kind.open(t), []
    for _ in range(5):
        t.clock.advance(ms=10)
        ids.append(await _add_for_everyone(listing))
    t.clock.advance(ms=10)
    await listing.touch(ids[2])
    t.clock.advance(ms=10)
    if kind is Conversations:
        await samples.message(t.provider, ids[0])
    else:
        await t.provider.update_task(ids[0])
    why, order = "after rows 3 and 1 changed", [2, 4, 5, 3, 1]
    for way in _ways_to_list_all(listing):
        await listing.check_both_ways(order, why, order_by="updated_at", **way)
    await listing.check_both_ways(order, why, order_by="updated_at", limit=2, offset=1)
    await listing.check_both_ways([1, 2, 3, 4, 5], why, order_by="created_at")
    if kind is Conversations and t.claims("atomic_update"):
        t.clock.advance(ms=10)
        await t.provider.update_conversation_if(ids[1], 0)
        await listing.check_both_ways([4, 5, 3, 1, 2], "after row 2 changed", order_by="updated_at")


@rule(
    "lists.ties",
    """Records with the same millisecond keep their order of insertion, so `desc` is the exact
    reverse of `asc`. An update never changes a record's place among ties, under either
    `order_by`.""",
    example="""# a, b and c are created in one millisecond; then a is updated
    await p.get_conversations(order="desc")  # c, b, a""",
    cases=LISTINGS,
)
async def ties(t: Trial, kind: type[Listing]) -> None:
    """Break ties by a counter that is set once, at insertion, and sort it in the same direction as
    the time. Random ids, physical row order and stored microseconds will not do."""
    listing, rows = await kind.open(t), list(range(1, 21))
    first = {}
    if kind is Files:
        first["message_id"] = (await samples.message(t.provider, *listing.parent)).id
    ids = [await listing.add(**first) if first else await _add_for_everyone(listing)]
    ids += [await _add_for_everyone(listing) for _ in rows[1:]]

    async def check(why: str, *columns: dict[str, str]) -> None:
        for way, column in product(_ways_to_list_all(listing), columns):
            await listing.check_both_ways(rows, why, **way, **column)
        for offset, column in product((0, 7), columns):
            await listing.check_both_ways(rows, why, limit=7, offset=offset, **column)

    columns = [{}, {"order_by": "updated_at"}] if kind.filters else [{}]
    await check("of twenty created in one millisecond", *columns)
    for id in (ids[9], ids[0]):
        t.clock.advance(ms=0.2)
        await listing.touch(id)
    if first:
        await t.provider.delete_message(first["message_id"])
    if kind is Conversations:
        await samples.message(t.provider, ids[4])
        if t.claims("atomic_update"):
            await t.provider.update_conversation_if(ids[2], 0, title="new")
    await check("after some were updated in that same millisecond", *columns)
    for number in (3, 12):
        await listing.remove(ids[number - 1])
        rows.remove(number)
    await _add_for_everyone(listing)
    rows.append(21)
    await listing.check_both_ways(rows, "after two were deleted and one added in that millisecond")


@rule(
    "lists.ties-across-objects",
    """Records from several provider objects have ids of their own and are listed together by time.
    Those with equal times may come in any order, but in the same one on every read, through every
    object, by offset or by cursor, and reversed for `desc`.""",
    needs="multi_instance",
    example="await p.get_tasks() == await other.get_tasks()  # True",
    cases=LISTINGS,
    effort=Effort.STANDARD,
)
async def ties_across_objects(t: Trial, kind: type[Listing]) -> None:
    """A counter in each object gives two records the same id or the same place among ties. Break
    ties with something unique in the store."""
    listing, (first, *others) = await kind.open(t), await t.instances(3)
    ids = [await listing.add(p) for _ in range(4) for p in (first, *others)]
    for p in (others[0], first):
        t.clock.advance(ms=1)
        ids.append(await listing.add(p))
    t.same(len(set(ids)), 14, f"how many ids three objects gave 14 rows of {kind.method}")
    order = (await listing.page(order="asc")).data
    t.same(sorted(order[:12]) + order[12:], list(range(1, 15)), f"{kind.method}, ties sorted")
    await listing.touch(ids[order[0] - 1])
    for t.provider in (first, *others):
        await listing.check_both_ways(order, "unlike an earlier read")
        await listing.check_both_ways(order, "unlike an earlier read", limit=5, offset=4)
    for offset in range(0, len(order), 2):
        await listing.check_both_ways(order, "unlike an earlier read", limit=2, offset=offset)
    for place, number in enumerate(order if kind is Messages else []):
        for side, rows in (("before", order[:place]), ("after", order[place + 1 :])):
            page = await listing.page(**{side: ids[number - 1]})
            t.same(page.data, rows, f"the messages {side} row {number}, among those of 3 objects")


@rule(
    "lists.pages",
    """A page holds the `limit` matches from `offset` on, so walking the pages gives each record
    once. `total` counts every match, also past the end and for `limit=0`, which gives no rows.
    `has_more` is `offset + len(data) < total`. `limit` and `offset` are those applied.""",
    example="await p.get_tasks(limit=0)  # data=[], total=5, has_more=True",
    cases=LISTINGS,
    all_at_quick=True,
)
async def pages(t: Trial, kind: type[Listing]) -> None:
    """A database may read a limit of 0 as "all", a window count is absent on an empty page, and a
    full page does not mean that there is more."""
    listing = await kind.open(t)
    await listing.check([], "of nothing")
    await listing.check([], "of nothing", limit=0, offset=3)
    ids = [await _add_for_everyone(listing) for _ in range(5)]
    rows = [1, 2, 3, 4, 5]
    for limit, offset in product((0, 1, 2, 5, 6), (0, 1, 2, 4, 5, 6)):
        await listing.check_both_ways(rows, limit=limit, offset=offset)
    for way, (limit, offset) in product(_ways_to_list_all(listing), ((0, 0), (2, 3), (2, 9))):
        await listing.check(rows, order="asc", limit=limit, offset=offset, **way)
    for huge in (2**31, 2**53 - 1):
        await listing.check_both_ways(rows, offset=huge)
        page = await listing.page(order="asc", limit=huge, offset=1)
        what = f"data, total and has_more of {kind.method}(limit={huge}, offset=1)"
        t.same((page.data, page.total, page.has_more), (rows[1:], 5, False), what)
    for _ in range(2):
        await listing.remove(ids[1])
        for way in _ways_to_list_all(listing):
            await listing.check_both_ways([1, 3, 4, 5], "after row 2 was deleted", limit=2, **way)


@rule(
    "lists.default-limit",
    "Unless `limit` is given, a page holds 20 conversations or tasks, or 100 messages or files.",
    example="(await p.get_conversations()).limit  # 20",
    cases=LISTINGS,
    effort=Effort.STANDARD,
)
async def default_limit(t: Trial, kind: type[Listing]) -> None:
    """Copy the defaults from the protocol's signatures."""
    listing, count = await kind.open(t), kind.default_limit
    await samples.in_bulk(count + 1, lambda n: listing.add())
    for offset, has_more in ((0, True), (1, False)):
        page = await listing.page(**({"offset": offset} if offset else {}))
        what = f"rows, limit and has_more of {kind.method}, at offset {offset} of {count + 1}"
        t.same((len(page.data), page.limit, page.has_more), (count, count, has_more), what)


@rule(
    "lists.no-hidden-cap",
    """Conversations, messages and tasks have no cap on `limit`, `offset` or `total`, with a filter
    or a cursor or without. Tried with 1,100 rows, and with 10,100 at thorough effort.""",
    example="len((await p.get_messages(id, limit=1100)).data)  # 1100",
    cases={method: kind for method, kind in LISTINGS.items() if kind is not Files},
    effort=Effort.STANDARD,
)
async def no_hidden_cap(t: Trial, kind: type[Listing]) -> None:
    """The database or its client returns one batch, or at most so many rows. Read on to the end,
    and filter, sort and count in the database."""
    listing, count = await kind.open(t), t.scaled(1100, 1100, 10_100)
    rare = {"user_id": "rare"} if kind.filters else {}
    oldest = await listing.add(**rare)
    t.clock.advance(1)
    await samples.in_bulk(count - 2, lambda n: listing.add())
    t.clock.advance(1)
    newest = await listing.add(**rare)
    rows = (await listing.page(order="asc", limit=count + 1)).data
    t.same(len(rows), count, f"how many of {count:,} {kind.method}(limit={count + 1}) gives")
    t.same([rows[0], rows[-1], len(set(rows))], [1, count, count], "its first, last and distinct")
    await listing.check(rows[::-1], order="desc", limit=count - 1)
    await listing.check_both_ways(rows, limit=10, offset=count - 10)
    await listing.check(rows, order="asc", limit=10**6, offset=count - 10)
    if kind is Messages:
        await listing.check(rows[1:], after=oldest, limit=count)
        await listing.check(rows[:-1], before=newest, limit=count)
    else:
        await listing.check_both_ways([1, count], **rare)
        await listing.check(rows, order="asc", order_by="updated_at", agent_id="agent", limit=count)
