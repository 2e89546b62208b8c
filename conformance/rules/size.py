"""What is always held, the claimed limits at their edges, and records that outgrow a database."""

import json
from typing import Any

from conformance.harness import Effort, Trial, rule, samples
from conformance.harness.tables import awkward
from conformance.harness.tables.fields import CONTENT, METADATA, STATE, Field, Json, Text
from conformance.harness.tables.listings import LISTINGS, Listing, Messages
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import WRITERS, writers_of
from conformance.harness.watching import RETURN_TYPES
from conformance.interface import StorageLimitError

KIB, MIB = 2**10, 2**20
_PAST_A_DOCUMENT = 17 * MIB
"""Just more than a MongoDB document, a MySQL MEDIUMTEXT or a common packet limit holds."""
_STATE_WRITERS = writers_of(lambda field: field == STATE)


def _is_unbounded(field: Field) -> bool:
    return isinstance(field, Json) or (isinstance(field, Text) and field.longest is None)


def _unbounded_fields(way: type[Writer]) -> list[Field]:
    return list(filter(_is_unbounded, way.fields))


def _json_size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def _filling(field: Field, size: int, start: str = "", **members: object) -> Any:
    """A value for the field with this many bytes as compact JSON: `start`, and then ASCII."""

    def holding(text: str) -> Any:
        return field.around({"s": text, **members}) if isinstance(field, Json) else text

    return holding(start + awkward.ascii_of(size - _json_size(holding(start))))


def _filling_within_limit(t: Trial, field: Field, size: int) -> Any:
    """Or a refusal for the state's own limit would hide what the other fields do."""
    return _filling(
        field, min(size, t.capabilities.max_state_bytes - KIB) if field == STATE else size
    )


def _size_to_try(t: Trial, name: str) -> tuple[int, bool]:
    """The claimed limit and true, or a smaller size and false if the limit is too large to try."""
    limit: int = getattr(t.capabilities, name)
    if limit <= t.scaled(0, 128 * MIB, 10**9):
        return limit, True
    size = min(t.scaled(0, _PAST_A_DOCUMENT, 10**9), limit - KIB)
    t.verified_only(f"{name} is {limit:,}, and was verified only up to {size:,} bytes")
    return size, False


def _timeouts_for(size: int) -> float:
    return 1 + size / (32 * MIB)


@rule(
    "size.always-held",
    """A record whose texts and compact JSON come to 256 KiB of UTF-8 is always held. Tried with all
    but 1 KiB of that in one field, in characters of one to four bytes (a `state`: in ASCII).""",
    example='await p.create_task(agent_id="a", input="é" * 130_000)  # held',
    cases=writers_of(_is_unbounded),
    effort=Effort.STANDARD,
)
async def always_held(t: Trial, way: type[Writer]) -> None:
    """A column holds 64 KiB, or a guard measures JSON with `\\u` escapes or spaces. Measure the
    UTF-8 of `json.dumps(value, ensure_ascii=False, separators=(",", ":"))`."""
    for field in _unbounded_fields(way):
        writer = await way.open(t)  # Anew, or the fields of one record would add up.
        mixed = _filling(field, 255 * KIB, "é中😀" * 8000, items=[0] * 1500)
        await writer.holds({field.name: _filling(field, 255 * KIB) if field == STATE else mixed})


@rule(
    "size.large-pages",
    """A page holds its records however large they are together. Tried with records of 255 KiB: 68
    messages (17 MiB) and 5 of each other kind, and 68 of each at thorough effort.""",
    example="len((await p.get_messages(id)).data)  # 68, although they come to 17 MiB",
    cases=LISTINGS,
    effort=Effort.STANDARD,
)
async def large_pages(t: Trial, kind: type[Listing]) -> None:
    """The page is built as one document, as by MongoDB's `$facet`, or only the database's first
    batch is read."""
    listing = await kind.open(t)
    count = 68 if kind is Messages else t.scaled(5, 5, 68)
    metadata = _filling(METADATA, 255 * KIB)
    for _ in range(count):
        await listing.add(metadata=metadata)
    await listing.check(list(range(1, count + 1)), "of 255 KiB each", order="asc", limit=count)


@rule(
    "size.larger-records",
    """A larger record is held exactly or refused with `StorageLimitError`. Tried with 300 KiB in
    each field, 2 MiB of text as a message's or a result's `content`, and 17 MiB spread over a
    record's fields; at thorough effort, 17 MiB in each.""",
    example='await p.create_task(agent_id="a", input="x" * 2**25)  # whole, or StorageLimitError',
    cases=writers_of(_is_unbounded),
    effort=Effort.STANDARD,
)
async def larger_records(t: Trial, way: type[Writer]) -> None:
    """Measure the whole record before writing it, or turn the driver's "too large" into
    `StorageLimitError`. Never cut a value to fit."""
    writer, fields = await way.open(t), _unbounded_fields(way)
    for field in fields:
        # A message's text shares its name with its parts, so the 17 MiB below never reach it.
        sizes = [300 * KIB, 2 * MIB] if field == CONTENT else [300 * KIB]
        for size in t.scaled([], sizes, [300 * KIB, 2 * MIB, _PAST_A_DOCUMENT]):
            value = _filling(field, size)
            await writer.holds_or_refuses({field.name: value}, error=StorageLimitError)
    # Once a method is enough, and an update grows past the same size in the next rule.
    if way.label in RETURN_TYPES and not way.keeps_fields:
        named = {field.name: field for field in fields}
        share = _PAST_A_DOCUMENT // len(named)
        values = {name: _filling_within_limit(t, field, share) for name, field in named.items()}
        await writer.holds_or_refuses(values, error=StorageLimitError, every_read=False)


