"""The kit never fails a right provider."""

import subprocess
import sys

import pytest

from conformance.harness import Lab
from conformance.harness.catalog import all_cases
from conformance.harness.factories import load_target
from conformance.harness.settings import Effort, Settings
from tests.providers.odd import FACTORIES


@pytest.mark.parametrize("name", [name for name in FACTORIES if name != "distant"])
def test_a_legal_provider_breaks_no_rule(name):
    cases = [case for case in all_cases() if case.runs_at(Effort.STANDARD)]
    with Lab(load_target(f"tests.providers.odd:{name}"), Settings()) as lab:
        results = [lab.run(case) for case in cases]
    assert [result for result in results if result.outcome in ("failed", "inconclusive")] == []
    assert sum(result.outcome == "passed" for result in results) > 200


def test_a_slow_provider_conforms(pytestconfig):
    # It mostly sleeps, so many workers shorten the wait even on two cores.
    command = ["pytest", "--provider=tests.providers.odd:distant", "-n8", "-pno:cacheprovider"]
    run = subprocess.run(
        [sys.executable, "-m", *command], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert "\nCONFORMS" in run.stdout, run.stdout[-5000:] + run.stderr
