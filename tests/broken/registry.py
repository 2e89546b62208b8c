"""The list of broken providers, each with the rule that is meant to catch it."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from conformance.harness.catalog import all_cases
from tests.broken.kinds import Kind


@dataclass(frozen=True)
class Fault:
    provider: type
    kind: Kind
    rules: tuple[str, ...]
    racy: bool
    hangs: bool
    raises: str | None

    @property
    def spec(self):
        return f"{self.provider.__module__}:{self.provider.__name__}"


_faults = []


def fault(kind, *rules, racy=False, hangs=False, raises=None):
    """Register a provider that each of `rules` (ids of rules or of cases) must fail.

    `racy` says that catching it depends on timing, and `hangs` that a call never returns. `raises`
    names the driver's error that the mistake lets out; any other is a slip in writing the fault.
    """

    def register(provider):
        _faults.append(Fault(provider, kind, rules, racy, hangs, raises))
        return provider

    return register


def all_faults():
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "faults")]):
        import_module(f"tests.broken.faults.{module.name}")
    return sorted(_faults, key=lambda each: each.spec)


def cases_of(id):
    return [case for case in all_cases() if id in (case.id, case.rule.id)]
