"""Cancelling a call at each of its awaits in turn, and at moments in between."""

import asyncio
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from conformance.harness.outcomes import KitError, RuleFailure
from conformance.harness.racing.stepping import Pace, Pause, delay, stepped
from conformance.harness.trial import Trial

_MOST_AWAITS = 40


@dataclass(frozen=True)
class Moment:
    """When to cancel. The default is never."""

    at_await: int = 0
    once_answered: bool = False
    """Cancel when what the call awaits has happened, but before the call has heard of it."""
    turns: int = 0
    seconds: float = 0.0

    def __str__(self) -> str:
        if self.at_await:
            return f"{'as it woke from' if self.once_answered else 'at'} its await {self.at_await}"
        if self.turns:
            return f"after {self.turns} turns of the loop"
        return f"after {self.seconds * 1000:.2f} ms" if self.seconds else "never"


NEVER = Moment()


@dataclass(frozen=True)
class Ending:
    returned: bool
    result: Any = None


class Canceller:
    """Use as `for moment in canceller.moments(): ...; await canceller.run(call, moment)`."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._pace = Pace()

    def moments(self) -> Iterator[Moment]:
        """The first is `NEVER`, to measure the call. One that never awaits has no other."""
        yield NEVER
        pace = self._pace
        for number in range(1, min(pace.awaits, _MOST_AWAITS) + 1):
            yield Moment(number)
            if pace.waits_outside:
                yield Moment(number, once_answered=True)
        if pace.waits_outside:
            for turns in self._trial.scaled((), (2,), (2, 3, 4, 6, 9)):
                yield Moment(turns=turns)
            steps = self._trial.scaled(1, 2, 30)
            for step in range(steps):
                yield Moment(seconds=pace.seconds * (step + self._trial.random.random()) / steps)

    async def run(self, call: Coroutine[Any, Any, Any], moment: Moment) -> Ending:
        """A call may finish before its cancel, or in spite of it."""

        async def around(pause: Pause) -> None:
            if pause.number == moment.at_await:
                if moment.once_answered and asyncio.isfuture(pause.future):
                    pause.future.add_done_callback(lambda _: task.cancel())
                else:
                    asyncio.get_running_loop().call_soon(task.cancel)
            await pause

        if moment == NEVER:
            return Ending(True, await self._pace.measure(call))
        task = self._trial.spawn(stepped(call, around), "cancelled caller")
        if not moment.at_await:
            await delay(turns=max(moment.turns, 1), seconds=moment.seconds)
            task.cancel()
        await asyncio.wait([task])
        if task.cancelled():
            return Ending(False)
        # The contract does not say which error a cancelled call ends with, only what it leaves.
        error = task.exception()
        if error and task.cancelling() and not isinstance(error, RuleFailure | KitError):
            return Ending(False)
        return Ending(True, task.result())
