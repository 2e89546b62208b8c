"""JSON values that need no converting, recognised and copied without a Python step per item."""

import gc
import sys
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

MAX_DEPTH = 64
INT64 = range(-(2**63), 2**63)
PLAIN_TYPES = frozenset({dict, list, str, int, float, bool, type(None)})

_SPAN = 7
"""The most levels that one type describes to msgspec. Its size doubles with each."""
_Int64 = Annotated[int, Meta(ge=INT64[0], le=INT64[-1])]
_Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
_SCALAR = str | _Int64 | _Finite | bool | None


def contains[Text: (bytes, str)](text: Text, part: Text) -> bool:
    """`part in text`. CPython's backward search is several times faster on encoded values."""
    return text.rfind(part) >= 0


def plain_copy(value: object) -> Any:
    """A copy of a value that has no cycle. Raises `ValueError` unless it is surely plain.

    Texts are not looked into, and are shared with the original.
    """
    level = [value]
    deeper: list[list[object]] = []
    for depth in range(MAX_DEPTH):
        if not PLAIN_TYPES.issuperset(map(type, level)):
            break
        if depth and not depth % _SPAN:
            deeper.append(level)
        # The referents of plain lists and dicts are their items.
        level = gc.get_referents(*level)
        if not level:
            if not deeper:
                return _checked_copies([value], depth + 1)[0]
            for items in ([value], *deeper):
                _checked_copies(items, _SPAN)
            return msgspec.to_builtins(value)
    raise ValueError("not a plain value")


def _checked_copies(items: list[object], levels: int) -> Any:
    """Check the keys and the numbers in this many levels. What lies below them is not copied."""
    return msgspec.convert((items,), _holder(levels)).items


@cache
def _holder(levels: int) -> Any:
    """msgspec prepares a type anew for each conversion, unless it is a struct's field."""
    item: Any = plain_type(levels, below=Any)
    return msgspec.defstruct("Holder", [("items", list[item])], array_like=True)


def plain_type(levels: int, below: Any = _SCALAR) -> Any:
    """Plain JSON with this many levels of containers. msgspec takes no type that holds itself."""
    item: Any = below
    for _ in range(levels):
        item = _SCALAR | list[item] | dict[str, item]
    return item