@rule(
    "size.growing-record",
    """That goes for a record that grows by updates too: after 11 MiB in one field, an update with
    6 MiB in another is held exactly or refused with `StorageLimitError`.""",
    example="""await p.update_conversation(id, state={"s": "x" * 11 * 2**20})
    await p.update_conversation(id, metadata={"s": "x" * 6 * 2**20})  # held or refused""",
    cases={label: way for label, way in WRITERS.items() if way.keeps_fields},
    effort=Effort.STANDARD,
)
async def growing_record(t: Trial, way: type[Writer]) -> None:
    """The guard looks at the fields given, but they share a document with those already stored.
    Turn the database's own refusal into `StorageLimitError` as well."""
    *_, first = (field for field in _unbounded_fields(way) if field != METADATA)
    sizes = {first: 11 * MIB, METADATA: 6 * MIB}
    for order in t.scaled([], [sizes], [sizes, dict(reversed(sizes.items()))]):
        writer = await way.open(t)
        for field, size in order.items():
            values = {field.name: _filling_within_limit(t, field, size)}
            await writer.holds_or_refuses(values, error=StorageLimitError, every_read=False)


async def _fill_and_empty(t: Trial) -> None:
    """Save files of different sizes, and remove each in another way."""
    p = t.provider
    conversation = await samples.conversation(p)
    await samples.file(p, content=b"1", conversation_id=conversation.id)
    await p.delete_file((await samples.file(p, content=b"22")).id)
    if t.claims("file_index"):
        await samples.file(p, content=b"4444", expires_at=samples.SOME_TIME)
        await p.purge_expired_files(before=samples.SOME_TIME)
    await p.delete_conversation(conversation.id)


@rule(
    "size.file-limit",
    """An empty store holds a file of exactly `max_file_bytes`, and a larger one raises
    `StorageLimitError`. A store whose files have all been removed is empty too. A limit over
    128 MiB is verified only up to 17 MiB; at thorough effort any limit is tried in full, up to
    1 GB.""",
    example="""content = bytes(p.capabilities().max_file_bytes + 1)
    await p.save_file(name="a", mime_type="a/b", content=content)  # StorageLimitError""",
    effort=Effort.STANDARD,
)
async def file_limit(t: Trial) -> None:
    """Refuse with `>`, not `>=`, and count a view's `nbytes`. Claim no more than the database holds
    once encoding and the row's other columns are added. If you keep a total, take a file off it
    however it goes: deleted, purged, or with its conversation."""
    size, is_limit = _size_to_try(t, "max_file_bytes")
    await _fill_and_empty(t)
    with t.patience(_timeouts_for(size)):
        if is_limit:
            too_large = [bytes(size + 1), memoryview(bytes(size // 8 * 8 + 8)).cast("Q")]
            writer = await WRITERS["save_file"].open(t)
            await writer.refuses(({"content": each} for each in too_large), StorageLimitError)
        content = awkward.bytes_of(size)
        saved = await samples.file(t.provider, content=content)
        what = f"a file of {size:,} bytes"
        t.same(saved.size, size, f"the size that save_file returned for {what}")
        t.same(await t.provider.get_file(saved.id), saved, f"get_file of {what}")
        t.same(await t.provider.get_file_content(saved.id), content, f"get_file_content of {what}")


@rule(
    "size.state-limit",
    """An empty store holds a state that is one ASCII string, 1 KiB under `max_state_bytes`. A state
    whose compact JSON has more bytes of UTF-8 than that raises `StorageLimitError`; any other large
    one is held exactly or refused with it. A limit over 128 MiB is verified only up to 17 MiB; at
    thorough effort any limit is tried in full, up to 1 GB.""",
    example="""state = {"s": "x" * p.capabilities().max_state_bytes}
    await p.update_conversation(id, state=state)  # StorageLimitError""",
    cases=_STATE_WRITERS,
    effort=Effort.STANDARD,
)
async def state_limit(t: Trial, way: type[Writer]) -> None:
    """Measure bytes of compact JSON, not characters, on create and on both kinds of update."""
    size, is_limit = _size_to_try(t, "max_state_bytes")
    writer = await way.open(t)
    with t.patience(_timeouts_for(size)):
        if is_limit:
            starts = ("", "é中😀\n" * 500)
            too_large = ({"title": "new", "state": _filling(STATE, size + 1, s)} for s in starts)
            await writer.refuses(too_large, StorageLimitError)
        await writer.holds({"state": _filling(STATE, size - KIB * is_limit)}, every_read=False)
        if is_limit:
            at_the_limit = {"state": _filling(STATE, size)}
            await writer.holds_or_refuses(at_the_limit, error=StorageLimitError, every_read=False)
