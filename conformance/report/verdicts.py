"""From results to verdicts, by comparing what ran with the whole catalog."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from conformance.harness.catalog import Rule, all_rules
from conformance.harness.flags import FLAGS
from conformance.harness.settings import Effort, Settings
from conformance.harness.showing import printable
from conformance.interface import Capabilities
from conformance.report.model import (
    CaseReport,
    Outcome,
    ProviderReport,
    Report,
    RuleReport,
    Waiver,
    counted,
    severity,
)
from conformance.report.waivers import KnownFailure, why_stale

_GAPS: dict[Outcome, str] = {
    "inconclusive": "could not be decided",
    "skipped": "got skipped by a conftest or a plugin, and no rule can be skipped",
    "not-run": "did not run",
}


@dataclass
class ProviderRun:
    factory: str
    capabilities: Capabilities | None = None
    results: dict[str, CaseReport] = field(default_factory=dict)


def build_report(
    runs: Sequence[ProviderRun],
    *,
    settings: Settings,
    required: Sequence[str] = (),
    known_failures: Sequence[KnownFailure] = (),
    problems: Sequence[str] = (),
) -> Report:
    """`problems` are whatever befell the run as a whole. Any of them rules out a certificate."""
    ran = {case_id for run in runs for case_id in run.results}
    due = [
        rule
        for rule in all_rules()
        if rule.effort <= max(settings.effort, Effort.STANDARD)
        or any(case.id in ran for case in rule.cases)
    ]
    report = Report(
        kit_version=version("agent-storage-conformance"),
        effort=str(settings.effort),
        seed=settings.seed,
        providers=[_unjudged(run, due, known_failures) for run in runs],
    )
    stale = [why_stale(entry, report) for entry in known_failures]
    report.stale_known_failures = [printable(why) for why in stale if why]
    doubts = list(problems)
    if settings.effort is Effort.QUICK:
        doubts.append("quick effort is for the edit loop; the standard effort certifies")
    if report.stale_known_failures:
        doubts.append("the known-failures file is out of date")
    for provider in report.providers:
        _judge(provider, required, doubts)
    return report


def _unjudged(
    run: ProviderRun, due: Sequence[Rule], known_failures: Sequence[KnownFailure]
) -> ProviderReport:
    rules = [_rule_report(rule, run.results) for rule in due]
    waived = {
        name
        for rule in rules
        for case in rule.cases
        if case.outcome == "waived"
        for name in (rule.id, case.id)
    }
    return ProviderReport(
        factory=printable(run.factory),
        verdict="incomplete",
        reasons=[],
        capabilities=_claims(run.capabilities) if run.capabilities else None,
        waivers=[
            Waiver(id=entry.id, reason=printable(entry.reason))
            for entry in known_failures
            if entry.id in waived and entry.applies_to(run.factory)
        ],
        rules=rules,
    )


def _rule_report(rule: Rule, results: dict[str, CaseReport]) -> RuleReport:
    cases = [results.get(c.id) or CaseReport(id=c.id, outcome="not-run") for c in rule.cases]
    return RuleReport(
        id=rule.id,
        outcome=max(cases, key=severity).outcome,
        topic=rule.topic,
        sentence=rule.sentence,
        hint=rule.hint,
        cases=cases,
    )


def _claims(capabilities: Capabilities) -> dict[str, int | bool]:
    return {
        "max_file_bytes": int(capabilities.max_file_bytes),
        "max_state_bytes": int(capabilities.max_state_bytes),
        **{flag: bool(getattr(capabilities, flag)) for flag in FLAGS},
    }


def _judge(provider: ProviderReport, required: Sequence[str], doubts: Sequence[str]) -> None:
    faults = []
    if failed := provider.cases("failed"):
        rules = counted(len({rule.id for rule, _ in failed}), "rule")
        faults.append(f"{counted(len(failed), 'case')} of {rules} failed")
    if unmet := [flag for flag in required if flag in provider.not_claimed]:
        faults.append(f"required by --conformance-require, but not claimed: {', '.join(unmet)}")
    gaps = [
        f"{counted(len(cases), 'case')} {what}"
        for outcome, what in _GAPS.items()
        if (cases := provider.cases(outcome))
    ]
    provider.reasons = [*faults, *doubts, *gaps]
    if faults:
        provider.verdict = "does-not-conform"
    elif not provider.reasons:
        provider.verdict = "conforms-with-waivers" if provider.waivers else "conforms"
