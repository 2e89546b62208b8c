"""Values that databases, drivers and escaping schemes are known to damage."""

from collections.abc import Iterable
from functools import cache
from random import Random
from typing import Any

from conformance.harness.samples import SOME_TIME
from conformance.harness.tables.fields import Field, Json, Text

LOOKALIKES = (
    "42",
    "007",
    "1e3",
    "null",
    "true",
    '{"a":1}',
    "[1, 2]",
    '"quoted"',
    "2020-01-02T03:04:05.678Z",
    "$title",
    "\\u0000 \\\\u0000 \\ud83d \\x00 \\0 \\n \\",
)
"""Each is a trap only as a whole value: JSON, a number, a date, a field path, escapes."""

ODD_TEXTS = (
    " ",
    " padded\t ",
    "\ufeffa\r\nb\rc\x02\x1f\x7f\x85\u2028\ufffd\uffff\n",
    "e\u0301 \u00e9 \ufb01 İıß 中 😀 \U0010ffff",
    "'; -- \" %s %_ ? :a $1 {0} <b>&amp; ../a/b\\c",
)

NUL_TEXTS = ("a\x00b", "\x00", "\x01\x00 \x010 \x011 \x01\x01 \\u0000 \\\x00 \x00")
START_OF_HEADING_TEXTS = ("\x01", "\x010 \x011 \x01\x01 \x01\x02")
"""U+0001 is the usual escape for U+0000, so it must survive with no U+0000 in sight as well."""

LONE_SURROGATES = ("x\ud83d", "\udcc3\udca9 \ude00\ud83d")

MIXED = "a\x00\x01\x010 \\u0000 é😀 "
"""For a field that holds U+0000: shows a value that is escaped twice, or unescaped twice."""


def values_for(fields: Iterable[Field]) -> dict[str, Any]:
    """For each field, one value that it must hold and that gathers many traps."""

    def value_for(field: Field) -> object:
        if isinstance(field, Json):
            numbers = [2**63 - 1, 2**53 + 1, 0.1 + 0.2, 1e23, True, 1]
            odd_keys = {"$a.b": [MIXED, *LOOKALIKES, None], "": {"$ref": "x", "$id": 1}}
            return field.around({field.name: numbers, **odd_keys})
        if isinstance(field, Text):
            text = field.name + (MIXED if field.holds_nul else MIXED.replace("\x00", ""))
            counted_twice = text.count("\x00") + text.count("\x01") if field.holds_nul else 0
            return text.rjust((field.longest or 300) - counted_twice, "Z")
        return SOME_TIME

    return {field.name: value_for(field) for field in fields}


@cache
def text_of(length: int, first: int = 0x61, last: int = 0x7A) -> str:
    """Code points in this range that do not compress, the same on every run."""
    return "".join(map(chr, Random(length).choices(range(first, last + 1), k=length)))


def bytes_of(size: int) -> bytes:
    """Quick to make at any size. The period is prime, so that misplaced chunks show."""
    return _repeated(Random(0).randbytes(min(size, 65_521)), size)


def ascii_of(size: int) -> str:
    return _repeated(text_of(3989), size)


def _repeated[Text: (bytes, str)](block: Text, size: int) -> Text:
    length = len(block) or 1
    return block[:0].join([block] * (size // length) + [block[: size % length]])
