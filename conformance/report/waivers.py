"""Which known failure covers a case, and which have no failure left to cover."""

from collections.abc import Iterable

from msgspec import Struct

from conformance.harness.catalog import Case, all_cases
from conformance.harness.factories import did_you_mean
from conformance.harness.settings import Effort
from conformance.report.model import Report


class KnownFailure(Struct, kw_only=True, frozen=True):
    id: str
    reason: str
    provider: str | None = None
    """`None` for every provider of the run."""

    def applies_to(self, provider: str) -> bool:
        return self.provider in (None, provider)


def waiver_for(entries: Iterable[KnownFailure], provider: str, case: Case) -> KnownFailure | None:
    matches = [e for e in entries if e.id in (case.id, case.rule.id) and e.applies_to(provider)]
    return max(matches, key=lambda entry: (entry.id == case.id, bool(entry.provider)), default=None)


def why_stale(entry: KnownFailure, report: Report) -> str | None:
    """`None` unless the run proves that the entry is not needed."""
    if not any(entry.id in (case.id, case.rule.id) for case in all_cases()):
        known = {name for case in all_cases() for name in (case.id, case.rule.id)}
        return f"{entry.id} matches no rule or case.{did_you_mean(entry.id, known)}"
    outcomes = {
        case.outcome
        for provider in report.providers
        if entry.applies_to(provider.factory)
        for rule in provider.rules
        if entry.id.startswith(rule.id)
        for case in rule.cases
        if entry.id in (case.id, rule.id)
    }
    if not outcomes or not outcomes <= {"passed", "not-claimed", "not-verified"}:
        return None
    name = f"{entry.id} of {entry.provider}" if entry.provider else entry.id
    if "passed" not in outcomes:
        return f"{name} is {min(outcomes).replace('-', ' ')}, so it cannot fail. Remove it."
    # A quick pass proves little: the fault may need the standard effort to show.
    return None if report.effort == str(Effort.QUICK) else f"{name} passes now. Remove it."
