"""Fitting failures and the summary into pytest's terminal output."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from conformance.report.model import Report
from conformance.report.terminal import summary_lines

_FEW_FAILURES = 10
_MOST_EXPLAINED = 20


class Explanation:
    """A failure's text, with the one-line form that pytest's short lists and JUnit XML ask for."""

    def __init__(self, text: str, message: str) -> None:
        self._text = text
        self.reprcrash = _Headline(message)

    def __str__(self) -> str:
        return self._text

    def toterminal(self, writer: Any) -> None:
        writer.line(self._text)


class _Headline(str):
    @property
    def message(self) -> str:
        return str(self)


@contextmanager
def only_first_of_each_cause(
    terminal: pytest.TerminalReporter, causes: dict[str, str]
) -> Iterator[list[str]]:
    """While pytest lists failures, hide the repeats among many. Yields what to say about that."""
    if len(causes) <= _FEW_FAILURES or terminal.config.get_verbosity() > 0:
        yield []
        return
    firsts: dict[str, str] = {}
    for nodeid, cause in causes.items():
        firsts.setdefault(cause, nodeid)
    hidden = causes.keys() - list(firsts.values())[:_MOST_EXPLAINED]
    failed = terminal.stats["failed"]
    terminal.stats["failed"] = [report for report in failed if report.nodeid not in hidden]
    shown = f"{len(causes) - len(hidden)} of the {len(causes)} failures are explained above"
    try:
        yield [f"{shown}, one for each cause; -v explains all."] if hidden else []
    finally:
        terminal.stats["failed"] = failed


def print_summary(terminal: pytest.TerminalReporter, report: Report, remarks: list[str]) -> None:
    terminal.write_sep("=", "conformance")
    for text, colour in summary_lines(report, remarks):
        terminal.write_line(text, **({colour: True, "bold": True} if colour else {}))
