"""Running the kit on a copy of the providers, in a forked process that has yet to import them."""

import compileall
import gc
import multiprocessing
import pkgutil
import shutil
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from ci.support.environment import ROOT
from conformance import harness
from conformance.harness import Lab
from conformance.harness.catalog import Case, all_cases
from conformance.harness.factories import load_target
from conformance.harness.generated import generating
from conformance.harness.settings import Settings

PACKAGE = "reference_providers"
FORK = multiprocessing.get_context("fork")
_SETTINGS = Settings()


def standard_cases() -> dict[str, Case]:
    return {case.id: case for case in all_cases() if case.runs_at(_SETTINGS.effort)}


def preload() -> None:
    """Import once what each fork would import for itself, the providers apart."""
    all_cases()
    for module in pkgutil.walk_packages(harness.__path__, f"{harness.__name__}."):
        import_module(module.name)
    import_module("sortedcontainers")
    generating.SHRINKING_SECONDS = 0  # That a rule fails is enough; nobody reads the example.
    gc.freeze()


def copy_providers(tree: Path) -> None:
    shutil.copytree(ROOT / PACKAGE, tree / PACKAGE, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(tree, quiet=1)


def memory_lab(tree: Path) -> Lab:
    """A lab for the memory provider under `tree`. The kit's own worker processes follow it."""
    sys.path.insert(0, str(tree))
    sys.dont_write_bytecode = True
    target = load_target(f"{PACKAGE}.memory:factory")
    if not Path(sys.modules[PACKAGE].__path__[0]).is_relative_to(tree):
        raise RuntimeError(f"{PACKAGE} was imported before the fork, so the copy is not in use")
    return Lab(target, _SETTINGS)


def in_fork[T](work: Callable[[], T]) -> T:
    """Raises `ChildProcessError`, with the exit code, if the process ends without a result."""
    receiver, sender = FORK.Pipe(duplex=False)
    process = FORK.Process(target=lambda: sender.send(work()))
    process.start()
    sender.close()
    try:
        result: T = receiver.recv()
        return result
    except EOFError:
        process.join()
        raise ChildProcessError(process.exitcode) from None
    finally:
        process.join()
        receiver.close()
