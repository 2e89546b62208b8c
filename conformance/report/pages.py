"""The Markdown and HTML reports, from the templates beside this module."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from conformance.report import digest
from conformance.report.failure_text import failure_text, needs_hint
from conformance.report.model import Report, counted
from conformance.report.timeline import spans

_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def html(report: Report) -> str:
    environment = _environment(autoescape=True)
    environment.filters["prose"] = _html_prose
    return environment.get_template("report.html.jinja").render(report=report)


def markdown(report: Report) -> str:
    environment = _environment(finalize=_markdown_text)
    environment.filters.update(prose=_markdown_prose, fenced=_fenced)
    return environment.get_template("report.md.jinja").render(report=report)


def _environment(**escaping: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("conformance.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )
    environment.globals.update(
        digest=digest,
        spans=spans,
        failure_text=failure_text,
        needs_hint=needs_hint,
        counted=counted,
    )
    return environment


def _html_prose(text: str) -> Markup:
    """The kit's own sentences mark code with backticks."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(text))))


def _markdown_text(value: object) -> str:
    """Markdown's counterpart of autoescape: whatever is not `Markup` stays text on one line."""
    if isinstance(value, Markup):
        return value
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(str(value).split()))


def _markdown_prose(text: str) -> Markup:
    parts = _CODE_SPAN.split(" ".join(text.split()))
    return Markup(
        "".join(
            f"`{part}`" if index % 2 else _MARKDOWN_SYNTAX.sub(r"\\\g<0>", part)
            for index, part in enumerate(parts)
        )
    )


def _fenced(text: str) -> Markup:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return Markup(f"{fence}text\n{text}\n{fence}")
