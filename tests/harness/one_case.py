from conformance.harness import Lab
from conformance.harness.catalog import all_cases
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings


def case_named(id):
    return next(case for case in all_cases() if case.id == id)


def run_case(target, id, **settings):
    target = load_target(target) if isinstance(target, str) else target
    with Lab(target, Settings(**settings)) as lab:
        return lab.run(case_named(id))
