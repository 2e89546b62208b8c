import enum
import json
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance import UNSET, NewEvent, ValidationError, normalize_json


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


class Plain(enum.Enum):
    ONE = 1


@dataclass
class Point:
    x: int


def nested(levels, innermost=1):
    return [nested(levels - 1, innermost)] if levels else innermost


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"gone": UNSET, "list": [UNSET]}, {"list": [None]}),
        ([float("nan"), float("-inf")], [None, None]),
        ((Colour.RED, Level.HIGH, OrderedDict(a=1)), ["red", 3, {"a": 1}]),
        ([Colour.RED, Level.HIGH, {Colour.RED: 1}], ["red", 3, {"red": 1}]),
        ({1: "first", "1": "later", Level.HIGH: 0}, {"1": "later", "3": 0}),
        ([2**63 - 1, -(2**63), "9" * 30, 1e23], [2**63 - 1, -(2**63), "9" * 30, 1e23]),
        ({"\\u0000": "\x00"}, {"\\u0000": "\x00"}),
        (
            datetime(2020, 1, 2, 8, 34, 5, 678999, timezone(timedelta(hours=5, minutes=30))),
            "2020-01-02T03:04:05.678Z",
        ),
        (datetime(2020, 1, 2, tzinfo=UTC), "2020-01-02T00:00:00.000Z"),
        (nested(64), nested(64)),
        (nested(63, {}), nested(63, {})),
    ],
)
def test_a_value_reads_back_in_its_plain_form(written, read):
    assert repr(normalize_json(written)) == repr(read)


@pytest.mark.parametrize(
    "bad",
    [
        *({1}, frozenset(), b"", bytearray(), date.today(), datetime.now(), timedelta(1)),
        *(Decimal(1), uuid4(), Plain.ONE, Point(1), NewEvent(type="a"), object()),
        *(2**63, -(2**63) - 1, 10**5000, "\ud83d"),
    ],
    ids=lambda bad: type(bad).__name__,
)
def test_a_refusal_names_the_path(bad):
    with pytest.raises(ValidationError, match=r"^state\['a'\]\[1\] "):
        normalize_json({"ok": 1, "a": [0, bad]}, name="state")


@pytest.mark.parametrize(
    "key",
    [True, None, 1.5, (1,), b"k", "a\x00", "\udc00"],
    ids=lambda k: type(k).__name__,
)
def test_a_bad_key_is_refused(key):
    with pytest.raises(ValidationError, match=r"key|surrogate"):
        normalize_json({key: 1})


@pytest.mark.parametrize(
    "value", [nested(65), nested(64, {}), nested(500)], ids=["65", "empty", "500"]
)
def test_deep_nesting_is_refused(value):
    with pytest.raises(ValidationError, match="more than 64 levels"):
        normalize_json(value)


def test_a_cycle_is_refused_but_a_shared_part_is_copied():
    shared = []
    first, second = normalize_json([shared, shared])
    assert first is not second and first is not shared
    shared.append({"again": shared})
    with pytest.raises(ValidationError, match=r"value\[0\]\['again'\] contains itself"):
        normalize_json(shared)


@pytest.mark.parametrize("levels", range(24))
def test_every_level_is_checked_and_copied(levels):
    for bad in (2**63, {1.5: 0}, {1}, Decimal(1), MappingProxyType({})):
        with pytest.raises(ValidationError):
            normalize_json(nested(levels, bad))
    for written, read in [(float("nan"), None), ({1: 0}, {"1": 0}), ((), []), (Level.HIGH, 3)]:
        assert repr(normalize_json(nested(levels, written))) == repr(nested(levels, read))
    innermost = {"a": []}
    copy = normalize_json(nested(levels, innermost))
    innermost["a"].append(1)
    innermost["b"] = 1
    assert copy == nested(levels, {"a": []})


def test_an_objects_own_dict_is_checked_and_copied():
    point = Point([1])
    assert normalize_json(vars(point))["x"] is not point.x
    with pytest.raises(ValidationError, match="of type bytes"):
        normalize_json(vars(Point(b"")))


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().map(repr), inner),
)


@settings(derandomize=True, database=None, deadline=None)
@given(JSON)
def test_the_quick_path_and_the_walk_agree_with_the_standard_library(value):
    expected = repr([json.loads(json.dumps(value))])
    assert repr(normalize_json([value])) == expected
    assert repr(normalize_json((value,))) == expected  # A tuple always takes the walk.
