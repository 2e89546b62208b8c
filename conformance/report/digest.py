"""What every rendering says about a report: the matrix, the causes and the caveats."""

from collections import Counter, defaultdict
from typing import NamedTuple

from conformance.harness.catalog import topics
from conformance.interface import Capabilities
from conformance.report.model import (
    CaseReport,
    Outcome,
    ProviderReport,
    Report,
    RuleReport,
    counted,
)

_CAVEATS: dict[Outcome, str] = {
    "inconclusive": "Inconclusive",
    "not-verified": "Not verified",
    "passed": "Verified in part",
}
_NEWS: tuple[Outcome, ...] = ("failed", "inconclusive", "skipped", "waived", "not-verified")


class Cell(NamedTuple):
    """One topic of one provider."""

    counts: Counter[Outcome]

    @property
    def outcome(self) -> Outcome:
        worst_first: tuple[Outcome, ...] = (*_NEWS, "not-run", "passed")
        return next((outcome for outcome in worst_first if self.counts[outcome]), "not-claimed")

    @property
    def text(self) -> str:
        due = self.counts.total() - self.counts["not-claimed"]
        if self.counts["not-run"] == due:
            return self.outcome.replace("-", " ")
        news = [f"{self.counts[o]} {o.replace('-', ' ')}" for o in _NEWS if self.counts[o]]
        return ", ".join([f"{self.counts['passed']}/{due}", *news])


class Cause(NamedTuple):
    """Failures that one fix is likely to mend."""

    title: str
    cases: list[tuple[RuleReport, CaseReport]]

    @property
    def text(self) -> str:
        return f"{self.title}: {counted(len(self.cases), 'case')}"


def matrix(report: Report) -> dict[str, list[Cell]]:
    """By topic title, a cell for each provider. The last row is the total."""
    rows: dict[str, list[Cell]] = defaultdict(lambda: [Cell(Counter()) for _ in report.providers])
    total = rows["All"]
    for column, provider in enumerate(report.providers):
        for rule in provider.rules:
            for row in (rows[topics()[rule.topic]], total):
                row[column].counts.update(case.outcome for case in rule.cases)
    rows["All"] = rows.pop("All")
    return dict(rows)


def column_titles(report: Report) -> list[str]:
    """The factories' names, without the package that they share."""
    names = [provider.factory for provider in report.providers]
    package = names[0][: names[0].partition(":")[0].rfind(".") + 1]
    if len(names) > 1 and package and all(name.startswith(package) for name in names):
        return [name.removeprefix(package).removesuffix(":factory") for name in names]
    return names


def claims(report: Report) -> dict[str, list[str]]:
    """By limit and flag, what each provider claims."""

    def text(claim: int | None) -> str:
        if isinstance(claim, bool):
            return "yes" if claim else "no"
        return "unknown" if claim is None else f"{claim:,}"

    return {
        name: [text((provider.capabilities or {}).get(name)) for provider in report.providers]
        for name in Capabilities.__struct_fields__
    }


def rules_side_by_side(report: Report) -> list[tuple[RuleReport, ...]]:
    return list(zip(*(provider.rules for provider in report.providers), strict=True))


def causes(provider: ProviderReport) -> list[Cause]:
    """In the order to fix them: shared causes by their toll, then rules, the most basic first."""
    shared: dict[str, Cause] = {}
    by_rule: dict[str, Cause] = {}
    for rule, case in provider.cases("failed"):
        title = case.failure.cause if case.failure else None
        group = shared if title else by_rule
        title = title or rule.id
        group.setdefault(title, Cause(title, [])).cases.append((rule, case))
    return [*sorted(shared.values(), key=lambda cause: -len(cause.cases)), *by_rule.values()]


def caveats(provider: ProviderReport) -> list[str]:
    """What the verdict does not cover."""
    lines = [f"Not claimed: {', '.join(provider.not_claimed)}"] if provider.not_claimed else []
    for outcome, label in _CAVEATS.items():
        rules_by_note: dict[str, dict[str, None]] = defaultdict(dict)
        for rule, case in provider.cases(outcome):
            for note in case.notes:
                rules_by_note[note][rule.id] = None
        lines += [f"{label}: {', '.join(ids)} ({note})" for note, ids in rules_by_note.items()]
    waived_by_reason = defaultdict(list)
    for waiver in provider.waivers:
        waived_by_reason[waiver.reason].append(waiver.id)
    return lines + [f"Waived: {some_of(ids)} ({why})" for why, ids in waived_by_reason.items()]


def some_of(names: list[str], most: int = 4) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
