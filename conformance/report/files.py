"""Reports as files, in the format that the name's ending gives."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from conformance.report.model import Report


def _json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"


def _markdown(report: Report) -> str:
    from conformance.report.pages import markdown  # Most runs need no template library.

    return markdown(report)


def _html(report: Report) -> str:
    from conformance.report.pages import html

    return html(report)


FORMATS: dict[str, Callable[[Report], str]] = {".json": _json, ".md": _markdown, ".html": _html}


def write_report(path: Path, report: Report) -> None:
    path.write_text(FORMATS[path.suffix.lower()](report), encoding="utf-8")
