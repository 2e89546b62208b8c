"""Running a call one await at a time, so that something can happen at a chosen one."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from time import monotonic
from typing import Any

_TIMER_RESOLUTION = 0.002


@dataclass(frozen=True)
class Pause:
    """One await of a call, counted from 1. Awaiting it waits for what the call is waiting for."""

    number: int
    future: object

    @property
    def is_one_turn(self) -> bool:
        """Whether it is a `sleep(0)`, and not a wait for a thread, a socket, a timer or a lock."""
        return self.future is None

    def __await__(self) -> Generator[object]:
        yield self.future


async def stepped[T](call: Coroutine[Any, Any, T], around: Callable[[Pause], Awaitable[None]]) -> T:
    """Await `call`, handing each of its pauses to `around`, whose first await must be that pause.

    An error that ends `around`, such as a cancellation, is raised inside the call.
    """
    error: BaseException | None = None
    number = 0
    while True:
        try:
            future = call.send(None) if error is None else call.throw(error)
        except StopIteration as stop:
            result: T = stop.value
            return result
        number, error = number + 1, None
        try:
            await around(Pause(number, future))
        except BaseException as caught:
            error = caught


class Pace:
    """How a call goes when nothing holds it up: what there is to aim a rival or a cancel at."""

    def __init__(self) -> None:
        self.awaits = 0
        self.waits_outside = False
        """Whether part of its work is done where its awaits do not show: a thread, a server."""
        self._durations: list[float] = []

    @property
    def seconds(self) -> float:
        return min(self._durations, default=0.0)

    async def measure[T](self, call: Coroutine[Any, Any, T]) -> T:
        start = monotonic()
        result = await stepped(call, self._note)
        self._durations.append(monotonic() - start)
        return result

    async def _note(self, pause: Pause) -> None:
        self.awaits = max(self.awaits, pause.number)
        self.waits_outside |= not pause.is_one_turn
        await pause


async def delay(*, turns: int = 0, seconds: float = 0.0) -> None:
    """Let the loop turn so often, and for so long, more finely than its timers can."""
    end = monotonic() + seconds
    for _ in range(turns):
        await asyncio.sleep(0)
    if seconds > _TIMER_RESOLUTION:
        await asyncio.sleep(seconds - _TIMER_RESOLUTION / 2)
    while monotonic() < end:
        await asyncio.sleep(0)
