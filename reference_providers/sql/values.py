"""How single values are written to columns and read from them, odd old ones included."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from conformance.interface.plain_json import INT64, contains, plain_type

type StoredJson = bytes | str | None
"""Bytes wherever the database can give them, since decoding a text that is not ASCII is slow."""

encode_json = msgspec.json.Encoder().encode
_ANY = msgspec.json.Decoder()
# As quick, but it refuses an integer past 64 bits, and so needs no search for one.
_USUAL = msgspec.json.Decoder(plain_type(levels=8))
_parse_time = datetime.fromisoformat

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_LONG_NUMBER = b"0" * len(str(2**63))


def load_json(stored: StoredJson) -> Any:
    """The value as JavaScript would read it, or `None` if it is not JSON."""
    if stored is None:
        return None
    try:
        return _USUAL.decode(stored)
    except msgspec.DecodeError, UnicodeDecodeError:
        return _load_unusual(stored.encode() if isinstance(stored, str) else stored)


def _load_unusual(encoded: bytes) -> Any:
    try:
        try:
            value = _ANY.decode(encoded)
        except msgspec.DecodeError, UnicodeDecodeError:
            # JavaScript writes lone surrogates as escapes, which only this parser takes.
            return map_leaves(json.loads(encoded.decode(errors="replace")), _as_double)
        return map_leaves(value, _as_double) if _may_hold_huge_int(encoded) else value
    except ValueError, RecursionError:
        return None


def load_lines(stored: bytes, *kinds: type) -> list[Any]:
    """Many values of these kinds. Raises `ValueError` or msgspec's error if any may be odd."""
    try:
        values = _USUAL.decode_lines(stored)
    except msgspec.ValidationError:
        values = _ANY.decode_lines(without_huge_ints(stored))
    if not set(map(type, values)).issubset(kinds):
        raise ValueError("not of its column's kind")
    return values


def without_huge_ints(stored: bytes) -> bytes:
    if _may_hold_huge_int(stored):
        raise ValueError("may need converting")
    return stored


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

    @abstractmethod
    def dump_json(self, value: object) -> bytes | str: ...

    load_json = staticmethod(load_json)


def _may_hold_huge_int(json_text: bytes) -> bool:
    return contains(json_text.translate(_DIGITS_TO_ZERO), _LONG_NUMBER)


def map_leaves(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value with every key and scalar converted."""
    if isinstance(value, dict):
        return {convert(key): map_leaves(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, convert) for item in value]
    return convert(value)


def _as_double(leaf: Any) -> Any:
    """We store no integer past 64 bits, so such a one is a JavaScript double in full digits."""
    if isinstance(leaf, int) and leaf not in INT64:
        leaf = float(str(leaf))
    return None if isinstance(leaf, float) and not math.isfinite(leaf) else leaf


@lru_cache(maxsize=8)  # A record repeats its time, and so does a burst of writes.
def iso_time(moment: datetime) -> str:
    """A UTC time in JavaScript's 24 characters."""
    return moment.isoformat(timespec="milliseconds")[:23] + "Z"


def load_time(stored: Any) -> datetime | None:
    """A time or its ISO text, in UTC and cut to milliseconds; `None` if it is neither."""
    try:
        moment: datetime = _parse_time(stored) if type(stored) is str else stored
        if moment.tzinfo is not UTC:
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except AttributeError, ValueError, OverflowError:
        return None
    if excess := moment.microsecond % 1000:
        return moment.replace(microsecond=moment.microsecond - excess)
    return moment
