"""Widening the windows of code that never awaits, as a busy machine's scheduler would."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# A C function that takes this long has most likely been to a file, a socket or a database.
_SLOW_CALL = 10e-6
_MOST_STALLS = 60


@contextmanager
def stalling(seconds: float) -> Iterator[None]:
    """Stand still after each slow C function, in this thread and in those started meanwhile."""
    left = _MOST_STALLS
    entered: dict[int, float] = {}

    def on_event(frame: FrameType, event: str, function: object) -> None:
        nonlocal left
        if left <= 0:
            sys.setprofile(None)
        elif frame.f_globals.get("__name__", "").startswith(("asyncio", "selectors", "threading")):
            return
        elif event == "c_call":
            entered[threading.get_ident()] = time.monotonic()
        elif event == "c_return":
            now = time.monotonic()
            if now - entered.get(threading.get_ident(), now) > _SLOW_CALL:
                left -= 1
                time.sleep(seconds)

    threading.setprofile(on_event)
    sys.setprofile(on_event)
    try:
        yield
    finally:
        left = 0
        threading.setprofile(None)
