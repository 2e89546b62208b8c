"""What a write returns, how absent values read, and what a refused write leaves behind."""

from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from conformance.harness import Trial, rule, samples
from conformance.harness.copying import copied
from conformance.harness.tables.fields import Field, Json, Text, Time
from conformance.harness.tables.writer import Values, Writer
from conformance.harness.tables.writers import WRITERS, writers_of


def _good_values(t: Trial, way: type[Writer], mark: str) -> dict[str, Any]:
    """A value for every field, each unlike the others."""

    def good(n: int, field: Field) -> object:
        if isinstance(field, Json):
            return field.around({f"{mark} {field.name}": n})
        return (
            samples.SOME_TIME + timedelta(n) if isinstance(field, Time) else f"{mark} {field.name}"
        )

    return {f.name: good(n, f) for n, f in enumerate(way.fields) if t.claims(*f.needs)}


@rule(
    "updates.returns-what-is-read",
    """A write returns its record with each field as given, and exactly what every get and list
    gives straight afterwards.""",
    example="""c = await p.create_conversation(agent_id="a", title="t")
    c == await p.get_conversation(c.id)  # True""",
    cases=WRITERS,
    all_at_quick=True,
)
async def returns_what_is_read(t: Trial, way: type[Writer]) -> None:
    """A column is missing or swapped in one query, or the write returns its arguments instead of
    what it stored."""
    writer = await way.open(t)
    await writer.holds({})
    values = _good_values(t, way, "new")
    await writer.holds(values)
    for name, value in _good_values(t, way, "lone").items():
        await writer.holds({name: value})


def _empty_values(field: Field) -> list[tuple[object, object]]:
    """Each empty value that the field takes, with how it reads back."""
    if isinstance(field, Text):
        return [] if field.empty == "refused" else [("", "" if field.empty == "kept" else None)]
    if not isinstance(field, Json):
        return []
    if field.container is dict:
        return [({}, {})]
    read: object = None if field.name == "files" else []
    return [([], read), ((), read)]


@rule(
    "updates.absent-values",
    """An optional text given as `""` reads as `None`, and so does `files=[]`. `tool_calls=[]` and
    `usage={}` stay as they are, and so do an empty `content` and `input`. A value that is not
    given, or given as `None`, reads as `None` (`metadata`, `state` and `data` as `{}`). An empty
    `agent_id` of a file reads as `None` or raises `ValidationError`.""",
    example='(await p.create_conversation(agent_id="a", title="")).title  # None',
    cases=writers_of(_empty_values),
)
async def absent_values(t: Trial, way: type[Writer]) -> None:
    """`value or None` is right for optional texts and `files`, and wrong for every other field."""
    writer = await way.open(t)
    good = _good_values(t, way, "some")
    for field in way.fields:
        for empty, read in _empty_values(field):
            if way.keeps_fields:
                await writer.write({field.name: good[field.name]})
            is_either = field.name == "agent_id" or (field.name, empty) == ("content", ())
            check = writer.holds_or_refuses if is_either else writer.holds
            await check({field.name: empty}, {field.name: read})
    if not way.keeps_fields:
        await writer.write(good)
        given = {name for name, _ in writer.invocation({}).parameters() if "." not in name}
        optional = [name for name in good if name not in given | way.always_given]
        absent: Values = {n: {} if n in ("metadata", "state", "data") else None for n in optional}
        await writer.holds({}, absent)
        if not way.always_given:
            await writer.holds(dict.fromkeys(optional), absent)


@rule(
    "updates.empty-stays",
    """An update leaves the empty values of other fields as they are: a message's `content=""` and
    `tool_calls=[]`, and a task's `input=""`.""",
    example="""m = await p.create_message(**required, tool_calls=[])
    (await p.update_message(m.id, metadata={"a": 1})).tool_calls  # []""",
)
async def empty_stays(t: Trial) -> None:
    """The update builds its result, or the new row, with `value or None`."""
    p = t.provider
    parent = await samples.conversation(p)
    message = await samples.message(p, parent.id, content="", tool_calls=[])
    task = await samples.task(p, input="")
    for kind, created in (("message", message), ("task", task)):
        expected = replace(copied(created), metadata={"a": 1})
        updated = await p.call(f"update_{kind}", created.id, metadata={"a": 1})
        t.same(updated, expected, f"update_{kind} with only metadata")
        t.same(await p.call(f"get_{kind}", created.id), expected, f"get_{kind} after that update")


@rule(
    "updates.refused-changes-nothing",
    """A refused write changes nothing: not its other fields, not the rest of its batch, not a
    parent's `updated_at`. The provider keeps working.""",
    example="""await p.update_conversation(id, title="new", state={"a": {1}})  # ValidationError
    (await p.get_conversation(id)).title  # as it was""",
    cases=WRITERS,
)
async def refused_changes_nothing(t: Trial, way: type[Writer]) -> None:
    """Check and convert every argument before the first write, and roll back on any error."""
    writer = await way.open(t)
    await writer.write(_good_values(t, way, "old"))
    good = _good_values(t, way, "new")
    bad: list[tuple[str, object]] = [(f.name, f.around({"a": {1}})) for f in way.fields_of(Json)]
    bad += [(name, 7) for name in good if name not in ("id", "task_id")]
    await writer.refuses((good | {name: value} for name, value in bad))
    await writer.holds(good)
