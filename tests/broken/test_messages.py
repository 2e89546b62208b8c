"""A failure shows the difference, also where the two values would print alike."""

import pytest

from conformance.harness import Lab
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings
from tests.broken.registry import cases_of


@pytest.mark.parametrize(
    ("provider", "case_id", "expected", "actual"),
    [
        ("text:FileNameNormalised", "text.exact[save_file]", r"'e\u0301 \xe9", r"'\xe9 \xe9"),
        (
            "json_values:DatesRevived",
            "json.strings[create_conversation]",
            "the str '2020-01-02T03:04:05.678Z'",
            "the datetime 2020-01-02T03:04:05.678Z",
        ),
        ("events:BeforeIsInclusive", "events.list-range[asc]", "0 items: []", "1 item: [1]"),
    ],
)
def test_a_failure_shows_how_the_values_differ(provider, case_id, expected, actual):
    [case] = cases_of(case_id)
    with Lab(load_target(f"tests.broken.faults.{provider}"), Settings()) as lab:
        failure = lab.run(case).failure
    assert failure.expected.startswith(expected)
    assert failure.actual.startswith(actual)
