"""What rules stand on: the `rule` decorator, a trial on a fresh store, and ways to fail."""

from conformance.harness.catalog import rule
from conformance.harness.lab import Lab
from conformance.harness.outcomes import Inconclusive, KitError, NotVerified, RuleFailure
from conformance.harness.settings import Effort
from conformance.harness.showing import show
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider

__all__ = [
    "Effort",
    "Inconclusive",
    "KitError",
    "Lab",
    "NotVerified",
    "Provider",
    "RuleFailure",
    "Trial",
    "rule",
    "show",
]
