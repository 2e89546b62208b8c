"""Judging a staged write that was cut short, which has five seconds to settle."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic

from conformance.harness.comparing import difference
from conformance.harness.faults.staging import View, Write
from conformance.harness.showing import show
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider

SETTLING_SECONDS = 5.0


async def settled[T](read: Callable[[], Awaitable[T]], is_right: Callable[[T], bool]) -> T:
    """The first reading that is right; or else one that began after the time was up."""
    deadline, pause = monotonic() + SETTLING_SECONDS, 0.001
    while True:
        is_last = monotonic() >= deadline
        reading = await read()
        if is_last or is_right(reading):
            return reading
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.25)


async def check_whole(t: Trial, write: Write, p: Provider, what: str) -> None:
    view = await settled(lambda: write.look(p), lambda view: t.equal(view, write.after))
    t.same(view, write.after, what)


async def check_whole_or_absent(t: Trial, write: Write, p: Provider, fate: str) -> None:
    def is_legal(view: View) -> bool:
        is_part = write.partial is not None and write.partial(view)
        return is_part or t.equal(view, write.before) or t.equal(view, write.after)

    view = await settled(lambda: write.look(p), is_legal)
    if not is_legal(view):
        missing = difference(view, write.after, t.claimed)
        t.fail(
            f"{write.request.method} {fate}, and {SETTLING_SECONDS:g} s later it is neither whole "
            f"nor absent: see {missing.path if missing else ''}",
            expected=f"whole: {show(write.after)}; or absent: {show(write.before)}",
            actual=show(view),
        )
