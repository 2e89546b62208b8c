"""JSON fields read back as `JSON.parse(JSON.stringify(value))` would give them."""

import enum
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from math import inf, nan
from typing import Any, NamedTuple
from uuid import UUID

from conformance.harness import Effort, Trial, rule
from conformance.harness.tables import awkward
from conformance.harness.tables.fields import PARTS, Json
from conformance.harness.tables.writer import Writer
from conformance.harness.tables.writers import writers_of
from conformance.interface import UNSET

_CASES = writers_of(lambda field: isinstance(field, Json))
_INDIA = timezone(timedelta(hours=5, minutes=30))


class _Colour(str, enum.Enum):  # noqa: UP042 (its str() is not its value, which is the trap)
    RED = "red"


class _Level(enum.IntEnum):
    HIGH = 3


class _Ratio(float):
    pass


class _Row(list[Any]):
    pass


class _Pair(NamedTuple):
    left: int
    right: int


class _Mood(enum.Enum):
    CALM = "calm"


@dataclass
class _Point:
    x: int


def _nested(levels: int, outermost: type) -> Any:
    """Lists and dicts in turn, `levels` deep."""
    value: Any = "core"
    for level in reversed(range(levels)):
        value = {"a": value} if (level % 2 == 0) == (outermost is dict) else [value]
    return value


def _cycles() -> list[Any]:
    through_a_dict: dict[str, Any] = {}
    through_a_list: list[Any] = []
    through_a_dict["self"] = through_a_dict
    through_a_list.append(through_a_list)
    return [through_a_dict, {"a": through_a_list}]


def _in_each_field(way: type[Writer], members: dict[Any, Any]) -> dict[str, Any]:
    return {field.name: field.around(members) for field in way.fields_of(Json)}


async def _check_unchanged(writer: Writer, objects: Iterable[dict[str, Any]]) -> None:
    for members in objects:
        await writer.holds(_in_each_field(type(writer), members))


@rule(
    "json.conversions",
    """The JSON fields are `metadata`, `state`, `data`, `usage`, `tool_calls`, `files` and a
    message's `content`. Each reads back as `normalize_json` gives it. `None` stays. `UNSET` drops
    its key from a dict, and is `None` in a list. NaN and the infinities become `None`. A datetime
    with a zone becomes text like "2020-01-02T03:04:05.678Z": in UTC, cut to three digits. A tuple
    becomes a list, and a subclass of str, int, float, dict or list the plain type. An int key
    becomes its decimal string; of `1` and `"1"` the later wins. Key order is not part of the
    contract. A `content` that is itself a tuple may raise `ValidationError` instead.""",
    example="""c = await p.create_conversation(agent_id="a", state={1: (nan, UNSET), "b": UNSET})
    c.state  # {"1": [None, None]}""",
    cases=_CASES,
)
async def conversions(t: Trial, way: type[Writer]) -> None:
    """Pass the value through `conformance.normalize_json`, and store and return what it gives."""
    late, round_second = (
        datetime(2020, 1, 2, 3, 4, 5, 678900, UTC),
        datetime(1970, 1, 1, tzinfo=UTC),
    )
    rows: list[tuple[dict[Any, Any], dict[str, Any]]] = [
        ({"a": None, "b": [None, {"c": None}]}, {"a": None, "b": [None, {"c": None}]}),
        ({"a": UNSET, "b": [UNSET, {"c": UNSET}]}, {"b": [None, {}]}),
        ({"a": UNSET}, {}),
        ({"a": nan, "b": [inf, {"c": -inf}]}, {"a": None, "b": [None, {"c": None}]}),
        (
            {"a": late, "b": [late.astimezone(_INDIA), round_second]},
            {
                "a": "2020-01-02T03:04:05.678Z",
                "b": ["2020-01-02T03:04:05.678Z", "1970-01-01T00:00:00.000Z"],
            },
        ),
        ({"a": (1, (2,), ()), "b": [_Pair(1, 2)]}, {"a": [1, [2], []], "b": [[1, 2]]}),
        ({"a": [_Colour.RED, _Level.HIGH, _Ratio(0.5)]}, {"a": ["red", 3, 0.5]}),
        (OrderedDict(a=_Row([defaultdict(int, b=1)])), {"a": [{"b": 1}]}),
        ({_Colour.RED: 1, _Level.HIGH: 2, -5: {0: 3}}, {"red": 1, "3": 2, "-5": {"0": 3}}),
        ({1: "early", "1": "late", "2": "early", 2: "late"}, {"1": "late", "2": "late"}),
    ]
    writer = await way.open(t)
    for written, read in rows:
        await writer.holds(_in_each_field(way, written), _in_each_field(way, read))
    lists = [field.name for field in way.fields_of(Json) if field.container is list]
    for items in ((UNSET, nan, "a", 1), _Row([None, None, "a", 1])) if lists else ():
        given: dict[str, Any] = dict.fromkeys(lists, items)
        if "content" in given and isinstance(items, tuple):
            given["content"] = list(items)
        await writer.holds(given, {name: [None, None, "a", 1] for name in lists})
    if PARTS in way.fields:
        await writer.holds_or_refuses({"content": (UNSET, "a")}, {"content": [None, "a"]})
        await writer.holds({"content": _Colour.RED}, {"content": "red"})


