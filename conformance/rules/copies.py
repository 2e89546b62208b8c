"""Nothing that a caller holds is shared with the store, or with another caller."""

from math import nan
from typing import Any

from msgspec import Struct

from conformance.harness import Trial, rule, samples, show
from conformance.harness.copying import copied
from conformance.harness.tables.fields import Json, Time
from conformance.harness.tables.invocations import AREAS, Area, valid_calls_on
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import WRITERS
from conformance.interface import UNSET

_SCRIBBLE = "changed by the caller"


def _scribble(value: object) -> None:
    """Change, in place, all that can be changed: at every depth, and every field of a record."""
    if isinstance(value, Struct):
        for name in value.__struct_fields__:
            _scribble(getattr(value, name))
            setattr(value, name, _SCRIBBLE)
    elif isinstance(value, dict):
        for item in value.values():
            _scribble(item)
        value[_SCRIBBLE] = True
    elif isinstance(value, list):
        for item in value:
            _scribble(item)
        value.append(_SCRIBBLE)


def _nested_values(way: type[Writer]) -> dict[str, Any]:
    return {field.name: field.around(samples.nested(field.name)) for field in way.fields_of(Json)}


@rule(
    "copies.arguments",
    """The provider never changes its arguments. Changing one after the call, at any depth, changes
    neither what is stored nor what the call returned.""",
    example="""c = await p.create_conversation(agent_id="a", state=(state := {"list": [1]}))
    state["list"].append(2)
    (await p.get_conversation(c.id)).state  # {"list": [1]}""",
    cases=WRITERS,
)
async def arguments(t: Trial, way: type[Writer]) -> None:
    """`dict(value)` copies one level only. Keep and return what `conformance.normalize_json` gives,
    and build new events and comments instead of filling in the caller's."""
    writer = await way.open(t)
    unruly = {1: [nan, UNSET, (), samples.SOME_TIME], "gone": UNSET, "$a.b": "\x00"}
    uncut = samples.SOME_TIME.replace(microsecond=1)
    to_convert = {field.name: field.around(copied(unruly)) for field in way.fields_of(Json)}
    to_convert |= {field.name: uncut for field in way.fields_of(Time) if t.claims(*field.needs)}
    empty = {field.name: field.container() for field in way.fields_of(Json)}
    for values in (to_convert, _nested_values(way), empty):
        await writer.prepare()
        call = writer.invocation(values)
        before = repr(call)
        written = writer.record_in(await call.on(t.provider))
        t.same(repr(call), before, f"{way.label} changed its arguments")
        expected = copied(written)
        t.remark("the caller changes the arguments in place")
        for argument in (*call.positional.values(), *call.named.values()):
            _scribble(argument)
        t.same(written, expected, f"what {way.label} returned, after its arguments were changed")
        async for how, read in writer.reads(expected):
            t.same(read, expected, f"{how}, after the arguments of {way.label} were changed")


@rule(
    "copies.results",
    """Changing anything inside what a write or a read returned, at any depth, changes neither what
    is stored nor another result. That goes for an empty default such as `metadata` too.""",
    example="""(await p.get_conversation(id)).state["list"].append(2)
    (await p.get_conversation(id)).state  # as it was""",
    cases=WRITERS,
)
async def results(t: Trial, way: type[Writer]) -> None:
    """The provider hands out the object that it stores or caches, or a shallow copy of it. Return a
    deep copy from every method, and never one shared `{}`."""
    writer = await way.open(t)
    for values in ({}, _nested_values(way), {}):
        written = await writer.write(copied(values))
        expected = copied(writer.check_returned(written, values))
        if _SCRIBBLE in repr(expected):
            t.fail(f"{way.label} returned a changed default", expected="{}", actual=show(expected))
        changed = way.label
        t.remark(f"the caller changes what {changed} returned, in place")
        _scribble(written)
        async for how, read in writer.reads(expected, times=2):
            t.same(read, expected, f"{how}, after what {changed} returned was changed")
            changed = how
            t.remark(f"the caller changes what {changed} returned, in place")
            _scribble(read)


@rule(
    "copies.every-call",
    """Of every method, reads included: it leaves its arguments alone, its result shares nothing
    with the store or with the result of the same call made again, and later writes do not change
    it.""",
    example="""page = await p.get_conversations()
    page.data.clear()
    (await p.get_conversations()).data  # as it was""",
    cases=AREAS,
)
async def every_call(t: Trial, area: Area) -> None:
    """A list, a page or a summary is cached or is the store's own, or an argument is sorted or
    emptied in place. Build each result anew."""
    ids = await samples.family(t)
    calls = [call for call in await valid_calls_on(t, ids) if Area.of(call.method) == area]
    kept = []
    # Reads go first and removals last, so that each call finds its record.
    for call in sorted(calls, key=lambda call: (not call.is_read, call.is_removal)):
        before = repr(call)
        returned = await call.on(t.provider)
        t.same(repr(call), before, f"{call.method} changed its arguments")
        expected = copied(returned)
        if call.method.startswith("update"):  # Its result has fields that it was not given.
            what = f"the caller changed what {call.method} returned"
            async with samples.changing_nothing(t, ids, what):
                t.remark(what)
                _scribble(returned)
        else:
            kept.append((call.method, returned, expected))
        if call.is_read:
            second = await call.on(t.provider)
            t.remark(f"the caller changes what {call.method} returned, in place")
            _scribble(second)
            t.same(await call.on(t.provider), expected, f"{call.method}, called again")
    for method, returned, expected in kept:
        t.same(returned, expected, f"an earlier result of {method}, after later calls")


@rule(
    "copies.file-content",
    """Changing a `bytearray`, or the buffer of a `memoryview`, after `save_file` leaves the file
    alone.""",
    example="""f = await p.save_file(name="a", mime_type="a/b", content=(buffer := bytearray(b"a")))
    buffer[0] = 0
    await p.get_file_content(f.id)  # b"a\"""",
)
async def file_content(t: Trial) -> None:
    """Store `bytes(content)`. A read-only view still shows changes to the buffer behind it."""
    buffers = [bytearray(b"original") for _ in range(3)]
    contents = (buffers[0], memoryview(buffers[1]), memoryview(buffers[2]).toreadonly())
    for buffer, content in zip(buffers, contents, strict=True):
        saved = await samples.file(t.provider, content=content)
        t.same(bytes(content), b"original", "save_file changed its content argument")
        t.remark("the caller overwrites the buffer")
        buffer[:] = b"SCRIBBLE"
        what = f"get_file_content, after the {type(content).__name__} was overwritten"
        t.same(await t.provider.get_file_content(saved.id), b"original", what)
