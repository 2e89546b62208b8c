"""What the body of a run is told."""

import asyncio
import math
import time

from conformance.interface import Lease


class Run:
    """One holding of a conversation. Nothing interrupts the body: it asks, or waits to be told."""

    def __init__(self, id: str) -> None:
        self.id = id
        """Unique to this run. It is the lease's owner, and fits an event's `run_id`."""
        self.taken_over: Lease | None = None
        """The lease that a dead holder left behind, with its `data`."""
        self.cancel_requested = False
        self._held_until = math.inf
        self._stop = asyncio.Event()

    @property
    def lease_lost(self) -> bool:
        """Whether another run may hold the conversation by now. Once true, it stays true."""
        # Read from the clock, so that it is right even after the body has blocked the loop.
        return time.monotonic() >= self._held_until

    @property
    def should_stop(self) -> bool:
        return self.cancel_requested or self.lease_lost

    async def until_stopped(self) -> None:
        """Return once `should_stop` is true."""
        await self._stop.wait()

    def _cancel(self) -> None:
        self.cancel_requested = True
        self._stop.set()

    def _lose(self) -> None:
        self._held_until = -math.inf
        self._stop.set()
