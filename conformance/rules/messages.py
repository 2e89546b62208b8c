"""Messages: what they do to their conversation and files, and paging by cursor."""

from itertools import product
from typing import Any

from msgspec.structs import replace

from conformance.harness import Effort, Trial, rule, samples
from conformance.harness.tables.readings import check_page, check_stored, check_written, page_of
from conformance.interface import Message, NotFoundError, ValidationError

_CURSORS = {"before": "before", "after": "after"}


@rule(
    "messages.create",
    """`create_message` stores `conversation_id`, `role`, `content` (a string or a list of parts),
    `name`, `tool_calls`, `tool_call_id`, `files` and `metadata` under a new `id`, with `created_at`
    and `updated_at` both now. Any `role` will do. Left out, `metadata` is `{}` and the other
    optional fields are `None`. `get_message` and `get_messages` give the same record.""",
    example="""
        m = await p.create_message(conversation_id=c.id, role="user", content="hi")
        await p.get_message(m.id)  # equal to m; m.tool_calls is None and m.metadata is {}
    """,
    cases={"required-fields": False, "every-field": True},
)
async def create(t: Trial, full: bool) -> None:
    """A field is missing from the insert or from one of the reads, or `role` is checked against a
    list. Map rows to records in one place."""
    parent = await samples.conversation(t.provider)

    def fields(role: str) -> dict[str, Any]:
        optional = {
            "content": [{"type": "text", "text": "hi"}, samples.nested("part")],
            "name": "search",
            "tool_calls": [samples.nested("tool_calls")],
            "tool_call_id": "call_1",
            "files": [samples.nested("files"), {"id": "no such file"}],
            "metadata": samples.nested("metadata"),
        }
        required = {"conversation_id": parent.id, "role": role, "content": "hi"}
        return required | optional if full else required

    for role in ("user", "user", "assistant", "system", "tool", "Night Editor"):
        now = t.clock.advance(ms=1234)
        created = await t.provider.create_message(**fields(role))
        expected = Message(**fields(role), id=created.id, created_at=now, updated_at=now)
        t.clock.advance(ms=1)
        await check_written(t, created, expected, f"create_message with the role {role!r}")


@rule(
    "messages.touch-conversation",
    """Creating a message sets its conversation's `updated_at` to the message's `created_at`, also
    if the clock has gone back. It changes no other field, and no other conversation.""",
    example="""
        m = await p.create_message(conversation_id=c.id, role="user", content="hi")
        (await p.get_conversation(c.id)).updated_at  # m.created_at
    """,
)
async def touch_conversation(t: Trial) -> None:
    """Write the message's own time to the conversation, together with the insert, and keep any
    index on `updated_at` in step."""
    p, parent = t.provider, await samples.full_conversation(t)
    t.clock.advance(1)
    other = await samples.conversation(p, title="other")
    for role, seconds in (("user", 2), ("assistant", 0.001), ("tool", 1), ("system", -1.5)):
        now = t.clock.advance(seconds)
        await samples.message(p, parent.id, role=role)
        t.clock.advance(ms=1)
        when = f"after a message with the role {role!r}"
        page = await p.get_conversations(order_by="updated_at")
        check_page(t, page, "title", page_of([parent.title, "other"], 20), f"the list {when}")
        await check_stored(t, replace(parent, updated_at=now), when)
    await check_stored(t, other, "after messages in another conversation")
    await samples.message(p, parent.id)
    now = t.clock.advance(1)
    await p.update_conversation(parent.id)
    t.same((await p.get_conversation(parent.id)).updated_at, now, "updated_at after an update")


