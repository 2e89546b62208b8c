"""Files: their records, content, parents and storage keys."""

import re
from array import array
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from conformance.harness import Lab, Trial, rule, samples, show
from conformance.harness.tables.readings import check_stored, check_written, page_of
from conformance.interface import FileRecord, Message, NotFoundError, ValidationError

_RANDOM_PART = 32


@rule(
    "files.save",
    """`save_file` stores `name`, `mime_type`, `conversation_id`, `message_id`, `user_id`,
    `agent_id`, `expires_at` and `metadata` under a new `id`, with `size` the content's length in
    bytes and `created_at` now. Left out, `metadata` is `{}` and the other optional fields are
    `None`. `get_file` and `list_files` give the same record. Saving or deleting a file leaves its
    conversation and its message alone.""",
    example="""
        f = await p.save_file(name="a.txt", mime_type="text/plain", content=b"hi")
        await p.get_file(f.id)  # equal to f; f.size is 2 and f.conversation_id is None
    """,
    cases={"required-fields": 0, "in-a-conversation": 1, "every-field": 2},
)
async def save(t: Trial, detail: int) -> None:
    """A field is missing from the insert or from one of the reads, or is filled in from the
    conversation. Map rows to records in one place."""
    p, parent = t.provider, await samples.full_conversation(t)
    message = await samples.message(p, parent.id)

    def fields() -> dict[str, Any]:
        given: dict[str, Any] = {"name": "../My Notes.TXT", "mime_type": "Text/X-Own; v=1"}
        if detail >= 1:
            given["conversation_id"] = parent.id
        if detail == 2:
            given |= {"message_id": message.id, "user_id": "ann", "agent_id": "helper"}
            given["metadata"] = samples.nested("metadata")
            given |= {"expires_at": samples.SOME_TIME} if t.claims("file_index") else {}
        return given

    for _ in range(2):
        now = t.clock.advance(ms=1234)
        saved = await p.save_file(**fields(), content="naïve".encode())
        chosen = {"id": saved.id, "storage_key": saved.storage_key}
        t.clock.advance(ms=1)
        expected = FileRecord(**fields(), **chosen, size=6, created_at=now)
        await check_written(t, saved, expected, "save_file")
    await p.delete_file(saved.id)
    for record in (parent, message):
        await check_stored(t, record, "after save_file and delete_file")


@rule(
    "files.content",
    """A file's `content` is `bytes`, a `bytearray` or a `memoryview`, and may be empty.
    `get_file_content` gives it back as `bytes`, as often as it is asked, and `size` counts
    them.""",
    example="""
        f = await p.save_file(name="a", mime_type="x/y", content=bytearray(b"\\x00\\xff"))
        await p.get_file_content(f.id)  # b"\\x00\\xff"
    """,
    cases={"bytes": bytes, "bytearray": bytearray, "memoryview": memoryview},
)
async def content(t: Trial, kind: Callable[[bytes], Any]) -> None:
    """Take `bytes(content)` first and measure that: a memoryview's `len` counts items. Store it as
    binary, and tell empty content from none with `is None`."""
    texts = [b"", b"\x00", bytes(range(256)), b" a\r\nb\n\x00\x00", b"\xef\xbb\xbfhi", b"\\x41"]
    given = [kind(each) for each in (*texts, t.random.randbytes(70_001))]
    if kind is memoryview:
        whole = memoryview(b"0123456789")
        given += [whole[2:5], whole[::2], memoryview(array("I", [1, 2, 3]))]
    for each in given:
        expected, what = bytes(each), f"content={show(each)}"
        saved = await samples.file(t.provider, content=each)
        await check_written(t, saved, replace(saved, size=len(expected)), f"save_file({what})")
        for _ in range(2):
            t.same(await t.provider.get_file_content(saved.id), expected, f"reading back {what}")


