"""Generated sequences of calls, checked against a model of the contract."""

from itertools import chain
from time import monotonic

from conformance.harness import Effort, Lab, rule

RUNS, STEPS = 16, 60


@rule(
    "generated.sequences",
    """The rules hold in combination. Generated sequences of every claimed call, with clock moves in
    both directions, restarts (`persistent`) and several provider objects (`multi_instance`), give
    at each step exactly the result or the error that the other rules state. The kit tries up to 16
    sequences of 60 steps, or 400 at thorough effort, and ends each by reading everything.""",
    example="""
        c = await p.create_conversation(agent_id="a")
        await p.events.append(c.id, [NewEvent(type="note")])
        await p.delete_conversation(c.id)
        await p.events.summary([c.id])  # {}
    """,
    effort=Effort.STANDARD,
)
def sequences(lab: Lab) -> None:
    """Each call may be right alone while one leaves a counter, cache or index stale for the next.
    The snippet holds the fewest calls found to show it: save it to a file and run it with python.
    """
    from conformance.harness.generated.generating import SHRINKING_SECONDS, replayable
    from conformance.harness.model.machine import generate_scripts
    from conformance.harness.model.playing import play, shrunk
    from conformance.harness.model.snippets import snippet

    # Many short searches give more varied scripts than a long one, which mostly mutates its first.
    searches = 50 if lab.settings.effort is Effort.THOROUGH else 1
    seeds = (lab.settings.seed + (n << 32) for n in range(searches))
    for script in chain.from_iterable(
        generate_scripts(lab.claimed, seed=seed, runs=RUNS, steps=STEPS) for seed in seeds
    ):
        started = monotonic()
        if divergence := play(lab, script):
            divergence = shrunk(lab, divergence, stop_at=started + SHRINKING_SECONDS)
            divergence.error.failure.snippet = snippet(divergence, lab.target.spec)
            raise replayable(divergence.error, lab.settings)
