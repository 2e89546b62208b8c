"""Connecting and disconnecting, which every other part of the base class builds on."""

import asyncio
from typing import Self

from conformance.interface import Capabilities, NotConnectedError, NotFoundError, UnavailableError


def not_found(kind: str, id: str) -> NotFoundError:
    return NotFoundError(f"{kind} {id[:80]!r} does not exist")


class Lifecycle:
    # Defaults on the class, so that a subclass need not call `super().__init__()`.
    _connected = False
    _outage: UnavailableError | None = None
    _transition: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None

    def capabilities(self) -> Capabilities:
        """Hook: the provider's limits, and the flags whose hooks it implements."""
        raise self._missing("capabilities")

    def is_connected(self) -> bool:
        return self._connected

    async def connect(self) -> None:
        known_outage = self._outage
        async with self._transition_lock():
            if self._connected:
                return
            if self._outage is not known_outage:
                # The attempt that this caller waited for failed. Another would take as long again.
                raise UnavailableError(str(self._outage)) from self._outage
            try:
                await self._open()
            except UnavailableError as error:
                self._outage = error
                raise
            self._connected = True

    async def disconnect(self) -> None:
        async with self._transition_lock():
            if self._connected:
                self._connected = False
                await self._close()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.disconnect()

    async def _open(self) -> None:
        """Hook: reach the database and prepare it. If this raises, leave nothing open."""

    async def _close(self) -> None:
        """Hook: release all that `_open` took. Never called twice in a row."""

    def _transition_lock(self) -> asyncio.Lock:
        # A lock belongs to one loop, and a provider may outlive its first.
        loop = asyncio.get_running_loop()
        if self._transition is None or self._transition[0] is not loop:
            self._transition = loop, asyncio.Lock()
        return self._transition[1]

    def _require_connection(self) -> None:
        if not self._connected:
            raise NotConnectedError(
                f"{type(self).__name__} is not connected; call `await provider.connect()` first"
            )

    def _missing(self, hook: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {hook}")