@rule(
    "messages.one-time",
    """A new message's `created_at` and its conversation's `updated_at` are the same instant even
    while the clock runs, in what `create_message` returns and in what is stored.""",
    example="(await p.get_conversation(c.id)).updated_at == m.created_at  # on a running clock too",
)
async def one_time(t: Trial) -> None:
    """The clock is read once for the message and again for the conversation. Read it once."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    with t.clock.running():
        created = await samples.message(p, id)
    await check_stored(t, created, "after create_message on a running clock")
    updated_at = (await p.get_conversation(id)).updated_at
    t.same(updated_at, created.created_at, "the conversation's updated_at, against the message's")


@rule(
    "messages.leave-conversation",
    """Updating or deleting a message leaves its conversation alone, `updated_at` included.""",
    example="await p.update_message(m.id, content='edited')  # c.updated_at is as it was",
)
async def leave_conversation(t: Trial) -> None:
    """Only `create_message` writes to the conversation. Do not derive its `updated_at` from the
    messages that remain."""
    p, parent = t.provider, await samples.full_conversation(t)
    expected = replace(parent, updated_at=t.clock.advance(1))
    message = await samples.message(p, parent.id)
    t.clock.advance(1)
    await p.update_message(message.id, content="edited", metadata={"edited": True})
    await check_stored(t, expected, "after update_message")
    await p.delete_message(message.id)
    await check_stored(t, expected, "after delete_message")


@rule(
    "messages.delete",
    """`delete_message` removes that message from every read and from `total`, and leaves the
    others as they are. Deleting it again does nothing.""",
    example="""
        await p.delete_message(m.id)
        await p.get_message(m.id)  # None
    """,
)
async def delete(t: Trial) -> None:
    """A stored count or a list of ids is not brought up to date, or is lowered twice."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    kept = [await samples.message(p, id, content=f"m{n}") for n in range(4)]
    for place in (1, 2):
        gone = kept.pop(place)
        t.clock.advance(1)
        for when in ("after delete_message", "after a second delete_message"):
            await p.delete_message(gone.id)
            t.same(await p.get_message(gone.id), None, f"get_message {when}")
            t.same(await p.get_messages(id), page_of(kept, 100), f"get_messages {when}")
        kept.append(await samples.message(p, id, content="newer"))
        t.same(await p.get_messages(id), page_of(kept, 100), "get_messages after one more")


