"""Round trips of generated JSON, text, times and bytes through every field."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from conformance.harness import Effort, Lab, RuleFailure, Trial, rule, samples
from conformance.harness.clock import cut
from conformance.harness.copying import copied
from conformance.harness.generated.transcripts import Transcript
from conformance.harness.tables.fields import Field, Json, Text, Time
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import WRITERS
from conformance.interface import normalize_json

type RoundTrip = Callable[[Trial, Transcript, Any], Coroutine[Any, Any, None]]

_EXAMPLES = {Effort.STANDARD: 20, Effort.THOROUGH: 500}


def _written_and_read(field: Field, value: Any) -> tuple[Any, Any]:
    if isinstance(field, Json):
        return field.around(value), field.around(normalize_json(value))
    if isinstance(field, Text):
        text = value if field.holds_nul else value.replace("\x00", "\x01")
        return text, text
    return value, cut(value)


async def _through_one_field(
    way: type[Writer], field: Field, t: Trial, transcript: Transcript, value: Any
) -> None:
    given, expected = _written_and_read(field, value)
    writer = await way.open(t)
    written = await writer.write({field.name: copied(given)})
    transcript.same(written, expected, f"{field.name} from {way.label}", field=field.name)
    async for call, read in writer.reads(written):
        what = f"{field.name} from {call}, after {way.label}"
        transcript.same(read, expected, what, field=field.name)


def _search(lab: Lab, strategy: Any, *round_trips: RoundTrip) -> None:
    """Each round trip has a store of its own, so that a failure shrinks and replays alone."""
    from conformance.harness.generated.generating import search

    def check(value: Any) -> None:
        for round_trip in round_trips:
            transcript = None
            try:
                with lab.trial() as t:
                    transcript = Transcript(t)
                    t.run(round_trip(t, transcript, value))
            except RuleFailure as error:
                error.failure.snippet = transcript.program() if transcript else None
                raise

    search(lab, strategy, check, examples=_EXAMPLES[lab.settings.effort])


def _through_every_field(lab: Lab, kind: type[Field], strategy: Any) -> None:
    """All values go through one store, which is quick. Only a failure is worth a store for each."""
    from conformance.harness.generated.generating import replayable, search

    values: list[Any] = []
    search(lab, strategy, values.append, examples=_EXAMPLES[lab.settings.effort])
    suspects: list[RoundTrip] = []

    async def write_all(t: Trial, way: type[Writer], fields: list[Field]) -> None:
        suspects[:] = [partial(_through_one_field, way, field) for field in fields]
        writer = await way.open(t)
        for value in values:
            pairs = {field.name: _written_and_read(field, value) for field in fields}
            await writer.holds(*({name: it[side] for name, it in pairs.items()} for side in (0, 1)))

    try:
        with lab.trial() as t:
            for way in WRITERS.values():
                if fields := [f for f in way.fields_of(kind) if t.claims(*way.needs, *f.needs)]:
                    t.run(write_all(t, way, fields))
    except RuleFailure as error:
        _search(lab, strategy, *suspects)
        raise replayable(error, lab.settings) from None  # It takes more than one write to show.


@rule(
    "generated.json",
    """Any value that a JSON field must hold reads back as `normalize_json` gives it: in every such
    field, on create and on update, from the write and from every read. Tried with 20 generated
    values, and with 500 at thorough effort.""",
    example='(await p.create_conversation(agent_id="a", state=s)).state == normalize_json(s)',
    effort=Effort.STANDARD,
)
def json_values(lab: Lab) -> None:
    """The snippet shows the smallest value that comes back wrong. Follow it through your encoding,
    the database and your decoding."""
    from conformance.harness.generated.value_strategies import json_objects

    _through_every_field(lab, Json, json_objects)


@rule(
    "generated.text",
    """Any text that a text field must hold reads back exactly: in every such field, on create and
    on update, from the write and from every read. Tried with 20 generated texts, and with 500 at
    thorough effort.""",
    example='(await p.create_conversation(agent_id="a", title=text)).title == text',
    effort=Effort.STANDARD,
)
def text_values(lab: Lab) -> None:
    """The snippet shows the shortest text that comes back wrong. Suspect an escape that is not
    undone exactly, or the column's character set."""
    from conformance.harness.generated.value_strategies import texts

    _through_every_field(lab, Text, texts)


@rule(
    "generated.times",
    """Any time from 1970 to 9999, in any zone, reads back in UTC and cut to milliseconds, in every
    time field. Tried with 20 generated times, and with 500 at thorough effort.""",
    example="(await p.update_task(id, started_at=at)).started_at  # at, in UTC and cut",
    effort=Effort.STANDARD,
)
def time_values(lab: Lab) -> None:
    """A time that is off by one millisecond went through a float. Convert with integers."""
    from conformance.harness.generated.value_strategies import times

    _through_every_field(lab, Time, times)


async def _through_a_file(t: Trial, transcript: Transcript, content: bytes) -> None:
    saved = await samples.file(t.provider, content=content)
    transcript.same(saved, len(content), "size from save_file", field="size")
    transcript.same(await t.provider.get_file_content(saved.id), content, "get_file_content")


@rule(
    "generated.bytes",
    """Any bytes read back exactly as a file's content, with their number as its `size`. Tried with
    20 generated contents, and with 500 at thorough effort.""",
    example="await p.get_file_content(saved.id) == content",
    effort=Effort.STANDARD,
)
def byte_values(lab: Lab) -> None:
    """The content passes through text somewhere. Store it in a binary column."""
    from conformance.harness.generated.value_strategies import contents

    _search(lab, contents, _through_a_file)