@rule(
    "files.delete",
    """`delete_file` removes the record and its content, and deleting it again does nothing. Other
    files stay, even with the same name or the same bytes.""",
    example="""
        await p.delete_file(f.id)
        await p.get_file(f.id), await p.get_file_content(f.id)  # None, None
    """,
)
async def delete(t: Trial) -> None:
    """Content is kept under the file's name or its hash, so that two files share it, or it outlives
    the record. Keep it under the `storage_key` or the id."""
    p, id = t.provider, (await samples.conversation(t.provider)).id
    message, contents = await samples.message(p, id), [b"same", b"same", b"other"]
    gone, *kept = [await samples.full_file(t, message, content=each) for each in contents]
    t.same(await p.get_file_content(gone.id), b"same", "the first of three files of one name")
    for when in ("after delete_file", "after a second delete_file"):
        await p.delete_file(gone.id)
        t.same(await p.get_file(gone.id), None, f"get_file {when}")
        t.same(await p.get_file_content(gone.id), None, f"get_file_content {when}")
        for file, expected in zip(kept, contents[1:], strict=True):
            t.same(await p.get_file(file.id), file, f"another file of that name {when}")
            t.same(await p.get_file_content(file.id), expected, f"another file's content {when}")
        if t.claims("file_index"):
            t.same(await p.list_files(id), page_of(kept, 100), f"list_files {when}")
    if t.claims("file_index"):
        purged = await p.purge_expired_files(before=samples.SOME_TIME)
        t.same(purged, 2, "the count of a purge, after one of three files was deleted")


@rule(
    "files.message-gives-conversation",
    """A file saved with a `message_id` belongs to that message's conversation, whether or not
    `conversation_id` is given.""",
    example="""
        f = await p.save_file(name="a", mime_type="x/y", content=b"", message_id=m.id)
        f.conversation_id  # m.conversation_id
    """,
)
async def message_gives_conversation(t: Trial) -> None:
    """Look the message up, and store its conversation's id with the file."""
    for parent in [await samples.conversation(t.provider) for _ in range(2)]:
        message = await samples.message(t.provider, parent.id)
        saved = await samples.file(t.provider, message_id=message.id)
        expected = replace(saved, conversation_id=parent.id, message_id=message.id)
        await check_written(t, saved, expected, "save_file with only a message_id")


@rule(
    "files.other-conversation",
    """Saving a file with a `message_id` and the id of another conversation is a `ValidationError`
    if both exist, and a `NotFoundError` if either does not. Nothing is stored.""",
    example="""
        await p.save_file(**required, message_id=m.id, conversation_id=other.id)  # ValidationError
    """,
)
async def other_conversation(t: Trial) -> None:
    """Two foreign keys do not show that the parents belong together. Compare the message's
    conversation with the one named, and if they differ, see whether the one named exists."""
    p = t.provider
    home, other, deleted = [(await samples.conversation(p)).id for _ in range(3)]
    message, former = [(await samples.message(p, home)).id for _ in range(2)]
    await p.delete_conversation(deleted)
    await p.delete_message(former)
    before = await samples.snapshot(t)
    t.clock.advance(1)
    for error, message_id, conversation_id, what in (
        (ValidationError, message, other, "a message and another conversation"),
        (NotFoundError, message, deleted, "a message and a deleted conversation"),
        (NotFoundError, message, "", 'a message and the conversation ""'),
        (NotFoundError, former, home, "a deleted message and its conversation"),
        (NotFoundError, former, other, "a deleted message and another conversation"),
    ):
        call = samples.file(p, message_id=message_id, conversation_id=conversation_id)
        await t.raises(error, call, f"save_file naming {what}")
        t.same(await samples.snapshot(t), before, f"the store after save_file naming {what}")


_EXTENSIONS = {
    "a.txt": ".txt",
    "Photo.JPeG": ".JPeG",
    "a.tar.gz": ".gz",
    "a.7": ".7",
    "a..z0Z9": ".z0Z9",
    ".bashrc": ".bashrc",
    "dir/é b.md": ".md",
    "line\nbreak.md": ".md",
    "a." + "x" * 16: "." + "x" * 16,
    **dict.fromkeys(["a." + "x" * 17, "txt", "a.", "a.txt.", "a.t-t", "a.t_t", "a.t t"], ""),
    **dict.fromkeys(["a.txt ", "a.txt\n", "a.d/b", "a.txt/", "../../etc/passwd"], ""),
    **dict.fromkeys(["a.é", "a.\N{ARABIC-INDIC DIGIT THREE}", "a.\N{KELVIN SIGN}"], ""),
}


@rule(
    "files.storage-key",
    """A file's `storage_key` starts with 32 characters of `A-Za-z0-9_-`. If the text after the last
    dot of its name is 1 to 16 ASCII letters and digits, a dot and that very text follow. Otherwise
    nothing follows.""",
    example="""
        (await p.save_file(name="a.tar.gz", **rest)).storage_key  # 32 characters, then ".gz"
        (await p.save_file(name="a.t-t", **rest)).storage_key  # only the 32 characters
    """,
)
async def storage_key(t: Trial) -> None:
    r"""Use `re.search(r"\.[A-Za-z0-9]{1,16}\Z", name)`. `splitext` and `Path.suffix` skip a leading
    dot, `isalnum` and `\w` accept more than ASCII, and `$` matches before a newline."""
    for name, extension in _EXTENSIONS.items():
        key = (await samples.file(t.provider, name=name)).storage_key
        if not re.fullmatch(rf"[A-Za-z0-9_-]{{{_RANDOM_PART}}}{re.escape(extension)}", key):
            t.fail(
                f"wrong storage_key for a file named {name!r}",
                expected=f"32 characters of A-Za-z0-9_-, then {extension or 'nothing'}",
                actual=show(key),
            )


