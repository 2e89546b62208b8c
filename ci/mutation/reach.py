"""Which lines each case runs in the unmutated code, and so which cases can notice a mutant."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from time import process_time
from types import FrameType
from typing import Any

from ci.mutation.mutants import Mutant
from ci.mutation.sandbox import memory_lab, standard_cases

_HEAVY_SECONDS = 0.05
# Before these fail, they give the provider seconds to settle.
_SLOW_TO_FAIL = "faults."


@dataclass
class Reach:
    case_id: str
    seconds: float = 0.0
    lines: dict[str, set[int]] = field(default_factory=dict)
    starts_process: bool = False
    """What another process runs is not seen, so such a case may notice any mutant."""

    @property
    def is_heavy(self) -> bool:
        is_slow = self.seconds > _HEAVY_SECONDS or self.case_id.startswith(_SLOW_TO_FAIL)
        return is_slow or self.starts_process

    def can_notice(self, mutant: Mutant) -> bool:
        if mutant.lines is None or self.starts_process:
            return True
        return not self.lines.get(mutant.name.file, set()).isdisjoint(mutant.lines)


def trace_cases(tree: Path) -> list[Reach]:
    """Run every case on the unmutated copy, where none may fail."""
    reaches: list[Reach] = []
    prefix = f"{tree}/"

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        file = frame.f_code.co_filename
        if not file.startswith(prefix):
            return None
        reaches[-1].lines.setdefault(file.removeprefix(prefix), set()).add(frame.f_lineno)
        return trace

    def audit(event: str, arguments: object) -> None:
        if event == "subprocess.Popen" and reaches:
            reaches[-1].starts_process = True

    sys.addaudithook(audit)
    with memory_lab(tree) as lab:
        for case in standard_cases().values():
            reaches.append(Reach(case.id))
            started = process_time()
            sys.settrace(trace)
            result = lab.run(case)
            sys.settrace(None)
            reaches[-1].seconds = process_time() - started
            if result.failure:
                sys.exit(f"{case.id} fails with no mutation: {result.failure.message}")
    return [reach for reach in reaches if reach.lines or reach.starts_process]


def likeliest_first(mutant: Mutant, reaches: list[Reach], killers: list[str]) -> list[Reach]:
    """Cases that killed its neighbours, then those named like its code, and heavy ones last."""
    name = mutant.name
    words = set(re.findall("[a-z]{3,}", f"{name.function} {name.before}".lower()))
    ranks = {case_id: rank for rank, case_id in enumerate(killers, 1)}

    def promise(reach: Reach) -> tuple[bool, int, int, float]:
        shared = len(words.intersection(re.findall("[a-z]{3,}", reach.case_id)))
        return not reach.is_heavy, ranks.get(reach.case_id, 0), shared, -reach.seconds

    return sorted((r for r in reaches if r.can_notice(mutant)), key=promise, reverse=True)
