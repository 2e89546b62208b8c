"""Making every wait for a thread an await that the kit can see."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def threads_always_suspend() -> Iterator[None]:
    """asyncio does not suspend a caller whose thread has already finished.

    A call would then show fewer awaits than it has under load, and no rival or cancel would be
    aimed at the rest. `to_thread`, `run_in_executor` and `wrap_future` all pass through here.
    """
    futures: Any = asyncio.futures
    chain = futures._chain_future

    def chain_next_turn(source: Any, destination: Any) -> None:
        loop = asyncio._get_running_loop()
        if asyncio.isfuture(destination) and destination.get_loop() is loop:
            loop.call_soon(chain, source, destination)
        else:
            chain(source, destination)

    futures._chain_future = chain_next_turn
    try:
        yield
    finally:
        futures._chain_future = chain
