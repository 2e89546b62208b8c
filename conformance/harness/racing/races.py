"""Races in one process, run again and again with their starts staggered."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self

from conformance.harness.racing.stepping import Pace, Pause, delay, stepped
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import NotFoundError

type Contender = Coroutine[Any, Any, Any]
type Watcher = Callable[[], Awaitable[None]]

CROWD = 12
_MOST_OBJECTS = 3
_MOST_AWAITS = 24
# A held call may hold a lock that its rivals need, so it waits for them only so long.
_SHORTEST_HOLD = 0.004
_LONGEST_HOLD = 0.1


@dataclass(frozen=True)
class _Timing:
    """When each contender starts. By default all do at once, in the order given."""

    backwards: bool = False
    one_object: bool = False
    at_await: int = 0
    """The others start when the first has come to this await."""
    turns_apart: int = 0
    seconds_in_all: float = 0.0


class Race:
    """Use as `for p, q in race.rounds(): ...; await race.run(p.this(), q.that())`.

    The first rounds measure the calls. Later ones start the rivals at each await of the leading
    call and, if it works in a thread or a server, at fractions of its time. Calls that never
    await cannot overlap, and get one round in each order.
    """

    def __init__(self, trial: Trial, objects: Sequence[Provider], callers: int) -> None:
        self._trial, self._objects, self._callers = trial, objects, callers
        self._timing = _Timing()
        self._paces = {False: Pace(), True: Pace()}
        self.number = 0
        """Of the current round, from 1."""

    @classmethod
    async def among(cls, trial: Trial, callers: int) -> Self:
        """The callers use several provider objects if `multi_instance` is claimed."""
        return cls(trial, await trial.instances(min(callers, _MOST_OBJECTS)), callers)

    def rounds(self) -> Iterator[list[Provider]]:
        """For each round, the provider of each caller."""
        for _ in range(self._trial.scaled(1, 1, 10)):
            for timing in self._timings():
                self._timing = timing
                self.number += 1
                objects = self._objects[:1] if self._timing.one_object else self._objects
                yield [objects[n % len(objects)] for n in range(self._callers)]

    def _timings(self) -> Iterator[_Timing]:
        yield from (_Timing(), _Timing(backwards=True))
        is_crowd = self._callers > _MOST_OBJECTS
        for backwards in (False,) if is_crowd else (False, True):
            pace = self._paces[backwards]
            for number in range(1, min(pace.awaits, _MOST_AWAITS) + 1):
                yield _Timing(backwards, at_await=number)
                # A database's lock does not part two callers that share its connection.
                if not is_crowd and self._trial.claims("multi_instance"):
                    yield _Timing(backwards, at_await=number, one_object=True)
            if is_crowd and pace.awaits:
                yield _Timing(turns_apart=1)
            if pace.waits_outside:
                yield _Timing(backwards, turns_apart=2)
                for fraction in self._trial.scaled((0.5,), (0.25, 0.6), (0.1, 0.3, 0.5, 0.8)):
                    jitter = self._trial.random.uniform(0.8, 1.2)
                    yield _Timing(backwards, seconds_in_all=pace.seconds * fraction * jitter)

    async def run(self, *contenders: Contender, watcher: Watcher | None = None) -> list[Any]:
        """Their results, in order. All have ended before the first one's error is raised.

        `watcher` is awaited over and over beside them, and straight after each of them.
        """
        self._trial.log.race_start = monotonic()
        heat = _Heat(self._trial, self._timing, self._paces[self._timing.backwards], watcher)
        try:
            return await heat.run(contenders)
        except asyncio.CancelledError:
            heat.close_unstarted()
            raise


class _Heat:
    """One round's run."""

    def __init__(self, trial: Trial, timing: _Timing, pace: Pace, watcher: Watcher | None) -> None:
        self._trial, self._timing, self._pace, self._watcher = trial, timing, pace, watcher
        self._waiting: list[tuple[int, Contender]] = []
        self._tasks: dict[int, asyncio.Task[Any]] = {}

    async def run(self, contenders: Sequence[Contender]) -> list[Any]:
        timing = self._timing
        self._waiting = list(enumerate(contenders, 1))[:: -1 if timing.backwards else 1]
        leader = self._start_next()
        watching = [self._trial.spawn(self._watch(), "reader")] if self._watcher else []
        if timing.at_await:
            await asyncio.wait([leader])
        gap = timing.seconds_in_all / len(contenders[1:])
        while self._waiting:
            await delay(turns=timing.turns_apart, seconds=gap)
            self._start_next()
        tasks = [self._tasks[number] for number in sorted(self._tasks)] + watching
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks][: len(contenders)]

    def close_unstarted(self) -> None:
        while self._waiting:
            self._waiting.pop()[1].close()

    def _start_next(self) -> asyncio.Task[Any]:
        number, call = self._waiting.pop(0)
        if not self._tasks:
            call = stepped(call, self._lead) if self._timing.at_await else self._pace.measure(call)
        self._tasks[number] = task = self._trial.spawn(self._then_look(call), f"caller {number}")
        return task

    async def _lead(self, pause: Pause) -> None:
        if pause.number != self._timing.at_await:
            await pause
        elif pause.is_one_turn:
            # Not held: the loop runs ready tasks in order, and a provider may count on that.
            self._start_the_rest()
            await pause
        else:
            await pause
            patience = min(max(3 * self._pace.seconds, _SHORTEST_HOLD), _LONGEST_HOLD)
            if rivals := self._start_the_rest():
                await asyncio.wait(rivals, timeout=patience)

    def _start_the_rest(self) -> list[asyncio.Task[Any]]:
        return [self._start_next() for _ in range(len(self._waiting))]

    async def _then_look(self, call: Contender) -> Any:
        result = await call
        if self._watcher:
            await self._watcher()
        return result

    async def _watch(self) -> None:
        while self._watcher and (self._waiting or not all(t.done() for t in self._tasks.values())):
            await self._watcher()
            await asyncio.sleep(0)


async def unless_not_found[T](call: Awaitable[T]) -> T | None:
    """For a write that a delete may have beaten."""
    try:
        return await call
    except NotFoundError:
        return None
