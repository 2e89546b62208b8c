"""Awkward values as the database holds them, and not as one provider object remembers them."""

from copy import deepcopy
from typing import Any

from conformance.harness import Effort, Trial, awkward, rule, samples
from conformance.harness.fields import Field, Json, Text
from conformance.harness.writer import Writer
from conformance.harness.writers import WRITERS

_AWKWARD_JSON = {
    "$a.b": [awkward.MIXED, *awkward.LOOKALIKES, None],
    "": {"$ref": "x", "$id": 1},
    "numbers": [2**63 - 1, 0.1 + 0.2, 1e23, True, 1],
}


def _awkward_value(field: Field) -> Any:
    if isinstance(field, Json):
        return field.around(_AWKWARD_JSON)
    if isinstance(field, Text):
        return awkward.MIXED if field.holds_nul else awkward.MIXED.replace("\x00", "")
    return samples.SOME_TIME


@rule(
    "restarts.every-field",
    """Each field reads back the same after a restart, whether a create or an update wrote it: also
    with U+0000, escapes, keys that hold `$` or `.`, 64-bit ints, and text that looks like JSON or a
    date.""",
    needs="persistent",
    example="""c = await p.create_conversation(agent_id="a", title="a\\x00b")
    # after a restart, get_conversation(c.id) == c""",
    cases=WRITERS,
    effort=Effort.STANDARD,
)
async def every_field(t: Trial, way: type[Writer]) -> None:
    """A cache hid what storing does to the value. Compare the encoding with the decoding."""
    writer = await way.open(t)
    values = {field.name: _awkward_value(field) for field in way.fields if t.claims(*field.needs)}
    record = deepcopy(writer.check_returned(await writer.write(deepcopy(values)), values))
    await t.restart()
    async for call, read in writer.reads(record):
        t.same(read, record, f"{call} after a restart, of what {way.label} wrote")
