"""Overlapping calls laid out in columns, for the terminal and the HTML report alike."""

from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import NamedTuple

from conformance.harness.outcomes import CallRecord


class Span(NamedTuple):
    record: CallRecord
    first: int
    last: int


def spans(records: Sequence[CallRecord]) -> list[Span]:
    """The calls in order of their start. Two spans share a column exactly if the calls overlapped.

    Columns count turns and not seconds, or one slow call would squeeze the race out of sight.
    """
    ordered = sorted(records, key=lambda record: record.start)
    moments = sorted(
        moment
        for index, record in enumerate(ordered)
        for moment in (
            (record.start, False, index),
            (inf if record.end is None else record.end, True, index),
        )
    )
    columns = {
        (index, is_end): column
        for column, (is_end, turn) in enumerate(groupby(moments, key=lambda moment: moment[1]))
        for _, _, index in turn
    }
    return [Span(r, columns[n, False], columns[n, True]) for n, r in enumerate(ordered)]
