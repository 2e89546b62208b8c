"""Mutate the memory provider and the base class, with the contract as the only test suite."""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

from ci.mutation.exclusions import load_exclusions
from ci.mutation.killing import Hunt
from ci.mutation.mutants import Mutant, Name, all_mutants
from ci.mutation.reach import trace_cases
from ci.mutation.sandbox import FORK, copy_providers, in_fork, preload
from ci.mutation.scoring import report
from ci.support.environment import CACHE, ROOT

RESULTS = CACHE / "mutation.json"


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ci/mutate", description=__doc__)
    parser.add_argument(
        "--survivors",
        action="store_true",
        help="keep the last run's results, and try only its counted survivors and new mutants",
    )
    parser.add_argument(
        "--depth",
        choices=["brief", "normal", "full"],
        default="normal",
        help="which mutants meet every case that reaches them, and not just the likeliest: "
        "none (brief), the counted ones (normal, the default), or all (full)",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="default: one per core")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    if options.survivors and not RESULTS.exists():
        parser.error("--survivors needs an earlier run")
    return options


def _settled_by_last_run(left_out: dict[Name, str]) -> dict[Name, str | None]:
    results = msgspec.json.decode(RESULTS.read_bytes(), type=list[tuple[Name, str | None]])
    return {name: killer for name, killer in results if killer or name in left_out}


def _hunt_all(hunt: Hunt, mutants: list[Mutant], jobs: int) -> dict[Name, str | None]:
    by_function: defaultdict[tuple[str, str], list[Mutant]] = defaultdict(list)
    for mutant in mutants:
        by_function[mutant.name.file, mutant.name.function].append(mutant)
    killers: dict[Name, str | None] = {}
    with ProcessPoolExecutor(jobs, FORK) as pool:
        for found in pool.map(hunt.killers_of, by_function.values()):
            killers |= found
            print(f"\rTried {len(killers)} of {len(mutants)} mutants", end="", file=sys.stderr)
    print(file=sys.stderr)
    return killers


def main() -> int:
    options = _options()
    os.chdir(ROOT)  # mutmut reads its settings from the current folder.
    left_out = load_exclusions()
    killers = _settled_by_last_run(left_out) if options.survivors else {}
    with tempfile.TemporaryDirectory(prefix="mutation_") as folder:
        tree = Path(folder)
        copy_providers(tree)
        mutants = in_fork(lambda: all_mutants(tree))  # Leaves no syntax trees to slow each fork.
        names = [mutant.name for mutant in mutants]
        preload()
        tried_briefly = {"brief": set(names), "normal": set(left_out), "full": set()}[options.depth]
        hunt = Hunt(tree, in_fork(lambda: trace_cases(tree)), tried_briefly)
        killers |= _hunt_all(hunt, [m for m in mutants if m.name not in killers], options.jobs)
    killers = {name: killers[name] for name in names}
    CACHE.mkdir(exist_ok=True)
    RESULTS.write_bytes(msgspec.json.encode(list(killers.items())))
    return 0 if report(killers, left_out) else 1


if __name__ == "__main__":
    sys.exit(main())
