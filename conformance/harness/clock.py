"""The application's clock, frozen for a trial and moved by its rule."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest.mock import patch

import time_machine

from conformance.harness.outcomes import KitError

# The contract promises four minutes either way; the past's margin is for a trial that runs long.
_EARLIEST, _LATEST = timedelta(seconds=-90), timedelta(seconds=235)
# `time.time()` is a float, good to a quarter microsecond. Without this nudge it could fall just
# short of the millisecond that the clock is at, and a provider that cuts would be one behind.
_NUDGE = 250e-9


def cut(moment: datetime) -> datetime:
    """The time as it reads back: in UTC, cut to milliseconds."""
    utc = moment.astimezone(UTC)
    return utc.replace(microsecond=utc.microsecond // 1000 * 1000)


class Clock:
    def __init__(
        self, traveller: time_machine.Traveller, start: datetime, on_move: Callable[[str], None]
    ) -> None:
        self._traveller = traveller
        self._on_move = on_move
        self.start = self._exact = start

    @property
    def now(self) -> datetime:
        """What a provider stamps on a record now."""
        return cut(self._exact)

    def advance(self, seconds: float = 0, *, ms: float = 0) -> datetime:
        return self.move_to(self._exact + timedelta(seconds=seconds, milliseconds=ms))

    def move_to(self, moment: datetime) -> datetime:
        offset = moment - self.start
        if not _EARLIEST <= offset <= _LATEST:
            raise KitError(f"a rule moved the clock {offset.total_seconds()} s from the real time")
        # Numbers, because time-machine sets TZ when it is given a UTC datetime.
        self._traveller.move_to(int(moment.replace(microsecond=0).timestamp()))
        if moment.microsecond:
            self._traveller.shift(moment.microsecond / 1e6 + _NUDGE)
        self._exact = moment
        self._on_move(f"the clock moves to {moment.astimezone(UTC):%H:%M:%S.%f}")
        return self.now

    @contextmanager
    def running(self) -> Iterator[None]:
        """In this block each reading is a millisecond later, so that two readings never agree."""
        frozen, readings = self._traveller.time_ns, count(1)
        self._on_move("the clock now gains 1 ms each time it is read")
        with patch.object(self._traveller, "time_ns", lambda: frozen() + next(readings) * 10**6):
            yield
        self.advance(ms=next(readings))


@contextmanager
def frozen_clock(
    on_move: Callable[[str], None] = lambda remark: None, start: datetime | None = None
) -> Iterator[Clock]:
    """Freeze the clock, by default at the current whole second."""
    start = (start or datetime.now(UTC)).replace(microsecond=0)
    with time_machine.travel(int(start.timestamp()), tick=False) as traveller:
        yield Clock(traveller, start, on_move)
