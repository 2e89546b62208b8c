"""Pruning events and purging files, beside writers and beside each other."""

from datetime import timedelta

from conformance.harness import Provider, Trial, rule, samples
from conformance.harness.racing.races import Race
from conformance.interface import EventSummary, FileRecord

_OLD = 3


async def _old_log(t: Trial) -> str:
    """A conversation whose events are from before now."""
    id = (await samples.conversation(t.provider)).id
    await t.provider.events.append(id, [samples.event() for _ in range(_OLD)])
    t.clock.advance(ms=1)
    return id


async def _expired_files(t: Trial, conversation_id: str) -> list[FileRecord]:
    return await samples.in_bulk(
        _OLD, lambda n: _file(t, t.provider, conversation_id, f"old {n}", expires_in=-1)
    )


async def _file(t: Trial, p: Provider, parent: str, label: str, expires_in: int) -> FileRecord:
    return await samples.file(
        p,
        conversation_id=parent,
        content=f"{label} in {parent!a}".encode(),
        expires_at=t.clock.now + timedelta(hours=expires_in),
    )


@rule(
    "events.prune-beside-append",
    """A prune that races an append removes and counts only events from before its cut-off, and
    the numbering goes on unbroken, even if the prune empties the log.""",
    needs="events",
    example="""
        removed, new = await gather(p.events.prune(now), p.events.append(id, [event]))
        removed, new[0].seq  # (3, 4), if the log held three older events
    """,
    cases={"older-events": timedelta(0), "every-event": timedelta(milliseconds=1)},
)
async def prune_beside_append(t: Trial, ahead: timedelta) -> None:
    """The prune reads a log and writes back what it keeps, or drops the counter of a log that it
    has emptied. Delete the old rows in place, and leave the counter alone."""
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        id = await _old_log(t)
        cut_off = t.clock.now + ahead
        removed, new = await race.run(
            p.events.prune(cut_off), q.events.append(id, [samples.event()])
        )
        what = f"a prune raced an append to a log of {_OLD} older events"
        t.same([event.seq for event in new], [_OLD + 1], f"the new number, when {what}")
        left = (await p.events.list(id)).events
        t.same(left, new if left or not ahead else [], f"list after {what}")
        t.same(removed, _OLD + 1 - len(left), f"the count returned, when {what}")
        summary = {id: EventSummary(last_seq=_OLD + 1)}
        t.same(await p.events.summary([id]), summary, f"summary after {what}")
        await p.delete_conversation(id)


@rule(
    "events.prunes-at-once",
    """Two prunes at once remove each old event once: their counts add up to the number removed.""",
    needs="events",
    example="""sum(await gather(p.events.prune(now), p.events.prune(now)))  # 3, of three""",
)
async def prunes_at_once(t: Trial) -> None:
    """The prune counts first and deletes afterwards. Return the count that the delete reports."""
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        id = await _old_log(t)
        counts = await race.run(p.events.prune(t.clock.now), q.events.prune(t.clock.now))
        t.same((await p.events.list(id)).events, [], "list after two prunes at once")
        t.same(sum(counts), _OLD, f"the sum of the counts {counts} of two prunes at once")


@rule(
    "files.purges-at-once",
    """Two purges at once remove each expired file once: their counts add up to the number
    removed.""",
    needs="file_index",
    example="""
        sum(await gather(*(p.purge_expired_files(before=now) for _ in "ab")))  # 3, of three
    """,
)
async def purges_at_once(t: Trial) -> None:
    """The purge returns how many files it selected, or fails on one that has gone since. Count
    the records that this call's own delete removed."""
    race = await Race.among(t, 2)
    id = (await samples.conversation(t.provider)).id
    for providers in race.rounds():
        await _expired_files(t, id)
        counts = await race.run(*(p.purge_expired_files(before=t.clock.now) for p in providers))
        t.same((await t.provider.list_files(id)).data, [], "list_files after two purges at once")
        t.same(sum(counts), _OLD, f"the sum of the counts {counts} of two purges at once")


@rule(
    "files.purge-beside-writes",
    """A purge that races the save of a file that has not expired leaves that file whole, and one
    that races the delete of an expired file raises no error.""",
    needs="file_index",
    example="""
        _, saved = await gather(p.purge_expired_files(before=now), p.save_file(**fields))
        await p.get_file_content(saved.id)  # its content
    """,
    cases={"save_file": True, "delete_file": False},
)
async def purge_beside_writes(t: Trial, saving: bool) -> None:
    """The purge sweeps up all content that has no record yet, or expects each file that it
    selected to be there still. Remove only the content of the records that it removed."""
    race = await Race.among(t, 2)
    for p, q in race.rounds():
        id = (await samples.conversation(p)).id
        old = await _file(t, p, id, "old", expires_in=-1)
        write = _file(t, q, id, "new", expires_in=1) if saving else q.delete_file(old.id)
        count, saved = await race.run(p.purge_expired_files(before=t.clock.now), write)
        what = f"a purge of one file raced {'save_file' if saving else 'delete_file'}"
        t.same((await p.list_files(id)).data, [saved] if saving else [], f"list_files after {what}")
        if saving or count:
            t.same(count, 1, f"the count returned when {what}")
        if saving:
            content = await p.get_file_content(saved.id)
            t.same(content, f"new in {id!a}".encode(), f"the new file's content after {what}")
