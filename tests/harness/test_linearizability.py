from itertools import pairwise, permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.harness import Inconclusive, RuleFailure
from conformance.harness.racing.linearizability import check_linearizable
from conformance.harness.racing.requests import Exchange, request


def write(value, start, end):
    return Exchange(request("write", value), None, "writer", start, end)


def read(value, start, end):
    return Exchange(request("read"), value, "reader", start, end)


def register(value, call):
    if call.request.method == "write":
        return call.request.args[0]
    return value if call.result == value else None


def is_linearizable(history):
    try:
        check_linearizable(history, 0, register, "a register")
    except RuleFailure:
        return False
    return True


def has_a_legal_order(history):
    def is_legal(order):
        value = 0
        for call in order:
            if (value := register(value, call)) is None:
                return False
        return not any(b.end < a.start for n, a in enumerate(order) for b in order[n:])

    return any(map(is_legal, permutations(history)))


calls = st.builds(
    lambda kind, value, start, length: kind(value, start, start + length),
    st.sampled_from([read, write]),
    st.integers(0, 2),
    st.integers(0, 8),
    st.integers(0, 4),
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(calls, max_size=5))
def test_the_search_agrees_with_trying_every_order(history):
    assert is_linearizable(history) == has_a_legal_order(history)


def test_an_illegal_history_comes_as_a_timeline_that_names_the_stale_read():
    history = [read(0, 4, 5), write(1, 0, 9), read(1, 2, 3), read(1, 20, 21)]

    with pytest.raises(RuleFailure) as caught:
        check_linearizable(history, 0, register, "a register")

    failure = caught.value.failure
    assert [(c.call, c.outcome) for c in failure.calls] == [
        ("write(1)", "-> None"),
        ("read()", "-> 1"),
        ("read()", "-> 0"),
    ]
    assert all(a.start < b.start for a, b in pairwise(failure.calls))
    assert failure.expected.endswith("explains 2 of them, and leaves 1")
    assert failure.actual.endswith("no place for reader's read() -> 0")


def test_a_search_that_runs_out_is_neither_a_pass_nor_a_failure():
    history = [write(n, 0, 1) for n in range(10)] + [read(99, 2, 3)]

    with pytest.raises(Inconclusive, match="ran out after 50 positions"):
        check_linearizable(history, 0, register, "a register", most_positions=50)
