"""How single values are written to columns and read from them, odd old ones included."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

encode_json = msgspec.json.Encoder().encode
decode_json = msgspec.json.Decoder().decode

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_INT64 = range(-(2**63), 2**63)
_NUMBER_SHAPES = bytes.maketrans(b"123456789]}", b"000000000,,")
_LONG_NUMBER = b"0" * len(str(2**63))


class Codec(ABC):
    """One database's form of the values that the two store differently."""

    @abstractmethod
    def dump_time(self, moment: datetime) -> object: ...

    @abstractmethod
    def dump_list(self, texts: list[str]) -> object:
        """The argument of `= ANY($n)`."""

    def dump_text(self, text: str) -> str:
        """For the text columns that hold U+0000."""
        return text

    def load_text(self, stored: str) -> str:
        return stored

    def dump_json(self, value: object) -> str:
        return encode_json(value).decode()

    def load_json(self, stored: str | None) -> Any:
        """The value as JavaScript would read it, or `None` if it is not JSON."""
        if stored is None:
            return None
        try:
            try:
                value = decode_json(stored)
            except msgspec.DecodeError:
                # JavaScript writes lone surrogates as escapes, which only this parser takes.
                return map_leaves(json.loads(stored), _as_double)
            if isinstance(value, str) or not may_hold_huge_int(stored.encode()):
                return value
            return map_leaves(value, _as_double)
        except (ValueError, RecursionError):
            return None


def number_shapes(json_text: bytes) -> bytes:
    """The text with every digit as `0` and every end of an item as `,`, for quick searches."""
    return json_text.translate(_NUMBER_SHAPES)


def may_hold_huge_int(json_text: bytes) -> bool:
    return _LONG_NUMBER in number_shapes(json_text)


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value with every key and scalar converted."""
    if isinstance(value, dict):
        return {convert(key): map_leaves(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, convert) for item in value]
    return convert(value)


def _as_double(leaf: Any) -> Any:
    """We store no integer past 64 bits, so such a one is a JavaScript double in full digits."""
    if isinstance(leaf, int) and leaf not in _INT64:
        leaf = float(str(leaf))
    return None if isinstance(leaf, float) and not math.isfinite(leaf) else leaf


@lru_cache(maxsize=8)  # A record repeats its time, and so does a burst of writes.
def iso_time(moment: datetime) -> str:
    """A UTC time in JavaScript's 24 characters."""
    return moment.isoformat(timespec="milliseconds")[:23] + "Z"


def load_time(stored: object) -> datetime | None:
    """A time or its ISO text, in UTC and cut to milliseconds; `None` if it is neither."""
    try:
        moment = datetime.fromisoformat(stored) if isinstance(stored, str) else stored
        if not isinstance(moment, datetime):
            return None
        if moment.tzinfo is not UTC:
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    if excess := moment.microsecond % 1000:
        return moment.replace(microsecond=moment.microsecond - excess)
    return moment
