"""Whether concurrent calls can be explained as happening one at a time.

The search is Wing and Gong's, with Lowe's memory of the positions already tried.
"""

from collections.abc import Callable, Hashable, Sequence

from conformance.harness.outcomes import Inconclusive, RuleFailure
from conformance.harness.racing.requests import Exchange, timeline
from conformance.harness.showing import show

type Step[S: Hashable] = Callable[[S, Exchange], S | None]
"""The state after a call, or `None` if that call could not have had that result in that state."""

_MOST_POSITIONS = 200_000


def check_linearizable[S: Hashable](
    history: Sequence[Exchange],
    initial: S,
    step: Step[S],
    subject: str,
    *,
    describe: Callable[[S], object] = lambda state: state,
    most_positions: int = _MOST_POSITIONS,
) -> None:
    """Fail with a timeline unless some order of the calls fits both their times and `step`."""
    calls = sorted(history, key=lambda call: call.start)
    start = (tuple(range(len(calls))), initial)
    positions, seen = [start], {start}
    furthest = start
    while positions:
        left, state = positions.pop()
        if not left:
            return
        if len(seen) > most_positions:
            raise Inconclusive(
                f"the search for a legal order of {len(calls)} calls on {subject} "
                f"ran out after {most_positions:,} positions"
            )
        furthest = min(furthest, (left, state), key=lambda position: len(position[0]))
        first_return = min(calls[index].end for index in left)
        for index in reversed(left):
            if calls[index].start > first_return or (after := step(state, calls[index])) is None:
                continue
            position = (tuple(other for other in left if other != index), after)
            if position not in seen:
                seen.add(position)
                positions.append(position)
    fewest_left, state = furthest
    stuck = min((calls[index] for index in fewest_left), key=lambda call: call.end)
    shown = stuck.record()
    raise RuleFailure(
        f"these calls on {subject} are not linearizable",
        expected=f"results that the calls could give one at a time; the best order explains "
        f"{len(calls) - len(fewest_left)} of them, and leaves {show(describe(state))}",
        actual=f"there is no place for {stuck.actor}'s {shown.call} {shown.outcome}",
        calls=timeline(call for call in calls if call.start <= stuck.end),
    )
