"""Takes one lease for a run, keeps it alive, and gives it back."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from datetime import timedelta
from typing import Any

from conformance.interface import JsonObject, LeaseAttempt, LeasesProvider, UnavailableError
from reference_providers.hosting.run import Run

logger = logging.getLogger("reference_providers.hosting")

_LONGEST_BEAT = 1.0  # Seconds; also how long a cancel request may go unseen.
_TRUSTED_SHARE = 0.9  # Of the ttl. The rest allows for another instance's clock being ahead.
_RELEASE_TIMEOUT = 10.0
_WAIT_FOR_RELEASE = 2.0  # With a call that has just timed out, still within 10 seconds.
_RELEASE_RETRY_DELAYS = (0.2, 1.0)

_background: set[asyncio.Task[Any]] = set()  # The loop keeps only weak references to tasks.


class LeaseKeeper:
    def __init__(self, provider: LeasesProvider, key: str, ttl: timedelta, run: Run) -> None:
        self._provider = provider
        self._key = key
        self._ttl = ttl
        self._run = run
        self._renewed_at = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    async def acquire(self, data: JsonObject | None) -> LeaseAttempt:
        """If this raises or is cancelled, a lease that was stored all the same is released."""
        self._renewed_at = time.monotonic()
        asking = _start(
            self._provider.acquire_lease(
                key=self._key, owner=self._run.id, ttl=self._ttl, data=data
            )
        )
        try:
            # A cancelled write may still land, and do so after the release meant to undo it.
            return await asyncio.shield(asking)
        except asyncio.CancelledError:
            await self.release(after=asking)
            raise
        except UnavailableError:
            _start(self._release(after=asking))  # The caller need not wait for the outage twice.
            raise

    def start_renewing(self) -> asyncio.Task[None]:
        self._trust_from(self._renewed_at)
        return _start(self._keep_alive())

    async def release(self, *, after: asyncio.Task[Any]) -> None:
        """Release once that task is over. Only the wait for it is short, and can be cancelled."""
        await asyncio.wait([_start(self._release(after=after))], timeout=_WAIT_FOR_RELEASE)

    async def _release(self, *, after: asyncio.Task[Any]) -> None:
        await asyncio.wait([after], timeout=_RELEASE_TIMEOUT)
        after.cancel()
        if self._alarm:
            self._alarm.cancel()
        try:
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                await self._release_with_retries()
        except Exception as error:
            # The run's own outcome matters more than this, and the lease expires by itself.
            logger.warning("Could not release the lease %r: %r", self._key, error)

    async def _release_with_retries(self) -> bool:
        for delay in _RELEASE_RETRY_DELAYS:
            try:
                return await self._provider.release_lease(key=self._key, owner=self._run.id)
            except UnavailableError:
                await asyncio.sleep(delay)
        return await self._provider.release_lease(key=self._key, owner=self._run.id)

    async def _keep_alive(self) -> None:
        third = self._ttl.total_seconds() / 3
        while not self._run.lease_lost:
            await asyncio.sleep(min(_LONGEST_BEAT, third / 4))
            try:
                # A call that hangs must leave time for another try.
                async with asyncio.timeout(third):
                    await self._beat(renew=time.monotonic() - self._renewed_at >= third)
            except Exception as error:
                logger.warning("Could not confirm the lease %r: %r", self._key, error)

    async def _beat(self, *, renew: bool) -> None:
        asked_at = time.monotonic()
        if renew:
            lease = await self._provider.renew_lease(
                key=self._key, owner=self._run.id, ttl=self._ttl
            )
        else:
            lease = next(iter(await self._provider.get_leases([self._key])), None)
        if lease is None or lease.owner != self._run.id or self._run.lease_lost:
            self._run._lose()
            return
        if renew:
            self._trust_from(asked_at)
        if lease.cancel_requested:
            self._run._cancel()

    def _trust_from(self, asked_at: float) -> None:
        """The ttl runs from some moment during the call, so count from its start."""
        self._renewed_at = asked_at
        self._run._held_until = asked_at + self._ttl.total_seconds() * _TRUSTED_SHARE
        if self._alarm:
            self._alarm.cancel()
        remaining = self._run._held_until - time.monotonic()
        self._alarm = asyncio.get_running_loop().call_later(remaining, self._run._lose)


def _start[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    return task
