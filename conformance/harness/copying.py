"""A deep copy that is quick on records and JSON, which rules copy by the thousand."""

from copy import copy, deepcopy
from datetime import datetime
from types import NoneType
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

_IMMUTABLE = frozenset({str, int, float, bool, bytes, NoneType, datetime})


def copied[T](value: T) -> T:
    """As `copy.deepcopy`, which it leaves every other type to."""
    duplicate: T = _copied(value, {})
    return duplicate


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if id(value) in memo:
        return memo[id(value)]
    kind = type(value)
    if kind is dict or kind is list:
        memo[id(value)] = duplicate = value.copy()
        for key, item in value.items() if kind is dict else enumerate(value):
            if type(item) not in _IMMUTABLE:
                duplicate[key] = _copied(item, memo)
    elif isinstance(value, Struct):
        memo[id(value)] = duplicate = copy(value)
        for name in value.__struct_fields__:
            if type(item := getattr(value, name)) not in _IMMUTABLE:
                force_setattr(duplicate, name, _copied(item, memo))
    else:
        duplicate = deepcopy(value, memo)
    return duplicate