@rule(
    "files.storage-key-random",
    """The 32 characters of a `storage_key` are random: they do not follow from the file, the time
    or a counter. The kit saves the same file 12 times in each of two stores.""",
    example="first.storage_key != second.storage_key  # even for the same name and bytes",
)
def storage_key_random(lab: Lab) -> None:
    """A key that can be guessed gives the file away. Use `secrets.token_urlsafe(24)`."""
    seen: set[str] = set()

    async def save_twelve(t: Trial) -> None:
        keys = [(await samples.file(t.provider)).storage_key[:_RANDOM_PART] for _ in range(12)]
        # A few places may be fixed, as in a UUID's hex.
        varying = sum(len(set(place)) > 1 for place in zip(*keys, strict=False))
        if varying < 28 or len(set(keys) - seen) < len(keys):
            expected = "keys that differ all along, and from those of another store"
            t.fail("storage keys are not random", expected=expected, actual=show(keys))
        seen.update(keys)

    for _ in range(2):
        with lab.trial() as trial:
            trial.run(save_twelve(trial))


async def _delete_file(t: Trial, message: Message) -> None:
    for parent in ({}, {"message_id": message.id}):
        file = await samples.file(t.provider, content=b"doomed", **parent)
        await t.provider.delete_file(file.id)


async def _delete_conversation(t: Trial, message: Message) -> None:
    p, former = t.provider, await samples.message(t.provider, message.conversation_id)
    await samples.file(p, content=b"one", conversation_id=message.conversation_id)
    await samples.file(p, content=b"two", message_id=message.id)
    await samples.file(p, content=b"three", message_id=former.id)
    await p.delete_message(former.id)
    await p.delete_conversation(message.conversation_id)


async def _refuse_parents(t: Trial, message: Message) -> None:
    p = t.provider
    other, deleted = await samples.conversation(p), await samples.conversation(p)
    await p.delete_conversation(deleted.id)
    await p.delete_message((former := await samples.message(p, other.id)).id)
    for parents in (
        {"conversation_id": deleted.id},
        {"message_id": former.id},
        {"message_id": message.id, "conversation_id": other.id},
        {"message_id": message.id, "conversation_id": deleted.id},
    ):
        call = samples.file(p, content=b"refused", **parents)
        await t.raises((NotFoundError, ValidationError), call, f"a file with wrong {[*parents]}")


async def _refuse_fields(t: Trial, message: Message) -> None:
    odd: list[dict[str, Any]] = [
        {"name": ""},
        {"mime_type": ""},
        {"name": "n" * 501},
        {"user_id": "u" * 256},
    ]
    odd += [{"name": "\ud800"}, {"mime_type": "a\x00"}]
    odd += [{"metadata": {"a": value}} for value in ({1}, 2**64, "\ud800", {"\x00": 1})]
    for fields in odd:
        with suppress(ValidationError):
            held = await samples.file(t.provider, content=b"odd", message_id=message.id, **fields)
            await t.provider.delete_file(held.id)


@rule(
    "files.no-orphaned-content",
    """No content outlives its record: deleting a file or its conversation frees it, and a refused
    file leaves none behind. The kit can see this only through `store.count_contents_with`.""",
    example="""
        await p.save_file(**required, conversation_id="unknown")  # NotFoundError; no bytes stay
    """,
    cases={
        "delete_file": _delete_file,
        "delete_conversation": _delete_conversation,
        "refused-parent": _refuse_parents,
        "refused-field": _refuse_fields,
    },
)
async def no_orphaned_content(t: Trial, act: Callable[[Trial, Message], Awaitable[None]]) -> None:
    """Content is written before the record is accepted, and not removed when it is refused; or a
    cascade deletes the records and not the bytes that are kept elsewhere."""
    await samples.file(t.provider, content=b"a bystander")
    t.same(await t.count_contents(), 1, "the contents held, with one file saved")
    await act(t, await samples.message(t.provider, (await samples.conversation(t.provider)).id))
    t.same(await t.count_contents(), 1, "the contents held, with only the first file left")
