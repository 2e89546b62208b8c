"""One failure as plain text: what was promised, what happened, and what to do."""

from collections.abc import Iterator, Sequence
from textwrap import fill, indent

from conformance.harness.catalog import Rule
from conformance.harness.outcomes import CallRecord, Failure
from conformance.report.model import CaseReport, RuleReport
from conformance.report.timeline import spans

_WIDTH = 100


def failure_text(rule: Rule | RuleReport, case: CaseReport) -> str:
    parts = [paragraph(f"Rule {rule.id}: {rule.sentence}")]
    if case.failure is not None:
        parts += _what_happened(case.failure)
    if needs_hint(case):
        parts.append(paragraph(f"Usual cause: {rule.hint}"))
    return "\n\n".join([*parts, f"Rerun: {case.rerun}"])


def needs_hint(case: CaseReport) -> bool:
    """The rule's usual cause would mislead for a method not written yet, or a failed clean-up."""
    cause = (case.failure and case.failure.cause) or ""
    return not (cause.endswith("is not implemented") or cause.startswith("`on_drop`"))


def paragraph(text: str, margin: str = "") -> str:
    return fill(
        text,
        _WIDTH,
        initial_indent=margin,
        subsequent_indent=f"{margin}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _what_happened(failure: Failure) -> Iterator[str]:
    if failure.is_race:
        yield _block("Last calls, with time running to the right:", _timeline(failure.calls))
    elif failure.calls:
        yield _block("Last calls:", "\n".join(map(_call_text, failure.calls)))
    values = {"expected:": failure.expected, "actual:  ": failure.actual}
    compared = "\n".join(f"{name} {value}" for name, value in values.items() if value is not None)
    yield _block(f"Failure: {failure.message}", compared)
    if failure.traceback:
        yield failure.traceback
    if failure.snippet:
        yield _block("To reproduce:", failure.snippet)


def _block(title: str, body: str) -> str:
    return f"{title}\n{indent(body, '    ')}".rstrip()


def _call_text(record: CallRecord) -> str:
    if record.outcome is None:
        return f"# {record.call}"
    call = f"[{record.actor}] {record.call}" if record.actor else record.call
    fits = len(call) + len(record.outcome) < _WIDTH - 4
    return f"{call} {record.outcome}" if fits else f"{call}\n    {record.outcome}"


def _timeline(records: Sequence[CallRecord]) -> str:
    rows = spans(records)
    columns = max((span.last for span in rows), default=0) + 1
    scale = max(1, 12 // columns)
    actor_width = max((len(record.actor) for record in records), default=0)
    lines = []
    for record, first, last in rows:
        if record.outcome is None:
            bar, text = "#", record.call
        else:
            dashes = "-" * ((last - first + 1) * scale - 2)
            bar, text = f"|{dashes}{'>' if record.end is None else '|'}", record.call
        lane = f"{record.actor:{actor_width}} {' ' * first * scale + bar:{columns * scale}}  "
        lines.append(lane + text)
        if record.outcome is not None:
            lines.append(f"{'':{len(lane)}}    {record.outcome}")
    return "\n".join(lines)
