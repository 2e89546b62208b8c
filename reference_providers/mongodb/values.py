"""Values between Python and BSON: size limits on the way in, plain JSON on the way out."""

import base64
import gc
import math
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import bson
from bson import CodecOptions, DatetimeConversion, DatetimeMS, Int64, ObjectId, json_util
from bson.raw_bson import RawBSONDocument

from conformance.interface import StorageLimitError
from conformance.interface.plain_json import PLAIN_TYPES, contains

type Document = dict[str, Any]

MIB = 1024 * 1024
MAX_DOCUMENT_BYTES = 16 * MIB - 1024  # Leaves room for the fields that we add later.
BATCH_BYTES = 8 * MIB

# Times are decoded without a zone, because `instant` adds one faster than the driver does.
DECODED: CodecOptions[Any] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_AUTO, unicode_decode_error_handler="replace"
)
UNDECODED = DECODED.with_options(document_class=RawBSONDocument)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LATEST = datetime.max.replace(microsecond=999_000, tzinfo=UTC)
_MILLISECONDS_IN_400_YEARS = 146_097 * 86_400_000
_ALWAYS_PLAIN = PLAIN_TYPES - {float}


def encode(what: str, document: Document) -> RawBSONDocument:
    """The document as it is sent, so that its size is known before anything is written."""
    encoded = bson.encode(document)
    if len(encoded) > MAX_DOCUMENT_BYTES:
        raise StorageLimitError(
            f"{what} is {len(encoded)} bytes of BSON; the limit is {MAX_DOCUMENT_BYTES}"
        )
    return RawBSONDocument(encoded)


def decode(document: RawBSONDocument) -> Document:
    encoded = bytes(document.raw)
    has_ref = contains(encoded, b"$ref\x00")
    # The one-call decoder makes a DBRef of `$ref` with `$id`, and forgets a `$db` that is null.
    decoded: Document = _inflate(document) if has_ref else bson.decode(encoded, DECODED)
    return decoded


def _inflate(value: Any) -> Any:
    if isinstance(value, RawBSONDocument):
        return {key: _inflate(item) for key, item in value.items()}
    return [_inflate(item) for item in value] if isinstance(value, list) else value


def batches[T](
    items: Iterable[T], size_of: Callable[[T], int], budget: int = BATCH_BYTES
) -> Iterator[list[T]]:
    """Runs of items whose sizes fit the budget. A larger item goes alone."""
    batch: list[T] = []
    used = 0
    for item in items:
        size = size_of(item)
        if batch and used + size > budget:
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += size
    if batch:
        yield batch


def instant(stored: Any) -> datetime:
    """A stored time in UTC: the nearest that Python holds, or the epoch if it is no time."""
    if type(stored) is datetime:
        return _EPOCH + (stored - _NAIVE_EPOCH)
    if isinstance(stored, DatetimeMS):
        return _EARLIEST if int(stored) < 0 else _LATEST
    try:
        parsed = datetime.fromisoformat(stored)
        parsed = parsed.replace(microsecond=parsed.microsecond // 1000 * 1000)
        return parsed.astimezone(UTC) if parsed.tzinfo else instant(parsed)
    except TypeError, ValueError, OverflowError:
        return _EPOCH


def optional_instant(stored: Any) -> datetime | None:
    return None if stored is None else instant(stored)


def json_object(stored: Any) -> Document:
    return json_value(stored) if stored and type(stored) is dict else {}


def json_array(stored: Any) -> list[Any] | None:
    return json_value(stored) if type(stored) is list else None


def json_value(stored: Any) -> Any:
    """A decoded value as plain JSON. Most already are, which is seen without a step per item."""
    level = [stored]
    while level:
        for item in [item for item in level if type(item) not in _ALWAYS_PLAIN]:
            if type(item) is not float or item - item:  # Only a finite number leaves zero.
                return _converted(stored)
        # The referents of plain lists and dicts are their items.
        level = gc.get_referents(*level)
    return stored


def _converted(value: Any) -> Any:
    """Dates, ids and binary data become the text that `JSON.stringify` makes of them."""
    kind = type(value)
    if kind is float:
        return value if math.isfinite(value) else None
    if kind is list:
        return [_converted(item) for item in value]
    if kind is dict:
        return {key: _converted(item) for key, item in value.items()}
    if kind in PLAIN_TYPES:
        return value
    if kind is Int64:
        return int(value)
    if kind is datetime:
        return iso_text(value)
    if kind is DatetimeMS:
        return _distant_iso_text(int(value))
    if kind is ObjectId:
        return str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _converted(dict(json_util.default(value)))


def iso_text(utc: datetime) -> str:
    return utc.replace(tzinfo=None).isoformat(timespec="milliseconds") + "Z"


def _distant_iso_text(milliseconds: int) -> str:
    # The calendar repeats every 400 years, so only the year differs from a date Python holds.
    cycles, rest = divmod(milliseconds, _MILLISECONDS_IN_400_YEARS)
    nearby = _EPOCH + timedelta(milliseconds=rest)
    year = nearby.year + 400 * cycles
    return (f"{year:04}" if 0 <= year <= 9999 else f"{year:+07}") + iso_text(nearby)[4:]
