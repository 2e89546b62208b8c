"""Values and errors as short, printable text with no password in it."""

import re
import traceback
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

_KIT = str(Path(__file__).parent.parent)
_EVENT_LOOP = str(Path(traceback.__file__).with_name("asyncio"))
_URL_PASSWORD = re.compile(r"(://[^\s/:]*:)[^\s]*@")
_NAMED_PASSWORD = re.compile(r"""(?i)(password["']?\s*[=:]\s*)("[^"]*"|'[^']*'|[^\s&;,)]+)""")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST_TEXT = 72
_MOST_ITEMS = 6
_MASKED_SPAN = 2000
_fields_of = cache(fields)


def printable(text: str) -> str:
    """The text with passwords masked, and control characters and lone surrogates escaped."""
    # Rules name their inputs before they know of a failure, so most text must pass quickly.
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1***@", text)
    if "password" in text.casefold():
        text = _NAMED_PASSWORD.sub(r"\1***", text)
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def show(value: object, width: int = 400) -> str:
    """Like `repr`, but short whatever the value's size."""
    return shortened(printable(_shown(value, depth=4)), width)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def show_error(error: BaseException) -> str:
    message = shortened(printable(str(error)[:_MASKED_SPAN]), 300)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def provider_traceback(error: BaseException) -> str:
    """The traceback without the kit's frames, unless they are all that there is."""
    summary = traceback.TracebackException.from_exception(error)
    theirs = [
        frame for frame in summary.stack if not frame.filename.startswith((_KIT, _EVENT_LOOP))
    ]
    if theirs:
        summary.stack[:] = theirs
    lines = "".join(summary.format()).splitlines()
    return "\n".join(shortened(printable(line[:_MASKED_SPAN]), 300) for line in lines[-80:])


def _shown(value: object, depth: int) -> str:
    if type(value) in (str, bytes) and isinstance(value, str | bytes):
        return _shown_text(value)
    if type(value) is datetime and value.tzinfo is UTC:
        digits = "microseconds" if value.microsecond % 1000 else "milliseconds"
        return value.replace(tzinfo=None).isoformat(timespec=digits) + "Z"
    if isinstance(value, datetime):
        return value.isoformat() + ("" if value.tzinfo else " (no zone)")
    if isinstance(value, Struct):
        return _shown_record(value, depth)
    if isinstance(value, bytearray | memoryview):
        return f"{type(value).__name__}({_shown_text(bytes(value))})"
    if isinstance(value, dict | list | tuple | set):
        return _shown_container(value, depth)
    try:
        text = repr(value)[:_MASKED_SPAN]
    except Exception:
        text = "..."
    if isinstance(value, str | int | float) and type(value) not in (int, float, bool):
        text = f"{type(value).__name__}({text})"
    return shortened(printable(text), 120)


def _shown_text(text: Any) -> str:
    if len(text) <= _LONGEST_TEXT:
        return repr(text)
    # Masked before it is cut, or the cut could hide the "@" that gives a password away.
    whole = printable(repr(text if len(text) <= _MASKED_SPAN else text[:_MASKED_SPAN] + text[-20:]))
    unit = "characters" if isinstance(text, str) else "bytes"
    return f"{whole[:32]}...{whole[-12:]} ({len(text):,} {unit})"


def _shown_record(record: Struct, depth: int) -> str:
    if depth <= 0:
        return f"{type(record).__name__}(...)"
    parts = []
    for field in _fields_of(type(record)):
        value = getattr(record, field.name, None)
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        if field.name in ("acquired", "has_more") or not (
            type(value) is type(default) and value == default
        ):
            parts.append((isinstance(value, list), f"{field.name}={_shown(value, depth - 1)}"))
    # Lists go last, so that a cut line still shows a page's total.
    parts.sort(key=lambda part: part[0])
    return f"{type(record).__name__}({', '.join(text for _, text in parts)})"


def _shown_container(
    value: dict[object, object] | list[object] | tuple[object, ...] | set[object], depth: int
) -> str:
    brackets = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
    if depth <= 0 and value:
        parts = ["..."]
    elif isinstance(value, dict):
        pairs = islice(value.items(), _MOST_ITEMS)
        parts = [f"{_shown(key, 1)}: {_shown(item, depth - 1)}" for key, item in pairs]
    else:
        parts = [_shown(item, depth - 1) for item in islice(value, _MOST_ITEMS)]
    if depth > 0 and len(value) > _MOST_ITEMS:
        parts.append(f"... {len(value):,} in all")
    text = f"{brackets[0]}{', '.join(parts)}{brackets[1]}"
    return text if type(value) in (dict, list, tuple, set) else f"{type(value).__name__}({text})"