@rule(
    "json.numbers",
    """An int within signed 64 bits reads back as that int, and a finite float as a number whose
    `float()` is that float. A bool stays a bool and a number a number. The sign of zero, and
    whether `1.0` returns as `1`, are not part of the contract.""",
    example="""c = await p.create_conversation(agent_id="a", state={"n": [2**53 + 1, True]})
    c.state  # {"n": [9007199254740993, True]}""",
    cases=_CASES,
)
async def numbers(t: Trial, way: type[Writer]) -> None:
    """Numbers pass through a double, a `Decimal` or the driver's own int class on their way, or are
    printed with too few digits."""
    ints = [2**31, -(2**31) - 1, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)]
    floats = [0.1 + 0.2, 1 / 3, -2.5, 1e23, 2.0**63, 1e-7, 5e-324, 1.7976931348623157e308]
    small = {"true": True, "false": False, "one": 1, "zero": 0, "list": [1, True, 0.0, False]}
    objects: list[dict[str, Any]] = [{"int": ints[2], "ints": ints}, {"floats": floats}, small]
    await _check_unchanged(await way.open(t), objects)


@rule(
    "json.strings",
    """A string inside a JSON field reads back the same, also if it looks like JSON, a number, a
    date or an escape, and also if it has U+0000 or U+0001.""",
    example="""c = await p.create_conversation(agent_id="a", state={"a": "null", "b": "\\x00"})
    c.state  # the same""",
    cases=_CASES,
)
async def strings(t: Trial, way: type[Writer]) -> None:
    """Revive no dates and parse nothing twice. If the database has no U+0000, escape it and the
    escape character in the strings themselves, not in the serialised JSON."""
    groups = [
        (*awkward.LOOKALIKES, "", "NaN", "-Infinity", "undefined"),
        awkward.ODD_TEXTS,
        awkward.START_OF_HEADING_TEXTS,
        awkward.NUL_TEXTS,
    ]
    objects = [{f"at{n}": it for n, it in enumerate(all)} | {"list": list(all)} for all in groups]
    await _check_unchanged(await way.open(t), objects)


@rule(
    "json.keys",
    """Keys mean nothing to the database. A dict reads back as the same plain dict even if a key is
    empty, holds `$` or `.`, or is `_id`, `$date`, or `$ref` beside `$id`.""",
    example="""c = await p.create_conversation(agent_id="a", state={"$set": 1, "a.b": 2, "": 3})
    c.state  # the same""",
    cases=_CASES,
)
async def keys(t: Trial, way: type[Writer]) -> None:
    """Store the field as one opaque value: as JSON text, or under `$literal` in a pipeline. If you
    escape keys, escape the escape as well."""
    texts = (*awkward.LOOKALIKES, *awkward.ODD_TEXTS, *awkward.START_OF_HEADING_TEXTS)
    escapes = ("\uff04a", "a\uff0eb", "%24a", "a%2Eb", "~1", "_$a", "a_b", "A_B", "aB", "k" * 1100)
    special: list[dict[str, Any]] = [
        {"$set": 1, "a.b": 2, "a": {"b": 3}, "": 4, "_id": 5, "a$": 6, ".": 7, "__proto__": 8},
        {"$ref": "x", "$id": 1},
        {"$date": "2020-01-02T03:04:05.678Z"},
    ]
    lookalikes = [{"$numberLong": "1"}, {"$oid": "f" * 24}, {"$literal": 1}, {"0": "a", "1": "b"}]
    inside = {"inner": special[0], "list": [*special, *lookalikes], "ref": special[1]}
    objects = [*special, inside, {key: n for n, key in enumerate((*texts, *escapes))}]
    await _check_unchanged(await way.open(t), objects)


