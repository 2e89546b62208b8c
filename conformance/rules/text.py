"""Text fields: what they always hold, and what they may refuse."""

from contextlib import suppress

from conformance.harness import Trial, rule, samples, show
from conformance.harness.tables import awkward
from conformance.harness.tables.fields import Text
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import writers_of
from conformance.interface import ValidationError

_EMOJI = (0x1F300, 0x1F9FF)
_ANY_TEXT = writers_of(lambda field: isinstance(field, Text))
_BOUNDED_TEXT = writers_of(lambda field: isinstance(field, Text) and field.longest)


@rule(
    "text.exact",
    """Every text field reads back exactly as written: spaces, line ends, control characters,
    accents in either Unicode form, emoji, quotes, and text that looks like JSON, a number, a date
    or an escape.""",
    example='(await p.create_conversation(agent_id="a", title="42")).title  # "42"',
    cases=_ANY_TEXT,
)
async def exact(t: Trial, way: type[Writer]) -> None:
    """Something trims, normalises or parses the text. Bind it as a parameter to a plain text column
    in UTF-8, and never guess on reading whether a value is JSON."""
    writer = await way.open(t)
    names = [field.name for field in way.fields_of(Text)]
    for text in (*awkward.LOOKALIKES, *awkward.ODD_TEXTS, *awkward.START_OF_HEADING_TEXTS):
        await writer.holds(dict.fromkeys(names, text))


@rule(
    "text.lengths",
    """These lengths, in code points, are always held: 500 for a title and a file's name; 255 for
    `agent_id`, `user_id`, `mime_type`, and a message's `name` and `tool_call_id`; 2,000 for
    `callback_url`; 128 for a lease's `key` and `owner`; 64 for a task's `conversation_id`, a
    comment's ids, and an event's `type` and `run_id`; 50 for a `role`.""",
    example='await p.create_conversation(agent_id="a", title="😀" * 500)  # held',
    cases=_BOUNDED_TEXT,
)
async def lengths(t: Trial, way: type[Writer]) -> None:
    """The limit is off by one, or counts bytes or UTF-16 units. Count code points, as `len`
    does."""
    writer = await way.open(t)
    for field in way.fields_of(Text):
        if field.longest:
            await writer.holds({field.name: awkward.text_of(field.longest - 1) + " "})
            await writer.holds({field.name: awkward.text_of(field.longest, *_EMOJI)})


@rule(
    "text.too-long",
    """A text longer than its field's length is held exactly or refused with `ValidationError`; it
    is never cut. Tried: one more letter, one more space, and 10,000 letters.""",
    example='await p.create_conversation(agent_id="a", title="x" * 501)  # whole, or an error',
    cases=_BOUNDED_TEXT,
)
async def too_long(t: Trial, way: type[Writer]) -> None:
    """Check the length yourself. `varchar(n)` drops extra spaces silently and raises the driver's
    error for the rest, and an index may refuse a long value."""
    writer = await way.open(t)
    for field in way.fields_of(Text):
        if field.longest:
            full = awkward.text_of(field.longest)
            for text in (f"{full}x", f"{full} ", awkward.text_of(10_000)):
                await writer.holds_or_refuses({field.name: text})


@rule(
    "text.nul-held",
    """A title, a message's `name` and `content`, a file's `name`, a task's `input` and `error`, and
    a result's `content` hold U+0000 and U+0001. Each may count twice toward the length, so a title
    of 250 of them is held, and one of 251 or 500 is held exactly or refused.""",
    example='(await p.create_task(agent_id="a", input="a\\x00b")).input  # "a\\x00b"',
    cases=writers_of(lambda field: isinstance(field, Text) and field.holds_nul),
)
async def nul_held(t: Trial, way: type[Writer]) -> None:
    """If the database has no U+0000, escape it and the escape character too, on every write, and
    undo that in one pass on every read."""
    writer = await way.open(t)
    for field in way.fields_of(Text):
        if not field.holds_nul:
            continue
        for text in awkward.NUL_TEXTS:
            await writer.holds({field.name: text})
        if field.longest:
            half, odd = divmod(field.longest, 2)
            await writer.holds({field.name: ("\x00\x01" * half)[:half] + "x" * odd})
            for text in ("\x00" * (half + 1), "\x01" * field.longest):
                await writer.holds_or_refuses({field.name: text})


@rule(
    "text.nul-elsewhere",
    """In every other text field, a comment's, an event's and a lease's among them, U+0000 is held
    exactly or refused with `ValidationError`.""",
    example='await p.create_conversation(agent_id="a\\x00b")  # held, or ValidationError',
    cases=writers_of(lambda field: isinstance(field, Text) and not field.holds_nul),
)
async def nul_elsewhere(t: Trial, way: type[Writer]) -> None:
    """Refuse U+0000 before the driver does, and never strip it or cut the text there."""
    writer = await way.open(t)
    for field in way.fields_of(Text):
        if not field.holds_nul:
            for text in awkward.NUL_TEXTS:
                await writer.holds_or_refuses({field.name: text})


@rule(
    "text.lone-surrogate",
    """In any text field a lone surrogate is held exactly or refused with `ValidationError`. Either
    way, gets and lists go on working.""",
    example='await p.create_task(agent_id="a", input="x\\ud83d")  # held, or ValidationError',
    cases=_ANY_TEXT,
)
async def lone_surrogate(t: Trial, way: type[Writer]) -> None:
    """It has no UTF-8 form. Try `text.encode()` first, and turn its error into `ValidationError`;
    do not encode with `errors="replace"`."""
    writer = await way.open(t)
    for field in way.fields_of(Text):
        for text in awkward.LONE_SURROGATES:
            await writer.holds_or_refuses({field.name: text})


@rule(
    "text.lease-claims",
    """`renew_lease` and `release_lease` take a `key` or `owner` with U+0000 or a lone surrogate for
    just that text, which holds no lease, or refuse it with `ValidationError`.""",
    needs="leases",
    example='await p.release_lease(key="key\\x00", owner="o")  # False, or ValidationError',
)
async def lease_claims(t: Trial) -> None:
    """Check `key` and `owner` in renew and release just as in acquire."""
    await samples.lease(t.provider)
    holder = {"key": samples.LEASE_KEY, "owner": samples.LEASE_OWNER}
    for method, nothing in (("renew_lease", None), ("release_lease", False)):
        for name, real in holder.items():
            for text in (f"{real}\x00", f"{real}\ud83d"):
                with suppress(ValidationError):
                    answer = await t.provider.call(method, **holder | {name: text})
                    t.same(answer, nothing, f"{method} with {name}={show(text)}")
