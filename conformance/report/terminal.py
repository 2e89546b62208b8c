"""The summary that ends a run: a table by topic, what to fix first, and the verdicts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from conformance.report.digest import Cell, causes, caveats, column_titles, matrix, some_of
from conformance.report.failure_text import paragraph
from conformance.report.model import Outcome, ProviderReport, Report, Verdict

_MOST_CAUSES = 12
_COLUMNS: tuple[Outcome, ...] = (
    "passed",
    "failed",
    "waived",
    "inconclusive",
    "skipped",
    "not-claimed",
    "not-verified",
    "not-run",
)
_COLOURS: dict[Verdict, str] = {
    "conforms": "green",
    "conforms-with-waivers": "yellow",
    "does-not-conform": "red",
    "incomplete": "yellow",
}


class Line(NamedTuple):
    text: str = ""
    colour: str | None = None


def summary_lines(report: Report, remarks: Sequence[str] = ()) -> Iterator[Line]:
    yield from map(Line, _table(report))
    if report.stale_known_failures:
        yield from (Line(), Line("Stale known failures:", "red"))
        yield from (Line(f"  {why}") for why in report.stale_known_failures)
    if remarks:
        yield from map(Line, ["", *remarks])
    for provider in report.providers:
        yield Line()
        yield from map(Line, _what_to_fix(provider, is_one_of_many=len(report.providers) > 1))
        yield Line(f"{provider.verdict_text}: {provider.factory}", _COLOURS[provider.verdict])
        yield from (Line(f"  {reason}") for reason in provider.reasons)
        yield from (Line(paragraph(caveat, "  ")) for caveat in caveats(provider))


def _table(report: Report) -> Iterator[str]:
    by_topic = matrix(report)
    total = by_topic["All"]
    shown = {title: row for title, row in by_topic.items() if row is total or _has_results(row)}
    if len(report.providers) > 1:
        rows = [["Cases passed", *column_titles(report)]]
        rows += [[title, *(cell.text for cell in row)] for title, row in shown.items()]
    else:
        columns = [o for o in _COLUMNS if o in ("passed", "failed") or total[0].counts[o]]
        rows = [["Topic", *(outcome.replace("-", " ") for outcome in columns)]]
        for title, (cell,) in shown.items():
            rows.append([title, *(str(cell.counts[outcome] or "-") for outcome in columns)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for title, *cells in rows:
        yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=False)])


def _has_results(row: list[Cell]) -> bool:
    return any(cell.counts["not-run"] < cell.counts.total() for cell in row)


def _what_to_fix(provider: ProviderReport, *, is_one_of_many: bool) -> Iterator[str]:
    found = causes(provider)
    if not found:
        return
    yield f"Failures by cause{f' in {provider.factory}' if is_one_of_many else ''}:"
    yield from (f"  {cause.text}" for cause in found[:_MOST_CAUSES])
    if rest := [cause.title for cause in found[_MOST_CAUSES:]]:
        yield paragraph(f"Also: {some_of(rest, 30)}", "  ")
    _, first_case = found[0].cases[0]
    yield from (f"Fix first: {found[0].title}", f"  {first_case.rerun}", "")
