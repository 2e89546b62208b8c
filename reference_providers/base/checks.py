"""Argument checks. Each returns the plain value to store, or raises `ValidationError`."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from conformance.interface import JsonObject, OrderBy, ValidationError, normalize_json
from conformance.interface.json_values import normalize_and_encode

# No stored id, key or filterable text is this long, so no database is asked about longer ones.
_LONGEST_LOOKUP = 4096


class TextRule(Struct, frozen=True):
    """What a text field holds. Where NUL is held, U+0000 and U+0001 count twice, as escaped."""

    max_length: int | None
    holds_nul: bool = False


TITLE = FILE_NAME = TextRule(500, holds_nul=True)
MESSAGE_NAME = TextRule(255, holds_nul=True)
PROSE = TextRule(None, holds_nul=True)
LABEL = TextRule(255)
URL = TextRule(2000)
LEASE_NAME = TextRule(128)
SHORT_LABEL = TextRule(64)
ROLE = TextRule(50)


def wrong_type(name: str, value: object, expected: str) -> ValidationError:
    return ValidationError(f"{name} must be {expected}, not {type(value).__name__}")


def string(name: str, value: object) -> str:
    if type(value) is str:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    raise wrong_type(name, value, "a str")


def _is_unicode(value: str) -> bool:
    try:
        value.encode()
    except UnicodeEncodeError:
        return False
    return True


def text(name: str, value: object, rule: TextRule) -> str:
    checked = value if type(value) is str else string(name, value)
    max_length, holds_nul = rule.max_length, rule.holds_nul
    if max_length is not None:
        length = len(checked)
        if holds_nul and length <= max_length:
            length += checked.count("\x00") + checked.count("\x01")
        if length > max_length:
            twice = " (U+0000 and U+0001 count twice)" if length != len(checked) else ""
            raise ValidationError(
                f"{name} has {length} characters{twice}; the limit is {max_length}"
            )
    if not holds_nul and "\x00" in checked:
        raise ValidationError(f"{name} must not contain U+0000")
    if not (checked.isascii() or _is_unicode(checked)):
        raise ValidationError(f"{name} must not contain a lone surrogate")
    return checked


def required_text(name: str, value: object, rule: TextRule) -> str:
    checked = text(name, value, rule)
    if not checked:
        raise ValidationError(f"{name} must not be empty")
    return checked


def optional_text(name: str, value: object, rule: TextRule) -> str | None:
    return None if value is None else text(name, value, rule) or None


def optional_string(name: str, value: object) -> str | None:
    return None if value is None else string(name, value)


def can_match(value: str) -> bool:
    """Whether anything stored could have this id, key or filter value."""
    return (
        0 < len(value) <= _LONGEST_LOOKUP
        and "\x00" not in value
        and (value.isascii() or _is_unicode(value))
    )


def matchable(values: list[str]) -> list[str]:
    return list(filter(can_match, values))


def filters(**given: object) -> dict[str, str]:
    return {name: string(name, value) for name, value in given.items() if value is not None}


def strings(name: str, values: object) -> list[str]:
    """Each of the values once, in order."""
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise wrong_type(name, values, "a list of str")
    item = f"each of {name}"
    return list(dict.fromkeys([string(item, value) for value in values]))


def records[Record](
    name: str, values: object, kind: type[Record], checked: Callable[[Record], Record]
) -> list[Record]:
    """Each record as `checked` returns it. Its errors begin with a field's name."""
    if isinstance(values, str | bytes) or not isinstance(values, Sequence):
        raise wrong_type(name, values, f"a list of {kind.__name__}")
    results: list[Record] = []
    for value in values:
        if not isinstance(value, kind):
            raise wrong_type(f"{name}[{len(results)}]", value, f"a {kind.__name__}")
        try:
            results.append(checked(value))
        except ValidationError as error:
            raise ValidationError(f"{name}[{len(results)}].{error}") from None
    return results


def integer(name: str, value: object) -> int:
    if type(value) is int:
        return value
    if isinstance(value, int) and not isinstance(value, bool):
        return int(value)
    raise wrong_type(name, value, "an int")


def count(name: str, value: object) -> int:
    number = integer(name, value)
    if number < 0:
        raise ValidationError(f"{name} must not be negative")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong_type(name, value, "a bool")
    return value


def choice[Choice: str](name: str, value: object, allowed: tuple[Choice, ...]) -> Choice:
    if isinstance(value, str):
        for candidate in allowed:
            if candidate == value:
                return candidate
    raise ValidationError(f"{name} must be one of {', '.join(allowed)}; got {value!r:.60}")


def descending(order: object) -> bool:
    return choice("order", order, ("asc", "desc")) == "desc"


def order_by(value: object) -> OrderBy:
    fields: tuple[OrderBy, ...] = ("created_at", "updated_at")
    return choice("order_by", value, fields)


def instant(name: str, value: object) -> datetime:
    """The same instant as a plain UTC datetime, cut to milliseconds."""
    if not isinstance(value, datetime):
        raise wrong_type(name, value, "a datetime")
    if value.utcoffset() is None:
        raise ValidationError(f"{name} must have a zone, as in datetime.now(UTC)")
    try:
        utc = value.astimezone(UTC)
    except OverflowError:
        raise ValidationError(f"{name} is outside the years 1 to 9999 in UTC") from None
    return datetime(*utc.timetuple()[:6], utc.microsecond // 1000 * 1000, tzinfo=UTC)


def optional_instant(name: str, value: object) -> datetime | None:
    return None if value is None else instant(name, value)


def json_object(name: str, value: object) -> JsonObject:
    return {} if value is None else measured_object(name, value)[0]


def measured_object(name: str, value: object) -> tuple[JsonObject, int]:
    """The object, and the bytes of its compact JSON."""
    if not isinstance(value, dict):
        raise wrong_type(name, value, "a dict")
    normalized, encoded = normalize_and_encode(value, name)
    return normalized, len(encoded)


def json_array(name: str, value: object) -> list[Any] | None:
    if value is None:
        return None
    if not isinstance(value, list | tuple):
        raise wrong_type(name, value, "a list or tuple")
    normalized: list[Any] = normalize_json(value, name=name)
    return normalized


def message_content(value: object) -> str | list[Any]:
    if isinstance(value, str):
        return text("content", value, PROSE)
    if not isinstance(value, list | tuple):
        raise wrong_type("content", value, "a str or a list of parts")
    parts: list[Any] = normalize_json(value, name="content")
    return parts
