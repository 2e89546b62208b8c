"""A run's result. The JSON report is these records, field for field."""

from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct, field

from conformance.harness.flags import FLAGS
from conformance.harness.outcomes import Failure
from conformance.harness.showing import printable

SCHEMA_VERSION = 1

type Verdict = Literal["conforms", "conforms-with-waivers", "does-not-conform", "incomplete"]
# From best to worst. A rule has the worst outcome among its cases.
Outcome = Literal[
    "not-claimed",
    "passed",
    "not-verified",
    "not-run",
    "waived",
    "skipped",
    "inconclusive",
    "failed",
]
_SEVERITY = {outcome: rank for rank, outcome in enumerate(get_args(Outcome))}


class CaseReport(Struct, kw_only=True):
    id: str
    outcome: Outcome
    notes: list[str] = field(default_factory=list)
    """The flags not claimed, a waiver's reason, why nothing was proved, or how far a pass goes."""
    failure: Failure | None = None
    rerun: str | None = None


class RuleReport(Struct, kw_only=True):
    id: str
    outcome: Outcome
    topic: str
    sentence: str
    hint: str
    cases: list[CaseReport]


class Waiver(Struct, kw_only=True):
    id: str
    reason: str


class ProviderReport(Struct, kw_only=True):
    factory: str
    verdict: Verdict
    reasons: list[str]
    """What stands between this run and a certificate."""
    capabilities: dict[str, int | bool] | None
    waivers: list[Waiver]
    rules: list[RuleReport]

    @property
    def verdict_text(self) -> str:
        if self.verdict == "conforms-with-waivers":
            return f"conforms with {counted(len(self.waivers), 'waiver')}".upper()
        return self.verdict.replace("-", " ").upper()

    @property
    def not_claimed(self) -> list[str]:
        return [flag for flag in FLAGS if self.capabilities and not self.capabilities[flag]]

    def cases(self, *outcomes: Outcome) -> list[tuple[RuleReport, CaseReport]]:
        return [(r, case) for r in self.rules for case in r.cases if case.outcome in outcomes]


class Report(Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    kit_version: str
    effort: str
    seed: int
    stale_known_failures: list[str] = field(default_factory=list)
    providers: list[ProviderReport]


def severity(case: CaseReport) -> int:
    return _SEVERITY[case.outcome]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def made_printable[S: Struct](record: S) -> S:
    """A copy with no password, control character or lone surrogate in any of its texts."""
    return msgspec.convert(_printable(msgspec.to_builtins(record)), type(record))


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value
