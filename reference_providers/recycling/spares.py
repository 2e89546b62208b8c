"""Connections that a certification factory passes from one store's provider to the next."""

import asyncio
from collections.abc import Awaitable, Callable


class Spares[T]:
    """Each belongs to its event loop, and is closed when that loop's tasks are cancelled."""

    def __init__(self, close: Callable[[T], Awaitable[object]], *, most: int) -> None:
        self._close, self._most = close, most
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[list[T], asyncio.Task[None]]] = {}

    def take(self) -> T | None:
        spares = self._on_this_loop()
        return spares.pop() if spares else None

    async def keep(self, spare: T) -> None:
        spares = self._on_this_loop()
        if len(spares) < self._most:
            spares.append(spare)
        else:
            await self._close(spare)

    async def close_all(self) -> None:
        while (spare := self.take()) is not None:
            await self._close(spare)

    def _on_this_loop(self) -> list[T]:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            self._by_loop[loop] = [], loop.create_task(self._close_at_the_end(loop))
        return self._by_loop[loop][0]

    async def _close_at_the_end(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            await loop.create_future()
        except asyncio.CancelledError:
            await asyncio.gather(*map(self._close, self._by_loop.pop(loop)[0]))
            raise
