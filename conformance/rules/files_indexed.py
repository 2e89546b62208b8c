"""Listing a conversation's files, and purging the expired ones."""

from datetime import datetime, timedelta

from conformance.harness import Effort, Trial, rule, samples
from conformance.harness.tables.readings import (
    check_page,
    check_readings,
    check_stored,
    page_of,
    read_family,
)
from conformance.interface import FileRecord

_EXPIRY, _MS = samples.SOME_TIME, timedelta(milliseconds=1)


async def _save(t: Trial, name: str, expiry: datetime | None, **given: object) -> FileRecord:
    content = name.encode()
    return await samples.file(t.provider, name=name, content=content, expires_at=expiry, **given)


async def _check_left(t: Trial, files: list[FileRecord], names: str, when: str) -> None:
    p = t.provider
    records = [file.name for file in files if await p.get_file(file.id)]
    t.same(sorted(records), sorted(names), f"the files that get_file finds {when}")
    contents = [file.name for file in files if await p.get_file_content(file.id) is not None]
    t.same(sorted(contents), sorted(names), f"the files that get_file_content finds {when}")


@rule(
    "files.list",
    """`list_files` gives a conversation's files, with a message or without, and no others.""",
    needs="file_index",
    example="(await p.list_files(c.id)).data  # the files of c, oldest first",
)
async def list_files(t: Trial) -> None:
    """Filter on the file's own `conversation_id`, in the count as in the page."""
    p = t.provider
    id, other = [(await samples.conversation(p)).id for _ in range(2)]
    t.same(await p.list_files(id), page_of([], 100), "list_files of a new conversation")
    await samples.file(p, name="direct", conversation_id=id)
    await samples.file(p, name="elsewhere", conversation_id=other)
    await samples.file(p, name="loose")
    await samples.file(p, name="attached", message_id=(await samples.message(p, id)).id)
    check_page(t, await p.list_files(id), "name", page_of(["direct", "attached"], 100), "the list")


@rule(
    "files.list-cap",
    """`list_files` caps `limit` at 1,000, and `Page.limit` says so. The cap is on one page: `total`
    counts every file, `offset` reaches the rest, and deleting the conversation deletes them
    all.""",
    needs="file_index",
    example="await p.list_files(c.id, limit=5000)  # of 1,001: 1,000 files, limit 1000, has_more",
    effort=Effort.STANDARD,
)
async def list_cap(t: Trial) -> None:
    """Take `min(limit, 1000)` once, and use it for the query and for the page."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    first = await samples.file(p, name="first", conversation_id=id)
    t.clock.advance(ms=1)
    await samples.in_bulk(999, lambda n: samples.file(p, name="f", content=b"", conversation_id=id))
    names = ["first", *["f"] * 999]
    page = await p.list_files(id, limit=1001)
    check_page(t, page, "name", page_of(names, 1000), "list_files(limit=1001) of 1,000 files")
    t.clock.advance(ms=1)
    last = await samples.file(p, name="last", conversation_id=id)
    names.append("last")
    for limit, offset, order in ((1000, 0, "asc"), (10**6, 0, "desc"), (1001, 1000, "asc")):
        page = await p.list_files(id, limit=limit, offset=offset, order=order)
        expected = page_of(names if order == "asc" else names[::-1], 1000, offset)
        what = f"list_files({limit=}, {offset=}, {order=}) of 1,001 files"
        check_page(t, page, "name", expected, what)
    with t.patience(4):
        await p.delete_conversation(id)
    await _check_left(t, [first, last], "", "after a conversation of 1,001 was deleted")


@rule(
    "files.purge",
    """`purge_expired_files` removes the files whose `expires_at` is at or before `before`, record
    and content, in any conversation or none, and returns how many. It is `before` that decides, not
    the present time. A file with no `expires_at` is never purged.""",
    needs="file_index",
    example="""
        await p.save_file(**required, expires_at=noon)
        await p.purge_expired_files(before=noon)  # 1
    """,
    cases={"past": -1, "future": 1},
)
async def purge(t: Trial, days: int) -> None:
    """Compare with `<=`, leave out files with no expiry, and count the records removed."""
    p, expiry = t.provider, t.clock.now + timedelta(days=days)
    id, other = [(await samples.conversation(p)).id for _ in range(2)]
    files = [
        await _save(t, "n", None, conversation_id=id),
        await _save(t, "d", expiry + _MS, conversation_id=id),
        await _save(t, "b", expiry, message_id=(await samples.message(p, id)).id),
        await _save(t, "c", expiry),
        await _save(t, "a", expiry - _MS, conversation_id=other),
    ]
    steps = [(-2, 0, "nabcd"), (-1, 1, "nbcd"), (0, 2, "nd"), (0, 0, "nd"), (10**10, 1, "n")]
    for ms, count, left in steps:
        what = f"a purge at {ms:+} ms, where a expires at -1, b and c at 0, d at +1 and n never"
        t.same(await p.purge_expired_files(before=expiry + ms * _MS), count, f"the count of {what}")
        await _check_left(t, files, left, f"after {what}")
        listed = page_of([name for name in "ndb" if name in left], 100)
        check_page(t, await p.list_files(id), "name", listed, f"list_files after {what}")


@rule(
    "files.purge-order",
    """A purge removes at most `limit` files, and none with `limit=0`. It takes the earliest
    `expires_at` first, and among equal ones the file that was saved first.""",
    needs="file_index",
    example="await p.purge_expired_files(before=now, limit=2)  # the two that expired first",
    cases={"distinct-times": 1, "equal-times": 0},
)
async def purge_order(t: Trial, gap: int) -> None:
    """Sort by `expires_at` and then by insertion before applying the limit, and apply it after the
    cut-off. To MongoDB, a limit of 0 means no limit."""
    files = []
    for name, ms in zip("zhbcdaefg", (9, 2, 1, 1, 1, 0, 1, 1, 1), strict=True):
        t.clock.advance(ms=gap)
        files.append(await _save(t, name, _EXPIRY + ms * _MS))
    left = "abcdefghz"
    for limit, count in ((0, 0), (1, 1), (1, 1), (2, 2), (1, 1), (2, 2), (5, 1)):
        what = f"a purge with {limit=}, where the files expire in the order {left} and z is not due"
        purged = await t.provider.purge_expired_files(before=_EXPIRY + 2 * _MS, limit=limit)
        t.same(purged, count, f"the count of {what}")
        left = left[count:]
        await _check_left(t, files, left, f"after {what}")


@rule(
    "files.purge-limits",
    """A purge's `limit` defaults to 500 and is capped at 5,000.""",
    needs="file_index",
    example="await p.purge_expired_files(before=now, limit=10_000)  # 5000, of 5,001 expired",
    cases={"default": (500, {}), "cap": (5000, {"limit": 6000})},
    effort=Effort.STANDARD,
)
async def purge_limits(t: Trial, case: tuple[int, dict[str, int]]) -> None:
    """Take `min(limit, 5000)`. If the ids are bound one by one, delete them in several batches."""
    p, (most, limit) = t.provider, case
    # Empty files with no parent are the cheapest that a provider can be asked to hold.
    latest = await _save(t, "z", _EXPIRY)
    await samples.in_bulk(most, lambda n: samples.file(p, content=b"", expires_at=_EXPIRY - _MS))
    with t.patience(10):
        purged = await p.purge_expired_files(before=_EXPIRY, **limit)
    t.same(purged, most, f"the count of a purge of {most + 1:,} files with {limit or 'no limit'}")
    await _check_left(t, [latest], "z", "afterwards, where z expires last")
    t.same(await p.purge_expired_files(before=_EXPIRY, **limit), 1, "the count of the next purge")