@rule(
    "json.shapes",
    """Nesting of up to 64 levels is held, the field's own container being the first. So are empty
    containers inside a value, one object that occurs twice, and long lists and dicts (tried with
    1,100 items).""",
    example="""c = await p.create_conversation(agent_id="a", state={"a": [[], {}]})
    c.state  # the same""",
    cases=_CASES,
    effort=Effort.STANDARD,
)
async def shapes(t: Trial, way: type[Writer]) -> None:
    """A depth guard is off by one, or a cycle check remembers objects that it has already left."""
    writer = await way.open(t)
    await writer.holds({f.name: _nested(64, f.container) for f in way.fields_of(Json)})
    twice, count = {"a": [1]}, range(1100)
    objects: list[dict[str, Any]] = [
        {"list": [], "dict": {}, "inner": [[], {}, [[]]], "first": twice, "second": [twice, twice]},
        {str(n): n for n in count} | {"list": list(count)},
    ]
    await _check_unchanged(writer, objects)


@rule(
    "json.refused",
    """A set, bytes, a datetime with no zone, any other object, a key that is neither a str nor an
    int (a bool is neither), a cycle, and nesting past 200 levels raise `ValidationError`.""",
    example='await p.create_conversation(agent_id="a", state={"a": {1, 2}})  # ValidationError',
    cases=_CASES,
)
async def refused(t: Trial, way: type[Writer]) -> None:
    """A serialiser converts more than the contract does, or raises its own error. Call
    `conformance.normalize_json` before anything is stored."""
    naive = datetime(2020, 1, 2)
    values = [{1}, frozenset(), b"ab", bytearray(b"ab"), naive, date(2020, 1, 2), timedelta(1)]
    values += [Decimal("1.5"), UUID(int=1), 1j, range(2), _Mood.CALM, _Point(1), object(), len]
    bad_keys = [None, True, 1.5, (1,), b"a", naive.replace(tzinfo=UTC)]
    flat: list[dict[Any, Any]] = [{"a": it} for it in values] + [{key: 1} for key in bad_keys]
    objects = [*flat, *({"a": [1, members]} for members in flat), *_cycles()]
    await (await way.open(t)).refuses(
        {field.name: value}
        for field in way.fields_of(Json)
        for value in (
            *map(field.around, objects),
            *(_nested(levels, field.container) for levels in (201, 2000)),
        )
    )


@rule(
    "json.hold-or-refuse",
    """An int past signed 64 bits, a lone surrogate in a string or a key, U+0000 in a key, and
    nesting of 65 to 200 levels are held exactly or refused with `ValidationError`.""",
    example='await p.create_conversation(agent_id="a", state={"n": 2**64})  # exact, or an error',
    cases=_CASES,
    effort=Effort.STANDARD,
)
async def hold_or_refuse(t: Trial, way: type[Writer]) -> None:
    """The value reaches a driver that raises its own error or rounds it.
    `conformance.normalize_json` refuses all of these."""
    objects: list[dict[str, Any]] = [
        *({"a": [number]} for number in (2**63, 2**63 + 1, -(2**63) - 1, 10**30 + 1)),
        *({"a": [text]} for text in awkward.LONE_SURROGATES),
        {"x\ud83d": 1},
        {"a\x00b": 1, "a": {"\x00": 2}},
    ]
    writer = await way.open(t)
    for field in way.fields_of(Json):
        deep = [_nested(levels, field.container) for levels in (65, 120, 200)]
        for value in (*map(field.around, objects), *deep):
            await writer.holds_or_refuses({field.name: value})
