"""`normalize_json`: the Python form of `JSON.parse(JSON.stringify(value))`."""

import math
from datetime import UTC, datetime
from typing import Any

import msgspec

from conformance.interface.errors import ValidationError
from conformance.interface.plain_json import INT64, MAX_DEPTH, contains, plain_copy
from conformance.interface.unset import UNSET

_encode = msgspec.json.Encoder().encode


def normalize_json(value: object, *, name: str = "value") -> Any:
    """Return a deep copy of `value` as a JSON field reads back.

    Raises `ValidationError`, with the path from `name` to the culprit, for what JSON cannot
    carry and for what some database cannot hold: an integer past 64 bits, a lone surrogate,
    U+0000 in a key, and nesting past 64 levels.
    """
    return normalize_and_encode(value, name)[0]


def normalize_and_encode(value: object, name: str) -> tuple[Any, bytes]:
    """What `normalize_json` returns, and its compact JSON."""
    try:
        encoded = _encode(value)  # It refuses a cycle, and a lone surrogate.
        if not contains(encoded, b"\\u0000"):
            return plain_copy(value), encoded
    except TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError:
        pass  # The walk below converts the value, or says exactly what is wrong with it.
    try:
        copy = _walk(value, [])
    except _Refusal as refusal:
        path = "".join(f"[{step!r:.40}]" for step in reversed(refusal.steps))
        raise ValidationError(f"{name}{path} {refusal}") from None
    return copy, _encode(copy)


class _Refusal(Exception):
    """Collects the path on its way up, so that good values pay nothing for it."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.steps: list[object] = []


def _walk(value: object, parents: list[int]) -> Any:
    if isinstance(value, str):
        return _text(value)
    if value is None or value is UNSET:
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, int):
        number = int.__int__(value)
        if number not in INT64:
            raise _Refusal("is an integer past signed 64 bits; store it as a string")
        return number
    if isinstance(value, float):
        return float.__float__(value) if math.isfinite(value) else None
    if isinstance(value, dict | list | tuple):
        return _container(value, parents)
    if isinstance(value, datetime):
        return _timestamp(value)
    raise _Refusal(f"is of type {type(value).__name__}, which JSON cannot carry")


def _container(value: dict[Any, Any] | list[Any] | tuple[Any, ...], parents: list[int]) -> Any:
    if id(value) in parents:
        raise _Refusal("contains itself")
    if len(parents) == MAX_DEPTH:
        raise _Refusal(f"is nested more than {MAX_DEPTH} levels deep")
    parents.append(id(value))
    step: object = None
    try:
        if isinstance(value, dict):
            members: dict[str, Any] = {}
            for step, item in value.items():
                if item is UNSET:
                    members.pop(_key(step), None)
                else:
                    members[_key(step)] = _walk(item, parents)
            return members
        items = []
        for step, item in enumerate(value):  # noqa: B007 (the handler below reads it)
            items.append(_walk(item, parents))
        return items
    except _Refusal as refusal:
        refusal.steps.append(step)
        raise
    finally:
        parents.pop()


def _key(key: object) -> str:
    if isinstance(key, str):
        if "\x00" in key:
            raise _Refusal("has U+0000 in its key")
        return _text(key)
    if isinstance(key, int) and not isinstance(key, bool):
        return int.__repr__(key)
    raise _Refusal(f"has a key of type {type(key).__name__}; a key is a str or an int")


def _text(text: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise _Refusal(f"has a lone surrogate at index {error.start}") from None
    return str.__str__(text)


def _timestamp(moment: datetime) -> str:
    if moment.utcoffset() is None:
        raise _Refusal("is a datetime without a zone; use datetime.now(UTC)")
    try:
        utc = moment.astimezone(UTC)
    except OverflowError:
        raise _Refusal("is outside the years 1 to 9999 in UTC") from None
    return utc.isoformat(timespec="milliseconds").removesuffix("+00:00") + "Z"
