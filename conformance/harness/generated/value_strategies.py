"""Hypothesis strategies for values that every provider must hold. Imports Hypothesis."""

import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from hypothesis import strategies as st

from conformance.interface import UNSET

# Fits the shortest field, `role`, and a message's `name` even if every character counts twice.
_LONGEST_TEXT = 50
_TROUBLE = (*"\x00\x01\x02\\\"'$.%_{}[],: \t\r\n01u\u0301\u2028\ufeff\uffff😀", "\\u0000", "null")


def _held(text: str) -> str:
    return text.encode(errors="ignore").decode()[:_LONGEST_TEXT]  # Drops lone surrogates.


def _characters() -> st.SearchStrategy[str]:
    """`st.characters()`, which would first sort all of Unicode into categories, on every run."""
    with suppress(ImportError, TypeError):
        from hypothesis.internal.intervalsets import IntervalSet
        from hypothesis.strategies._internal.strings import OneCharStringStrategy

        return OneCharStringStrategy(IntervalSet([(0, sys.maxunicode)]))
    return st.characters()


_any_text = st.one_of(
    st.text(_characters(), max_size=_LONGEST_TEXT),
    st.lists(st.sampled_from(_TROUBLE), min_size=1, max_size=12).map("".join),
).map(_held)

texts = _any_text.filter(bool)

# A day short of each end, so that the time is within the years held in its own zone and in UTC.
times = st.builds(
    lambda moment, minutes: moment.astimezone(timezone(timedelta(minutes=minutes))),
    st.datetimes(datetime(1970, 1, 2), datetime(9999, 12, 30), timezones=st.just(UTC)),
    st.integers(-12 * 60, 14 * 60),
)

contents = st.binary(max_size=64) | st.binary(min_size=256, max_size=4096)

_keys = _any_text.map(lambda text: text.replace("\x00", "")) | st.integers(-(2**31), 2**31)
_leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    _any_text,
    times,
    st.just(UNSET),
)


def _containers(items: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    lists = st.lists(items, max_size=5)
    return st.one_of(lists, st.dictionaries(_keys, items, max_size=5), lists.map(tuple))


json_objects = st.dictionaries(
    _keys, _leaves | _containers(_leaves | _containers(_leaves)), min_size=1, max_size=8
)
