"""The controller's part: check the factories, gather every result, and give the verdict."""

from collections.abc import Generator, Iterable
from typing import Any

import msgspec
import pytest

from conformance.harness.catalog import all_cases
from conformance.harness.factories import load_target
from conformance.harness.outcomes import SetupError
from conformance.harness.showing import printable
from conformance.plugin.display import Explanation, only_first_of_each_cause, print_summary
from conformance.plugin.known_failures import KnownFailuresError, update_known_failures
from conformance.plugin.options import Options
from conformance.plugin.preflight import Labs
from conformance.plugin.runner import RESULT_ATTRIBUTE, STOP_ATTRIBUTE
from conformance.plugin.selection import node_id
from conformance.report.files import write_report
from conformance.report.model import CaseReport, Report, severity
from conformance.report.verdicts import ProviderRun, build_report

_FILTERS = ("keyword", "markexpr", "deselect", "lf", "stepwise")
_LISTINGS = ("collectonly", "showfixtures", "show_fixtures_per_test", "cacheshow", "setuponly")


class Judge:
    def __init__(
        self, config: pytest.Config, options: Options, labs: Labs, *, has_typed_ids: bool
    ) -> None:
        self._options, self._labs = options, labs
        self._is_narrowed = has_typed_ids or any(config.getoption(name, None) for name in _FILTERS)
        self._only_lists = any(config.getoption(name, None) for name in _LISTINGS)
        self._runs = {spec: ProviderRun(spec) for spec in options.providers}
        self._cases = {
            node_id(case.id, spec if len(self._runs) > 1 else None): (run, case)
            for spec, run in self._runs.items()
            for case in all_cases()
        }
        self._unfinished: set[str] = set()
        self._causes: dict[str, str] = {}
        self._problems: list[str] = []
        self._was_refused = self._was_stopped = False
        self._report: Report | None = None
        self._closing_lines: list[str] = []

    def pytest_report_header(self, config: pytest.Config) -> list[str]:
        settings = self._options.settings
        names = printable(", ".join(self._runs))
        lines = [f"conformance: {names} ({settings.effort!s} effort, seed {settings.seed})"]
        if not config.args:
            lines.append("conformance: your own tests run only when their path is typed")
        return lines

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """The preflight. By now conftests have set up the session, and no worker has any work."""
        try:
            for spec in self._runs:
                load_target(spec)
            for spec, run in self._runs.items():
                if not self._only_lists:
                    run.capabilities = self._labs.open(spec).capabilities
        except SetupError as error:
            self._was_refused = True
            self._problems.append(printable(str(error)))
            raise pytest.UsageError(self._problems[-1]) from None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._expect(ids)

    def _expect(self, node_ids: Iterable[str]) -> None:
        for nodeid in self._cases.keys() & node_ids:
            run, case = self._cases[nodeid]
            if case.id not in run.results:
                self._unfinished.add(nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._problems.append("an xdist worker ended before its work was done")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:
            self._problems.append("the run was interrupted")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._cases:
            return
        run, case = self._cases[report.nodeid]
        if stop := getattr(report, STOP_ATTRIBUTE, None):
            if not self._was_stopped:
                self._problems.append(stop)
            self._was_stopped = True
        elif result := _result_in(report, case.id):
            self._unfinished.discard(report.nodeid)
            # A case that runs twice, as under a plugin that retries, keeps its worst result.
            run.results[case.id] = max(run.results.get(case.id, result), result, key=severity)
            if report.failed and result.failure:
                self._causes[report.nodeid] = (
                    f"{run.factory} {result.failure.cause or case.rule.id}"
                )
                report.longrepr = Explanation(str(report.longrepr), result.failure.message)  # type: ignore[assignment]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._only_lists:
            return
        options, runs = self._options, list(self._runs.values())
        self._report = report = build_report(
            runs,
            settings=options.settings,
            required=options.required,
            known_failures=options.known_failures,
            problems=list(dict.fromkeys(self._problems)),
        )
        all_written = self._write_files(report)
        if self._was_stopped:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif session.exitstatus == pytest.ExitCode.OK and not (all_written and self._is_ok(report)):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _is_ok(self, report: Report) -> bool:
        """Whether the only thing short of a certificate is what the user chose to leave out."""
        if self._unfinished or self._problems or report.stale_known_failures:
            return False
        effort = self._options.settings.effort
        due = {case.id for case in all_cases() if case.runs_at(effort)}
        return all(
            provider.verdict != "does-not-conform"
            and not provider.cases("inconclusive", "skipped")
            and (self._is_narrowed or due <= self._runs[provider.factory].results.keys())
            for provider in report.providers
        )

    def _write_files(self, report: Report) -> bool:
        jobs: list[tuple[Any, Any]] = [(path, write_report) for path in self._options.reports]
        if self._options.write_known_failures and not self._was_refused:
            jobs.append((self._options.write_known_failures, update_known_failures))
        all_written = True
        for path, write in jobs:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write(path, report)
                self._closing_lines.append(f"Wrote {path}")
            except (OSError, KnownFailuresError) as error:
                self._closing_lines.append(f"Could not write {path}: {error}")
                all_written = False
        return all_written

    # Outermost, so that the verdict comes after pytest's own lists.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        with only_first_of_each_cause(terminalreporter, self._causes) as remarks:
            yield
        if self._report is not None and not self._was_refused:
            print_summary(terminalreporter, self._report, remarks + self._closing_lines)


def _result_in(report: pytest.TestReport, case_id: str) -> CaseReport | None:
    """Only the kit's own word is a pass. Anything else that ends a case leaves it unproved."""
    encoded = getattr(report, RESULT_ATTRIBUTE, None)
    result = msgspec.json.decode(encoded, type=CaseReport) if encoded else None
    if report.failed and not (result and result.failure):
        last_line = printable(str(report.longrepr)).strip().rpartition("\n")[2]
        return CaseReport(id=case_id, outcome="inconclusive", notes=[last_line])
    if result is None and (report.skipped or report.when == "call"):
        return CaseReport(id=case_id, outcome="skipped")
    return result
