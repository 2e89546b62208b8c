"""Playing a script on a provider, and cutting one that fails down to the calls that matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from time import monotonic
from typing import Any

from conformance.harness.comparing import difference
from conformance.harness.lab import Lab
from conformance.harness.model.provider import predict
from conformance.harness.model.signatures import SIGNATURES
from conformance.harness.model.steps import (
    START,
    Call,
    MoveClock,
    Prediction,
    Ref,
    Step,
    substituted,
)
from conformance.harness.outcomes import RuleFailure
from conformance.harness.trial import Trial


@dataclass
class Divergence:
    """A provider did not do as the model predicts."""

    script: list[Prediction]
    """Up to the step that failed."""
    error: RuleFailure
    path: str | None
    """Where that step's result is wrong, as in `.data[0].title`; `None` if it gave none."""


def play(lab: Lab, script: list[Prediction]) -> Divergence | None:
    player = _Player()
    try:
        with lab.trial() as trial:
            trial.run(player.play(trial, script))
    except RuleFailure as error:
        if player.step_in_play is None:
            raise  # Opening or dropping the store failed, which no script explains.
        return Divergence(script[: player.step_in_play + 1], error, player.path)
    return None


def shrunk(lab: Lab, divergence: Divergence, stop_at: float) -> Divergence:
    """The smallest divergence found before the monotonic clock reaches `stop_at`."""
    tried: set[str] = set()
    while True:
        for candidate in _smaller([prediction.step for prediction in divergence.script]):
            if monotonic() > stop_at:
                return divergence
            script = predict(candidate)
            # Only a script that keeps its last step is likely to fail there.
            if not script or script[-1].step is not candidate[-1]:
                continue
            if (text := repr([prediction.step for prediction in script])) not in tried:
                tried.add(text)
                if smaller := play(lab, script):
                    divergence = smaller
                    break
        else:
            return divergence


def _smaller(steps: list[Step]) -> Iterator[list[Step]]:
    """The steps with something taken out, the largest cuts first."""
    *earlier, last = steps
    size = len(earlier)
    while size:
        for end in range(len(earlier), 0, -size):
            yield [*earlier[: max(end - size, 0)], *earlier[end:], last]
        size //= 2
    for index, step in enumerate(steps):
        if isinstance(step, Call):
            for simpler in _simpler(step):
                yield [*steps[:index], simpler, *steps[index + 1 :]]


def _simpler(call: Call) -> Iterator[Call]:
    if call.through:
        yield replace(call, through=0)
    if call.args and isinstance(items := call.args[-1], list):
        for index in range(len(items)):
            yield replace(call, args=(*call.args[:-1], items[:index] + items[index + 1 :]))
    optional = [name for name in call.kwargs if name in SIGNATURES[call.method].optional]
    for dropped in [optional, *([name] for name in optional)] if optional else []:
        yield replace(call, kwargs={k: v for k, v in call.kwargs.items() if k not in dropped})


class _Player:
    def __init__(self) -> None:
        self.step_in_play: int | None = None
        self.path: str | None = None
        self._chosen: dict[Ref, str] = {}

    async def play(self, t: Trial, script: list[Prediction]) -> None:
        self._start = t.clock.start
        providers = {0: t.provider}
        for index, prediction in enumerate(script):
            self.step_in_play, step = index, prediction.step
            if isinstance(step, Call):
                if step.through not in providers:
                    providers[step.through] = await t.another()
                args, kwargs = self._real((step.args, step.kwargs))
                pending = providers[step.through].call(step.method, *args, **kwargs)
                await self._check(t, step, pending, prediction.outcome)
            elif isinstance(step, MoveClock):
                t.clock.move_to(self._real(step.to))
            else:
                providers = {0: await t.restart()}
        self.step_in_play = None

    async def _check(self, t: Trial, call: Call, pending: Any, outcome: Any) -> None:
        what = f"{call.method} after the calls before it"
        if isinstance(outcome, type):
            await t.raises(outcome, pending, what)
            return
        actual = await pending
        if call.name:
            for field in ("id", "storage_key"):
                self._chosen[Ref(call.name, field)] = getattr(actual, field, "")
        if call.method == "get_leases":
            actual = sorted(actual, key=lambda lease: lease.key)
        expected = self._real(outcome)
        if found := difference(actual, expected, t.claimed):
            self.path = found.path
            t.same(actual, expected, what)

    def _real(self, value: Any) -> Any:
        def meaning(symbol: Ref | datetime) -> object:
            if isinstance(symbol, Ref):
                return self._chosen[symbol]
            return self._start + (symbol - START)

        return substituted(value, meaning)
