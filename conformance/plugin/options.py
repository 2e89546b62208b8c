"""The options of a run, checked, from the command line or the settings file."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pytest

from conformance.harness.factories import did_you_mean
from conformance.harness.flags import FLAGS
from conformance.harness.settings import Effort, Settings
from conformance.harness.showing import printable, show
from conformance.plugin.entry import OWNS_SHORT_FLAG, given, setting_name
from conformance.plugin.known_failures import (
    KnownFailuresError,
    check_updatable,
    read_known_failures,
)
from conformance.plugin.selection import node_id
from conformance.report.files import FORMATS
from conformance.report.waivers import KnownFailure

_DEFAULTS = Settings()


@dataclass(frozen=True, kw_only=True)
class Options:
    providers: list[str]
    provider_flag: str
    """The spelling that is sure to work in this project."""
    settings: Settings
    required: list[str]
    reports: list[Path]
    known_failures: list[KnownFailure]
    write_known_failures: Path | None

    def rerun_command(self, provider: str, case_id: str) -> str:
        words = ["pytest", f"{self.provider_flag}={provider}"]
        for name in ("effort", "seed", "timeout"):
            if (value := getattr(self.settings, name)) != getattr(_DEFAULTS, name):
                words.append(f"--conformance-{name}={value!s}".removesuffix(".0"))
        return shlex.join([*words, node_id(case_id)])


def read_options(config: pytest.Config) -> Options:
    """Raises `pytest.UsageError` for a wrong one, before anything has run."""
    waiver_file = _path(config, "known-failures")
    file_to_write = _path(config, "write-known-failures")
    try:
        known_failures = read_known_failures(waiver_file) if waiver_file else []
        if file_to_write:
            check_updatable(file_to_write)
    except KnownFailuresError as error:
        raise pytest.UsageError(printable(str(error))) from None
    return Options(
        providers=list(dict.fromkeys(spec.strip() for spec in given(config, "provider"))),
        provider_flag="--provider" if OWNS_SHORT_FLAG in config.stash else "--conformance-provider",
        settings=Settings(
            effort=_setting(config, "effort", _effort, "quick, standard or thorough"),
            seed=_setting(config, "seed", int, "a whole number"),
            timeout=_setting(config, "timeout", _seconds, "a number of seconds above 0"),
        ),
        required=_required_flags(config),
        reports=_report_paths(config),
        known_failures=known_failures,
        write_known_failures=file_to_write,
    )


def _setting(config: pytest.Config, option: str, convert: Callable[[Any], Any], wanted: str) -> Any:
    value = given(config, option)
    try:
        return getattr(_DEFAULTS, option) if value is None else convert(value)
    except KeyError, ValueError:
        _refuse(config, option, f"must be {wanted}, not {show(value)}.")


def _effort(name: str) -> Effort:
    return Effort[name.strip().upper()]


def _seconds(value: str | float) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError(value)
    return float(value)


def _required_flags(config: pytest.Config) -> list[str]:
    values = given(config, "require") or []
    names = " ".join(values).replace(",", " ").split()
    for name in names or values:
        if name not in (*FLAGS, "all"):
            known = f"all, or any of {', '.join(FLAGS)}"
            _refuse(config, "require", f"takes {known}; not {name!r}.{did_you_mean(name, FLAGS)}")
    return [flag for flag in FLAGS if flag in names or "all" in names]


def _report_paths(config: pytest.Config) -> list[Path]:
    paths = [_located(config, "report", text) for text in given(config, "report") or []]
    for path in paths:
        if path.suffix.lower() not in FORMATS:
            endings = ", ".join(FORMATS)
            _refuse(config, "report", f"must end in one of {endings}; {path.name!r} does not.")
    return paths


def _path(config: pytest.Config, option: str) -> Path | None:
    text = given(config, option)
    return _located(config, option, text) if text else None


def _located(config: pytest.Config, option: str, text: str) -> Path:
    """A typed path starts at the current folder, and one in the settings file beside that file."""
    from_file = config.inipath if not _is_typed(config, option) else None
    path = (from_file.parent if from_file else config.invocation_params.dir) / Path(
        text
    ).expanduser()
    if path.is_dir():
        _refuse(config, option, f"must name a file, and {path} is a folder.")
    return path


def _is_typed(config: pytest.Config, option: str) -> bool:
    return config.getoption(setting_name(option)) is not None


def _refuse(config: pytest.Config, option: str, complaint: str) -> NoReturn:
    name = f"--conformance-{option}" if _is_typed(config, option) else setting_name(option)
    raise pytest.UsageError(printable(f"{name} {complaint}"))