@rule(
    "messages.delete-keeps-files",
    """Deleting a message keeps its files, with their content, in the conversation. Their
    `message_id` becomes `None`, and nothing else about them or about other files changes.""",
    example="""
        await p.delete_message(m.id)
        (await p.get_file(f.id)).message_id  # None; conversation_id is as it was
    """,
)
async def delete_keeps_files(t: Trial) -> None:
    """The key from files to messages must be ON DELETE SET NULL, not CASCADE. Without foreign keys,
    clear `message_id` on all of that message's files, and only those."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    doomed, other = await samples.message(p, id), await samples.message(p, id)
    files = [await samples.full_file(t, doomed), await samples.file(p, message_id=doomed.id)]
    bystander = await samples.full_file(t, other)
    await check_stored(t, files[0], "before delete_message")
    t.clock.advance(1)
    await p.delete_message(doomed.id)
    for file in files:
        expected = replace(file, conversation_id=id, message_id=None)
        await check_stored(t, expected, "after the file's message was deleted")
        t.same(await p.get_file_content(file.id), b"bytes", "the content of that file")
    await check_stored(t, bystander, "after another message was deleted")


@rule(
    "messages.delete-with-many-files",
    """Deleting a message clears `message_id` on all its files, however many. The kit tries 110.""",
    example="await p.delete_message(m.id)  # no file names m afterwards",
    effort=Effort.STANDARD,
)
async def delete_with_many_files(t: Trial) -> None:
    """The delete looks its files up with a paged read, and so clears only the first page."""
    p = t.provider
    id = (await samples.message(p, (await samples.conversation(p)).id)).id
    files = await samples.in_bulk(110, lambda n: samples.file(p, message_id=id, content=b""))
    await p.delete_message(id)
    stored = await samples.in_bulk(110, lambda n: p.get_file(files[n].id))
    cleared = sum(file is not None and file.message_id is None for file in stored)
    t.same(cleared, 110, "how many of the 110 files are kept with no message_id")


async def _check_cursor_page(
    t: Trial, history: list[Message], side: str, place: int, **query: Any
) -> None:
    """`history` is in ascending order, and the cursor is at `place` in it."""
    cursor = history[place]
    outward = history[:place][::-1] if side == "before" else history[place + 1 :]
    contents = [each.content for each in outward]
    expected = page_of(contents, query.get("limit", 100), query.get("offset", 0))
    if (side == "before") == (query.get("order", "asc") == "asc"):
        expected.data.reverse()
    page = await t.provider.get_messages(cursor.conversation_id, **{side: cursor.id}, **query)
    arguments = "".join(f", {name}={value!r}" for name, value in query.items())
    what = f"get_messages({side}={cursor.content}{arguments}), of m1 to m{len(history)}"
    check_page(t, page, "content", expected, what)


_MILLISECONDS = {
    "distinct-times": (1, 2, 3, 4, 5, 6),
    "equal-times": (1, 1, 1, 1, 1, 1),
    "clock-went-back": (2, 2, 3, 1, 1, 2),
}


@rule(
    "messages.cursor",
    """`before` or `after`, a message's id, narrows `get_messages` to the messages that come before
    or after that one in ascending order, and `total` counts those. `offset` and `limit` count
    outward from the cursor, so a page holds the nearest messages. `order` only arranges the
    page.""",
    example="""
        await p.get_messages(c.id, before=m6.id, limit=2)  # m4, m5 of m1 to m6; total is 5
        await p.get_messages(c.id, after=m1.id, limit=2, order="desc")  # m3, m2
    """,
    cases={
        f"{side}-{name}": (side, times)
        for side, (name, times) in product(_CURSORS, _MILLISECONDS.items())
    },
    all_at_quick=True,
)
async def cursor(t: Trial, case: tuple[str, tuple[int, ...]]) -> None:
    """Compare the pair (`created_at`, insertion) with the cursor's, since either alone loses or
    repeats messages. Read away from the cursor, take the page, and only then apply `order`."""
    p, (side, times) = t.provider, case
    id, elsewhere = [(await samples.conversation(p)).id for _ in range(2)]
    start, places = t.clock.now, sorted(range(6), key=times.__getitem__)
    created = []
    for n, ms in enumerate(times):
        t.clock.move_to(start)
        t.clock.advance(ms=ms)
        created.append(await samples.message(p, id, content=f"m{places.index(n) + 1}"))
        if n == 2:
            await samples.message(p, elsewhere, content="elsewhere")
            await p.delete_message((await samples.message(p, id, content="deleted")).id)
    t.clock.advance(1)
    await p.update_message(created[2].id, metadata={"edited": True})
    history = [created[n] for n in places]
    for place in range(6):
        await _check_cursor_page(t, history, side, place)
        for order, (limit, offset) in product(("asc", "desc"), ((2, 0), (2, 1), (3, 3))):
            query = {"order": order, "limit": limit, "offset": offset}
            await _check_cursor_page(t, history, side, place, **query)
    await _check_cursor_page(t, history, side, 3, limit=0)
    await _check_cursor_page(t, history, side, 3, limit=5000, order="desc")


@rule(
    "messages.cursor-in-long-history",
    """A cursor works anywhere in a long conversation. With one, `limit` still defaults to 100 and
    has no cap. The kit tries 130 messages, and 1,100 at thorough effort.""",
    example="await p.get_messages(c.id, before=newest.id)  # the 100 just before it",
    effort=Effort.STANDARD,
)
async def cursor_in_long_history(t: Trial) -> None:
    """The cursor is looked for in one page of messages, or ties are sorted as text ("10" < "9")."""
    id, count = (await samples.conversation(t.provider)).id, t.scaled(130, 130, 1100)
    history = [await samples.message(t.provider, id, content=f"m{n + 1}") for n in range(count)]
    for side, place in product(_CURSORS, (0, 9, 110, count - 1)):
        await _check_cursor_page(t, history, side, place)
        await _check_cursor_page(t, history, side, place, limit=count, order="desc")


@rule(
    "messages.both-cursors",
    """Giving `get_messages` both `before` and `after` is a `ValidationError`, whether or not they
    name messages.""",
    example="await p.get_messages(c.id, after=m1.id, before=m3.id)  # ValidationError",
)
async def both_cursors(t: Trial) -> None:
    """Check this with the other arguments, before any look-up, and with `is not None`: the empty
    string is a cursor too."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    first, _, last = [(await samples.message(p, id)).id for _ in range(3)]
    for after, before in ((first, last), (first, first), ("", last), (first, ""), ("", "")):
        call = p.get_messages(id, after=after, before=before)
        await t.raises(ValidationError, call, f"both after={after!r} and before={before!r}")


@rule(
    "messages.foreign-cursor",
    """A cursor that is not a message of this conversation is a `NotFoundError`, be it another
    conversation's message or a deleted one.""",
    example="await p.get_messages(c.id, after=message_elsewhere.id)  # NotFoundError",
    cases=_CURSORS,
)
async def foreign_cursor(t: Trial, side: str) -> None:
    """Look the cursor up by its id and this conversation's, even when the page will be empty."""
    p = t.provider
    id, elsewhere, empty = [(await samples.conversation(p)).id for _ in range(3)]
    foreign, deleted = await samples.message(p, elsewhere), await samples.message(p, id)
    await samples.message(p, id)
    await p.get_messages(id, **{side: deleted.id})
    await p.delete_message(deleted.id)
    tries = {
        "another conversation's message": (id, foreign.id, 100),
        "another conversation's message, with limit=0": (id, foreign.id, 0),
        "another conversation's message, in an empty conversation": (empty, foreign.id, 100),
        "a deleted message": (id, deleted.id, 100),
    }
    for what, (listed, cursor_id, limit) in tries.items():
        call = p.get_messages(listed, limit=limit, **{side: cursor_id})
        await t.raises(NotFoundError, call, f"`{side}` naming {what}")
