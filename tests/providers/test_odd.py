"""The kit never fails a right provider."""

import pytest

from conformance.harness import Lab
from conformance.harness.catalog import all_cases
from conformance.harness.factories import load_target
from conformance.harness.settings import Effort, Settings
from tests.providers.odd import FACTORIES


@pytest.mark.parametrize("name", FACTORIES)
def test_a_legal_provider_breaks_no_rule(name):
    cases = [case for case in all_cases() if case.rule.effort <= Effort.STANDARD]
    with Lab(load_target(f"tests.providers.odd:{name}"), Settings()) as lab:
        results = [lab.run(case) for case in cases]
    assert [result for result in results if result.outcome in ("failed", "inconclusive")] == []
    assert sum(result.outcome == "passed" for result in results) > 200
