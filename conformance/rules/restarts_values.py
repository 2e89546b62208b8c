"""Awkward values as the database holds them, and not as one provider object remembers them."""

from conformance.harness import Effort, Trial, rule
from conformance.harness.copying import copied
from conformance.harness.tables import awkward
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import WRITERS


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
    values = awkward.values_for(field for field in way.fields if t.claims(*field.needs))
    record = copied(writer.check_returned(await writer.write(copied(values)), values))
    await t.restart()
    async for call, read in writer.reads(record):
        t.same(read, record, f"{call} after a restart, of what {way.label} wrote")
