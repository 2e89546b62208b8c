"""Equality as the contract means it, and where two values first differ."""

from datetime import datetime, timedelta
from functools import cache
from types import NoneType
from typing import Any, NamedTuple, get_args
from unicodedata import normalize

from msgspec import Struct

from conformance.harness.flags import FIELD_FLAGS
from conformance.harness.showing import printable, show
from conformance.interface import TaskStatus

# Two of the same one of these types are the same if they are `==`.
_SCALARS = frozenset({str, int, float, bool, bytes, NoneType})
_STATUSES = get_args(TaskStatus)


class Difference(NamedTuple):
    path: str
    expected: str
    actual: str

    def under(self, step: str) -> Difference:
        return self._replace(path=step + self.path)


def difference(actual: object, expected: object, claimed: frozenset[str]) -> Difference | None:
    """Stricter than `==`: types are plain, a bool is no number, and a time is in UTC.

    Looser too: `1.0` may return as `1`, and the fields of flags not `claimed` are not read.
    """
    kind = type(expected)
    if kind in _SCALARS and type(actual) is kind and actual == expected:
        return None
    if kind is float or kind is int:
        same = _same_number(actual, expected)
    elif isinstance(expected, datetime):
        same = (
            isinstance(actual, datetime)
            and actual.utcoffset() == timedelta(0)
            and actual == expected
        )
    elif kind is str and isinstance(actual, datetime):
        return Difference("", f"the str {show(expected)}", f"the datetime {show(actual)}")
    elif isinstance(expected, str) and expected in _STATUSES:
        same = isinstance(actual, str) and actual == expected  # It may be an enum of the author's.
    elif type(actual) is not kind:
        same = False
    elif isinstance(expected, Struct):
        return _in_record(actual, expected, claimed)
    elif kind is dict:
        return _in_dict(actual, expected, claimed)
    elif kind is list or kind is tuple:
        return _in_list(actual, expected, claimed)
    elif kind is str or kind is bytes:
        return _in_text(actual, expected)
    else:
        same = actual == expected
    return None if same else Difference("", show(expected), show(actual))


def _same_number(actual: Any, expected: Any) -> bool:
    if type(actual) not in (int, float):
        return False
    try:
        return bool(expected == (float(actual) if type(expected) is float else actual))
    except OverflowError:
        return False


def _in_record(actual: Any, expected: Struct, claimed: frozenset[str]) -> Difference | None:
    for name in _fields_to_read(type(expected), claimed):
        got, wanted = getattr(actual, name), getattr(expected, name)
        if type(wanted) is int and type(got) is float:  # Only inside JSON is a number a number.
            return Difference(f".{name}", show(wanted), show(got))
        found = difference(got, wanted, claimed)
        if found and not _is_equal_subclass(got, wanted, name):
            return found.under(f".{name}")
    return None


def _is_equal_subclass(actual: object, expected: object, field: str) -> bool:
    """Only JSON must be of plain types: a size, say, may be a driver's subclass of int."""
    return (
        type(expected) in (str, int)
        and field != "content"
        and isinstance(actual, type(expected))
        and not isinstance(actual, bool)
        and actual == expected
    )


@cache
def _fields_to_read(kind: type[Struct], claimed: frozenset[str]) -> list[str]:
    flags = {name: FIELD_FLAGS.get((kind, name)) for name in kind.__struct_fields__}
    return [name for name, flag in flags.items() if flag is None or flag in claimed]


def _in_dict(actual: Any, expected: Any, claimed: frozenset[str]) -> Difference | None:
    if actual.keys() != expected.keys():
        missing = [key for key in expected if key not in actual]
        extra = [key for key in actual if key not in expected]
        return Difference(
            "",
            show(expected) + (f", with the keys {show(missing)}" if missing else ""),
            show(actual) + (f", with the extra keys {show(extra)}" if extra else ""),
        )
    if odd := [key for key in actual if type(key) is not str and isinstance(key, str)]:
        return Difference("", "keys of type str", f"the key {show(odd[0])}")
    for key, item in expected.items():
        if found := difference(actual[key], item, claimed):
            return found.under(f"[{show(key)}]")
    return None


def _in_list(actual: Any, expected: Any, claimed: frozenset[str]) -> Difference | None:
    if len(actual) != len(expected):
        return Difference("", _counted(expected), _counted(actual))
    kinds = list(map(type, expected))
    if _SCALARS.issuperset(kinds) and list(map(type, actual)) == kinds and actual == expected:
        return None
    for index, (mine, theirs) in enumerate(zip(actual, expected, strict=True)):
        if found := difference(mine, theirs, claimed):
            # A short list of labels says more whole than its first wrong item does.
            if len(expected) <= 6 and type(theirs) in (str, int) and len(show(theirs)) < 40:
                return Difference("", show(expected), show(actual))
            return found.under(f"[{index}]")
    return None


def _counted(items: Any) -> str:
    return f"{len(items):,} item{'s' * (len(items) != 1)}: {show(items)}"


def _in_text(actual: Any, expected: Any) -> Difference:
    if max(len(actual), len(expected)) <= 72:
        if type(expected) is str and normalize("NFC", actual) == normalize("NFC", expected):
            # The two spellings of an accent print alike.
            return Difference("", printable(ascii(expected)), printable(ascii(actual)))
        return Difference("", show(expected), show(actual))
    start = 0
    for block in (4096, 1):
        while actual[start : start + block] == expected[start : start + block]:
            start += block
    return Difference(
        "",
        *(
            f"{show(text)}, from index {start:,} on {show(text[start : start + 20])}"
            for text in (expected, actual)
        ),
    )
