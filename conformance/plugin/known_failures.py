"""The known-failures file: TOML with one `"id" = "reason"` a line."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from conformance.harness.catalog import topics
from conformance.harness.showing import shortened
from conformance.plugin.selection import node_id
from conformance.report.model import ProviderReport, Report
from conformance.report.waivers import KnownFailure, why_stale

_FORM = 'Each entry is one line: "leases.one-winner" = "why it fails for now"'
_HEADER = """\
# Known failures, as "rule or case id" = "reason". Use with --conformance-known-failures.
# They still run, and an entry that no longer fails must be removed.

"""


class KnownFailuresError(Exception):
    """The file cannot be used. The message names it, and the line if there is one."""


def read_known_failures(path: Path) -> list[KnownFailure]:
    return [entry for _, entry in _entries(path, _read_text(path))]


def check_updatable(path: Path) -> None:
    """An update removes what matches no rule, which would empty any other TOML file."""
    for entry in read_known_failures(path) if path.exists() else ():
        if entry.id.partition(".")[0] not in topics():
            raise KnownFailuresError(
                f"{path} holds {entry.id}, which is no rule's id, so the kit will not rewrite it."
            )


def update_known_failures(path: Path, report: Report) -> None:
    """Add this run's failures and remove stale entries. Other lines stay as they were written."""
    import tomlkit  # Slow to import, and seldom needed.

    text = _read_text(path) if path.exists() else _HEADER
    document: Any = tomlkit.parse(text)
    kept = []
    for keys, entry in _entries(path, text):
        if why_stale(entry, report):
            table = document
            for key in keys[:-1]:
                table = table[key]
            del table[keys[-1]]
        else:
            kept.append(entry)
    for provider in report.providers:
        listed = {entry.id for entry in kept if entry.applies_to(provider.factory)}
        has_own_table = len(report.providers) > 1 or provider.factory in document
        for name, reason in _unlisted_failures(provider, listed):
            table = document.setdefault(provider.factory, {}) if has_own_table else document
            table[name] = shortened(" ".join(reason.split()), 120)
    path.write_text(tomlkit.dumps(document), encoding="utf-8")


def _unlisted_failures(provider: ProviderReport, listed: set[str]) -> Iterator[tuple[str, str]]:
    """A rule's id only if all its cases fail, so that a case that passes today stays guarded."""
    for rule in provider.rules:
        reasons = {
            case.id: case.failure.cause or case.failure.message
            for case in rule.cases
            if case.failure and listed.isdisjoint((rule.id, case.id))
        }
        claimed = [case for case in rule.cases if case.outcome != "not-claimed"]
        if len(reasons) == len(claimed) and len(set(reasons.values())) == 1:
            yield rule.id, reasons.popitem()[1]
        else:
            yield from reasons.items()


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise KnownFailuresError(
            f"{path} does not exist. --conformance-write-known-failures=FILE writes one."
        ) from None
    except OSError as error:
        raise KnownFailuresError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise KnownFailuresError(f"{path}, line {line}: not UTF-8. Save it as UTF-8.") from None


def _entries(path: Path, text: str) -> Iterator[tuple[tuple[str, ...], KnownFailure]]:
    """Each entry, after the keys that lead to it in the document."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        last_line = f"line {len(text.splitlines())}"
        problem = str(error).replace("end of document", last_line)
        raise KnownFailuresError(f"{path} is not valid TOML: {problem}. {_FORM}") from None
    for keys, reason in _leaves(document):
        has_provider = len(keys) > 1 and ":" in keys[0]
        # Without quotes, TOML splits an id at its dot.
        name = ".".join(keys[has_provider:]).strip().removeprefix(node_id(""))
        if not isinstance(reason, str) or not reason.strip():
            raise KnownFailuresError(
                f"{path}, line {_line_of(keys[-1], text)}: {name} has no reason. {_FORM}"
            )
        provider = keys[0].strip() if has_provider else None
        yield keys, KnownFailure(id=name, reason=reason.strip(), provider=provider)


def _leaves(
    table: Mapping[str, object], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], object]]:
    for key, value in table.items():
        if isinstance(value, dict) and (value or ":" in key):
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _line_of(key: str, text: str) -> int:
    """tomllib keeps no positions, so look for the key with no text after it."""
    with_no_reason = rf"""(?m)^[^#\n]*{re.escape(key)}["']?[ \t]*(\]|=(?![ \t]*["']+ *[^"'\s]))"""
    found = re.search(with_no_reason, text)
    return text.count("\n", 0, found.start() if found else 0) + 1
