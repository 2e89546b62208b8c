"""Trying cases on a mutant until one fails."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import cache_from_source
from itertools import accumulate
from pathlib import Path

from ci.mutation.mutants import Mutant, Name
from ci.mutation.reach import Reach, likeliest_first
from ci.mutation.sandbox import in_fork, memory_lab, standard_cases
from conformance.harness import Lab, RuleFailure
from conformance.harness.catalog import Case
from conformance.harness.outcomes import SetupError

NEVER_STARTS = "(fails before the first rule)"
NEVER_ENDS = "(never ends)"
_BRIEF_SECONDS = 0.15
_SPARE_CPU_SECONDS = 10


@dataclass
class Hunt:
    tree: Path
    reaches: list[Reach]
    tried_briefly: set[Name]
    """These meet only their likeliest cases, as each survivor would cost a whole run of the kit."""

    def killers_of(self, neighbours: list[Mutant]) -> dict[Name, str | None]:
        """The case that kills each of one function's mutants, or `None`."""
        found: dict[Name, str | None] = {}
        with tempfile.TemporaryDirectory(prefix="mutant_") as folder:
            tree = shutil.copytree(self.tree, Path(folder) / "tree")
            for mutant in neighbours:
                order = likeliest_first(mutant, self.reaches, list(filter(None, found.values())))
                if mutant.name in self.tried_briefly:
                    spent = accumulate(reach.seconds for reach in order)
                    order = order[: 1 + sum(seconds < _BRIEF_SECONDS for seconds in spent)]
                with _written(mutant, tree):
                    found[mutant.name] = _killer(mutant, tree, order)
        return found


@contextmanager
def _written(mutant: Mutant, tree: Path) -> Iterator[None]:
    path = tree / mutant.name.file
    original = path.read_bytes()
    compile(mutant.source, path, "exec")  # A syntax error would be ours, and no kill.
    path.write_text(mutant.source, encoding="utf-8")
    yield
    path.write_bytes(original)


def _killer(mutant: Mutant, tree: Path, order: list[Reach]) -> str | None:
    # Bytecode is matched to its source by size and whole seconds, which two mutants may share.
    Path(cache_from_source(str(tree / mutant.name.file))).unlink(missing_ok=True)
    try:
        return in_fork(partial(_first_failure, tree, order))
    except ChildProcessError as error:
        if error.args == (-signal.SIGPROF,):
            return NEVER_ENDS
        raise RuntimeError(f"the kit crashed on {mutant.name}") from error


def _first_failure(tree: Path, order: list[Reach]) -> str | None:
    cases = standard_cases()
    try:
        with memory_lab(tree) as lab:
            for reach in order:
                # This timer counts the process's own CPU time, so a busy machine cannot fire it.
                signal.setitimer(signal.ITIMER_PROF, _SPARE_CPU_SECONDS + 10 * reach.seconds)
                if _fails(lab, cases[reach.case_id]):
                    return reach.case_id
    except SetupError, RuleFailure:
        return NEVER_STARTS
    return None


def _fails(lab: Lab, case: Case) -> bool:
    """A failure counts only if it repeats, so that no stall of the machine passes for a kill."""
    return all(lab.run(case).outcome == "failed" for _ in range(2))
