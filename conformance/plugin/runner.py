"""Cases as pytest items. This part runs in every process, xdist's workers included."""

import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import msgspec
import pytest

from conformance.harness.catalog import Case, all_cases
from conformance.harness.outcomes import Failure, SetupError
from conformance.harness.showing import printable, provider_traceback, show_error
from conformance.plugin.options import Options
from conformance.plugin.preflight import Labs
from conformance.plugin.selection import TypedId, group_id, node_id
from conformance.report.failure_text import failure_text
from conformance.report.model import CaseReport, made_printable
from conformance.report.waivers import waiver_for

RESULT_ATTRIBUTE = "conformance_result"
"""On a test report: its `CaseReport` as JSON, in which form xdist carries it to the controller."""
STOP_ATTRIBUTE = "conformance_stop"
"""On a test report: why the run cannot go on."""

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


class CaseFailed(Exception):
    """Its message is the whole explanation."""


class Runner:
    def __init__(self, options: Options, typed_ids: list[TypedId], labs: Labs) -> None:
        self._options, self._typed_ids, self._labs = options, typed_ids, labs

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            for provider in self._options.providers:
                name = group_id(self.shown_name(provider))
                group = Contract.from_parent(collector, name=name, nodeid=name)
                group.runner, group.provider = self, provider
                group.add_marker("conformance")
                report.result.append(group)
        return report

    def shown_name(self, provider: str) -> str | None:
        return provider if len(self._options.providers) > 1 else None

    def cases_for(self, provider: str) -> list[Case]:
        effort = self._options.settings.effort
        typed_ids = self._typed_ids
        return [
            case
            for case in all_cases()
            if (not typed_ids or any(typed.selects(provider, case) for typed in typed_ids))
            and (case.runs_at(effort) or any(_names(t, case) for t in typed_ids))
        ]

    def run(self, provider: str, case: Case) -> CaseReport:
        try:
            result = self._labs.open(provider).run(case)
            report = CaseReport(
                id=case.id, outcome=result.outcome, notes=result.notes, failure=result.failure
            )
        except (pytest.skip.Exception, pytest.fail.Exception) as error:
            cause = "the provider calls pytest.skip, xfail or fail, but no rule can be skipped"
            failure = Failure(
                message=f"{cause} ({show_error(error)})",
                cause=cause,
                traceback=provider_traceback(error),
            )
            report = CaseReport(id=case.id, outcome="failed", failure=failure)
        if report.outcome == "failed":
            report.rerun = self._options.rerun_command(provider, case.id)
            if waiver := waiver_for(self._options.known_failures, provider, case):
                report.outcome, report.notes = "waived", [waiver.reason]
        return made_printable(report) if report.failure or report.notes else report

    # Outermost, to see the report after other plugins have added to it.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem):
            report.sections = [(title, _masked(text)) for title, text in report.sections]
            if report.failed:
                report.longrepr = _masked(str(report.longrepr))
            if report.when == "call":
                item.complete(report)
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: WarningMessage) -> None:
        text = str(warning_message.message)
        if (masked := printable(text)) != text:
            warning_message.message = masked


class Contract(pytest.Collector):
    """All the cases, for one provider."""

    runner: Runner
    provider: str

    def collect(self) -> Iterator[CaseItem]:
        for case in self.runner.cases_for(self.provider):
            nodeid = node_id(case.id, self.runner.shown_name(self.provider))
            yield CaseItem.from_parent(self, name=case.id, nodeid=nodeid, case=case, contract=self)


class CaseItem(pytest.Item):
    """Not a `pytest.Function`, so no fixture, async plugin or naming setting gets hold of it."""

    def __init__(self, *, case: Case, contract: Contract, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._case, self._contract = case, contract
        self._result: CaseReport | None = None
        self._stop: str | None = None
        # Conftests often read these from every item.
        self.function = self.obj = case.rule.test
        self.originalname, self.cls = case.rule.id, None
        self.fixturenames: list[str] = []
        self.funcargs: dict[str, object] = {}

    def runtest(self) -> None:
        try:
            self._result = self._contract.runner.run(self._contract.provider, self._case)
        except SetupError as error:
            self._stop = printable(str(error))
            self.session.shouldstop = "the conformance run cannot go on"
            return
        if self._result.outcome == "failed":
            raise CaseFailed(failure_text(self._case.rule, self._result))

    def complete(self, report: pytest.TestReport) -> None:
        """Add the result to pytest's report, and show any but a pass or a failure as a skip."""
        if self._stop is not None:
            setattr(report, STOP_ATTRIBUTE, self._stop)
            self._show_as_skipped(report, "the run was stopped")
        elif (result := self._result) is not None:
            setattr(report, RESULT_ATTRIBUTE, msgspec.json.encode(result).decode())
            notes = ", ".join(result.notes)
            if result.outcome == "waived":
                report.outcome, report.wasxfail = "skipped", f"known failure: {notes}"
                report.longrepr = failure_text(self._case.rule, result)
            elif result.outcome not in ("passed", "failed"):
                self._show_as_skipped(report, f"{result.outcome.replace('-', ' ')}: {notes}")

    def _show_as_skipped(self, report: pytest.TestReport, reason: str) -> None:
        report.outcome = "skipped"
        report.longrepr = (str(self.reportinfo()[0]), 1, f"Skipped: {reason}")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailed):
            return str(excinfo.value)
        return super().repr_failure(excinfo, "native")

    def reportinfo(self) -> tuple[Path, int, str]:
        # If the id ended with this title, pytest would print the title's dots as "::".
        title = f"{self._case.id} on {self._contract.provider}"
        return self.config.rootpath / self._contract.name, 0, title


def _names(typed: TypedId, case: Case) -> bool:
    """A rule that is asked for by its id runs at any effort."""
    return typed.name in (case.id, case.rule.id)


def _masked(text: str) -> str:
    return printable(_COLOUR_CODE.sub("", text))
