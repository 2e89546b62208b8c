"""The kit never passes a wrong provider.

BROKEN_RUNS=20 tries each racy fault that many times, each with another seed.
"""

import os
from collections import defaultdict

import pytest

from conformance import StorageError
from conformance.harness import Lab
from conformance.harness.catalog import all_rules
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings
from tests.broken.kinds import Kind
from tests.broken.registry import all_faults, cases_of

FAULTS = all_faults()
RUNS = int(os.environ.get("BROKEN_RUNS", "1"))
REFUSALS = {kind.__name__ for kind in (StorageError, *StorageError.__subclasses__())}


def first_failure(lab, cases):
    return next(filter(None, (lab.run(case).failure for case in cases)), None)


def error_in(failure):
    """The name of the error that the provider let out, if that is how it failed."""
    return failure.actual.partition(":")[0] if failure.traceback and failure.actual else None


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.provider.__name__)
def test_a_fault_fails_the_rules_meant_for_it(fault):
    for seed in range(RUNS if fault.racy else 1):
        settings = Settings(seed=seed, timeout=0.5 if fault.hangs else 30)
        with Lab(load_target(fault.spec), settings) as lab:
            for id in fault.rules:
                failure = first_failure(lab, cases_of(id))
                assert failure, f"{id} passed {fault.spec} with the seed {seed}"
                assert error_in(failure) in {None, fault.raises, *REFUSALS}, failure.traceback
                assert "could not use" not in failure.message, failure.traceback
                assert ("did not return" in failure.message) == fault.hangs, failure.message


def rules_by_base():
    """For each class that faults are made from, the rules that those faults must fail."""
    rules = defaultdict(set)
    broken = {fault.provider for fault in FAULTS}
    for fault in FAULTS:
        base = next(each for each in fault.provider.__mro__ if each not in broken)
        rules[f"{base.__module__}:{base.__name__}"].update(fault.rules)
    return rules


@pytest.mark.parametrize("spec", rules_by_base())
def test_without_its_fault_a_provider_passes_those_rules(spec):
    cases = [case for id in sorted(rules_by_base()[spec]) for case in cases_of(id)]
    with Lab(load_target(spec), Settings()) as lab:
        assert first_failure(lab, cases) is None


def test_every_rule_is_failed_by_some_fault():
    failed = {case.rule.id for fault in FAULTS for id in fault.rules for case in cases_of(id)}
    assert {rule.id for rule in all_rules()} - failed == set()


def test_every_kind_of_fault_has_a_provider():
    assert set(Kind) - {fault.kind for fault in FAULTS} == set()


def test_every_fault_names_its_mistake_and_a_rule_that_is_not_generated():
    for fault in FAULTS:
        assert fault.provider.__doc__, fault.spec
        assert any(not id.startswith("generated.") for id in fault.rules), fault.spec
