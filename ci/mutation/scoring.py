"""The scores of a run, and what stands in the way of a pass."""

from collections import Counter

from ci.mutation.killing import NEVER_ENDS, NEVER_STARTS
from ci.mutation.mutants import Name

REQUIRED_SCORE = 0.97


def report(killers: dict[Name, str | None], left_out: dict[Name, str]) -> bool:
    """Print the findings, and say whether the run passes."""
    survivors = [name for name, killer in killers.items() if killer is None]
    missed = [name for name in survivors if name not in left_out]
    groups = Counter(left_out[name] for name in survivors if name in left_out)
    stale = [name for name in left_out if name not in killers or killers[name]]
    for name in missed:
        print(f"SURVIVED {name}")
    for name in stale:
        fate = f"is killed by {killers[name]}" if name in killers else "matches no mutant"
        print(f"STALE: an entry of left_out/{left_out[name]}.toml {fate}: {name}")

    killed = len(killers) - len(survivors)
    counted = killed + len(missed)
    print(f"\nRaw score:     {killed} of {len(killers)} killed, {killed / len(killers):.1%}")
    for fate in (NEVER_STARTS, NEVER_ENDS):
        print(f"  killed:   {list(killers.values()).count(fate):4} {fate}")
    for group, count in groups.most_common():
        print(f"  left out: {count:4} {group}")
    print(f"Counted score: {killed} of {counted} killed, {killed / counted:.1%}")
    is_enough = killed / counted >= REQUIRED_SCORE
    if not is_enough:
        print(f"FAILED: the counted score must be {REQUIRED_SCORE:.0%} or more.")
    if stale:
        print("FAILED: remove or correct the stale entries.")
    return is_enough and not stale
