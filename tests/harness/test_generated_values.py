"""Generated round trips: a failure shrinks to a snippet that shows it."""

import sys

import pytest

from conformance.harness.generated import generating
from tests.harness.one_case import run_case

FAULTS = "tests.harness.value_faults"


@pytest.mark.parametrize(
    ("fault", "rule", "last_line"),
    [
        ("ListsDropNone", "generated.json", "t.same(r4.data[0].metadata, {'': None},"),
        ("CommentsAreAscii", "generated.text", "t.same(r3.comments[1].content, '\\"),
        ("ExpiredLeasesLoseLists", "generated.json", "t.same(r5[0].data, {'': []},"),
        ("RoundsExpiry", "generated.times", "t.same(r2.expires_at, datetime.datetime("),
        ("StripsContent", "generated.bytes", "t.same(r2, b'\\x00',"),
        ("CrashesOnFloats", "generated.json", "p.update_task(r1.id, metadata={'': 0.0})"),
    ],
)
def test_a_failure_shrinks_to_a_snippet_that_shows_it(fault, rule, last_line, monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(generating, "SHRINKING_SECONDS", float("inf"))
    failure = run_case(f"{FAULTS}:{fault}", rule).failure
    assert "--conformance-seed=0 --conformance-effort=standard" in failure.message
    assert last_line in failure.snippet.splitlines()[-3], failure.snippet
    with pytest.raises(SystemExit, match=r"expected: .*\nactual: "):
        exec(failure.snippet, {})
    exec(failure.snippet.replace(f"{FAULTS}:{fault}", "reference_providers.sqlite:factory"), {})
    assert capsys.readouterr().out == "The provider did as expected.\n"


def test_a_failure_that_no_single_value_causes_is_still_reported():
    failure = run_case(f"{FAULTS}:HoldsTenTasks", "generated.text").failure
    assert failure.actual == "RuntimeError: full"
    assert "--conformance-seed=0" in failure.message