@rule(
    "files.purge-frees-content",
    """A purge frees the content of the files that it removes, and of no others. The kit can see
    this only through `store.count_contents_with`.""",
    needs="file_index",
    example="await p.purge_expired_files(before=now)  # their bytes are gone too",
)
async def purge_frees_content(t: Trial) -> None:
    """The purge deletes the records and not the bytes that are kept elsewhere, or it deletes the
    bytes of files past its limit."""
    for name, expiry in zip("abcn", (_EXPIRY, _EXPIRY, _EXPIRY, None), strict=True):
        await _save(t, name, expiry)
    for left in (2, 1):
        await t.provider.purge_expired_files(before=_EXPIRY, limit=2)
        t.same(await t.count_contents(), left, f"the contents held, with {left} of 4 files left")


@rule(
    "files.expired-until-purged",
    """An expired file stays readable and listed until a purge removes it. The purge changes nothing
    else, not even the file's conversation or message.""",
    needs="file_index",
    example="""
        f = await p.save_file(**named, content=b"hi", expires_at=yesterday)
        await p.get_file_content(f.id)  # b"hi"
    """,
)
async def expired_until_purged(t: Trial) -> None:
    """Reads must not look at `expires_at`, and a database's own expiry cannot stand in for the
    purge."""
    p, family = t.provider, await samples.family(t)
    before = await read_family(t, p, family)
    files = [
        await _save(t, name, t.clock.now + timedelta(seconds=seconds), message_id=family.message)
        for name, seconds in (("expired when saved", -86_400), ("expired since", 1))
    ]
    t.clock.advance(200)
    await samples.file(p)
    if t.claims("events"):
        await p.events.prune(t.clock.start)
    for file in files:
        await check_stored(t, file, f"of a file that {file.name}")
        t.same(await p.get_file_content(file.id), file.name.encode(), "an expired file's content")
    t.same(await p.purge_expired_files(before=t.clock.now), 2, "the count of the purge")
    check_readings(t, await read_family(t, p, family), before, "after a purge of other files")
