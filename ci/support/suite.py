"""`ci/test`: every check of the project, one step after another."""

import argparse
import os
import site
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ci.support import databases
from ci.support.certify import certify
from ci.support.commands import exit_with, pytest, run
from ci.support.environment import ROOT, run_or_exit
from ci.support.programs import fetch, require_from_debian
from conformance.servers.kinds import KINDS

OLDEST_PYTEST = "8.4.2"
_PARALLEL = ("-q", "-n", "2")

# What each provider must claim, so that dropping a claim cannot pass by dropping its rules.
_MANUALS_FLAGS = "atomic_update,events,leases,file_index,action_deadlines,pinned_first"
_MEMORY_FLAGS = f"{_MANUALS_FLAGS},gapless_events"
_MONGODB_FLAGS = f"{_MANUALS_FLAGS},persistent,multi_instance"
# With these, every case makes a new store and really connects and disconnects.
_PLAIN = "reference_providers.{}:plain_factory"
_QUICK = "--conformance-effort=quick"


def _lint() -> int:
    return max(run("ruff", "check"), run("ruff", "format", "--check"))


def _tests() -> int:
    # Some tests restart and kill servers of their own, so a URL or an engine is not enough.
    for kind in KINDS.values():
        databases.require_binaries(kind)
    require_from_debian("chromium")
    return pytest(*_PARALLEL)


def _oldest_pytest() -> int:
    """The plugin's tests, in an environment that has the old pytest and borrows all the rest."""
    require_from_debian("chromium")
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, symlinks=True)
        packages = next(Path(folder).glob("lib/*/site-packages"))
        run_or_exit(
            *(sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"),
            *("--no-deps", f"--target={packages}", f"pytest=={OLDEST_PYTEST}"),
        )
        borrowed = site.getsitepackages()[0]
        (packages / "borrowed.pth").write_text(f"import site; site.addsitedir({borrowed!r})\n")
        return pytest("-n", "2", "tests/plugin", python=Path(folder, "bin", "python"))


def _gate(*arguments: str, claims: str) -> Callable[[], int]:
    return lambda: certify(*arguments, f"--conformance-require={claims}", *_PARALLEL)


STEPS: dict[str, Callable[[], int]] = {
    "lint": _lint,
    "types": lambda: run("mypy"),
    "imports": lambda: run("lint-imports", "--no-logo"),
    "workflows": lambda: run(fetch("actionlint") / "actionlint", *ROOT.glob(".github/workflows/*")),
    "tests": _tests,
    "oldest-pytest": _oldest_pytest,
    "gate-memory": _gate("memory", claims=_MEMORY_FLAGS),
    "gate-sql": _gate("sqlite", "postgres", claims="all"),
    "gate-plain-sqlite": _gate(_PLAIN.format("sqlite"), claims="all"),
    "gate-plain-postgres": _gate(_PLAIN.format("postgres"), _QUICK, claims="all"),
    "gate-pgbouncer": _gate("postgres", "--pgbouncer", claims="all"),
    "gate-mongodb": _gate("mongodb", "motor", claims=_MONGODB_FLAGS),
    "gate-replica-set": _gate("mongodb", "--replica-set", claims=_MONGODB_FLAGS),
}


def _parse() -> argparse.Namespace:
    names = f"{', '.join(STEPS)}, or gate for all the gate's steps"
    parser = argparse.ArgumentParser(prog="ci/test", description="Run the project's checks.")
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"run only these: {names}")
    databases.add_version_options(parser)
    options = parser.parse_intermixed_args()
    if unknown := set(options.steps) - {*STEPS, "gate"}:
        parser.error(f"unknown step {min(unknown)!r}: choose from {names}")
    asked = set(options.steps or STEPS)
    options.steps = [step for step in STEPS if asked & {step, step.partition("-")[0]}]
    return options


def main() -> int:
    options = _parse()
    os.chdir(ROOT)
    outcomes = []
    with ExitStack() as servers:
        for kind, version in databases.chosen_versions(options).items():
            servers.enter_context(databases.serving_local(kind, version))
        for step in options.steps:
            print(f"\n==> {step}", flush=True)
            began = time.monotonic()
            passed = STEPS[step]() == 0
            outcomes.append((step, passed, time.monotonic() - began))
    print()
    for step, passed, seconds in outcomes:
        print(f"{step:<22}{'ok' if passed else 'FAILED':<8}{seconds:5.0f} s")
    failures = sum(not passed for _, passed, _ in outcomes)
    print(f"steps: {len(outcomes) - failures} passed, {failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    exit_with(main)
