"""Lends connections, and replaces those that fail.

asyncpg's own pool spends a task and a reset query on every call, and its waiters sit through
an outage one timeout after another.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import asyncpg

from conformance.interface import NotConnectedError, UnavailableError
from reference_providers.postgres import errors, watchdog
from reference_providers.postgres.endpoint import (
    CONNECT_TIMEOUT,
    Endpoint,
    NoAnswerError,
    ServerFullError,
)
from reference_providers.postgres.link import Link

_SPARE_TICKS = 60
"""How long a connection past `pool_min` stays open unused."""
_ATTEMPTS = 20
_PAUSE = 0.005
_GAVE_UP = "PostgreSQL became unreachable while the call was waiting"


class Pool:
    def __init__(self, endpoint: Endpoint, smallest: int, largest: int) -> None:
        self._endpoint = endpoint
        self._smallest = smallest
        self._largest = largest
        self._idle: list[Link] = []
        self._busy: set[Link] = set()
        self._recoveries: set[asyncio.Task[None]] = set()
        self._growing: set[asyncio.Timeout] = set()
        self._outages = 0
        self._closed = False
        self._join_loop()

    def _join_loop(self) -> None:
        self._slots = asyncio.Semaphore(self._largest)
        self._freed = asyncio.Event()
        self._keeper = asyncio.create_task(self._keep(), name="PostgresProvider pool")
        # `asyncio.run` cancels it on the way out, also if nobody disconnects.
        self._keeper.add_done_callback(lambda _: self._cut_all())

    async def fill(self) -> None:
        try:
            while len(self._idle) < self._smallest:
                self._idle.append(await self._open_link())
        except ServerFullError:
            pass  # The connections that are open can do the work.
        except errors.DRIVER_ERRORS as error:
            raise errors.translated(error) from error

    async def close(self) -> None:
        """Complete the calls already made, and close."""
        self._closed = True
        if self._keeper.done():
            return
        try:
            for _ in range(self._largest):
                await self._slots.acquire()
            await self._dismiss_idle()
        finally:
            self._keeper.cancel()
        await asyncio.wait([self._keeper])
        await asyncio.sleep(0)  # Sockets close on the loop's next turn.

    async def run[*Arguments, T](
        self, job: Callable[[Link, *Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """Run `job(link, *arguments)`, which is one transaction, on a connection of its own."""
        if self._closed:
            raise NotConnectedError("PostgresProvider was disconnected during the call")
        if self._keeper.done():
            self._join_loop()
        try:
            link = await self._borrow()
            try:
                result = await _until_no_conflict(job, link, *arguments)
            except BaseException as error:
                lost = link.connection.is_closed()
                self._recover(link, error)
                # In the middle of a COPY the driver trips over its own closed socket.
                if lost and isinstance(error, AttributeError):
                    raise ConnectionError("the connection was lost") from error
                raise
        except errors.DRIVER_ERRORS as error:
            raise errors.translated(error) from error
        self._give_back(link)
        return result

    def fetch(self, sql: str, arguments: Sequence[object]) -> Awaitable[list[asyncpg.Record]]:
        return self.run(Link.fetch, sql, arguments)

    async def _borrow(self) -> Link:
        outages = self._outages
        await self._slots.acquire()
        try:
            if outages != self._outages:
                raise UnavailableError(_GAVE_UP)
            link = self._take_idle() or await self._grow_unless_outage()
        except BaseException:
            self._slots.release()
            raise
        link.quiet_ticks = link.doubts = 0
        self._busy.add(link)
        return link

    async def _open_link(self) -> Link:
        return await Link.open(self._endpoint)

    async def _dismiss_idle(self) -> None:
        self._cut_idle()

    def _take_idle(self) -> Link | None:
        while self._idle:
            link = self._idle.pop()
            if not link.connection.is_closed():
                return link
            link.cut()
        return None

    async def _grow_unless_outage(self) -> Link:
        """The caller may have waited long already, so another's failure ends its attempt too."""
        try:
            async with asyncio.timeout(None) as attempt:
                self._growing.add(attempt)
                try:
                    return await self._grow()
                finally:
                    self._growing.discard(attempt)
        except TimeoutError:
            raise UnavailableError(_GAVE_UP) from None
        except NoAnswerError:
            self._note_outage()
            raise

    def _note_outage(self) -> None:
        self._outages += 1
        while self._growing:
            self._growing.pop().reschedule(0)

    async def _grow(self) -> Link:
        clock = asyncio.get_running_loop().time
        deadline = clock() + CONNECT_TIMEOUT
        while True:
            try:
                return await self._open_link()
            except ServerFullError:
                # One of our own connections will be free soon.
                if not (self._busy or self._idle) or clock() > deadline:
                    raise
            await asyncio.sleep(0.02)
            if link := self._take_idle():
                return link

    def _give_back(self, link: Link, usable: bool = True) -> None:
        self._busy.discard(link)
        connection = link.connection
        if usable and not connection.is_closed() and not connection.is_in_transaction():
            self._idle.append(link)
            self._freed.set()
        else:
            link.cut()
        self._slots.release()

    def _recover(self, link: Link, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            recovery = asyncio.create_task(link.settle())
            self._recoveries.add(recovery)
            recovery.add_done_callback(partial(self._recovered, link))
            return
        if link.connection.is_closed() or isinstance(error, errors.OUTDATED):
            self._cut_idle()  # They have most likely gone the same way.
        self._give_back(link, errors.leaves_connection_usable(error))

    def _recovered(self, link: Link, recovery: asyncio.Task[None]) -> None:
        self._recoveries.discard(recovery)
        failed = recovery.cancelled() or recovery.exception() is not None
        self._give_back(link, usable=not failed and not self._keeper.done())

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(watchdog.TICK)
            for link in (*self._idle, *self._busy):
                link.tick()
            while len(self._idle) > self._smallest and self._idle[0].quiet_ticks > _SPARE_TICKS:
                self._idle.pop(0).cut()
            try:
                await watchdog.cut_stalled_calls(self._endpoint, self._busy, self._fetch_first)
            except NoAnswerError:
                self._note_outage()
                self._cut_all()

    async def _fetch_first(self, sql: str, arguments: Sequence[object]) -> list[asyncpg.Record]:
        """Ahead of the calls that are waiting. No rows if no link comes free within a round."""
        if not self._idle:
            self._freed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(watchdog.TICK):
                    await self._freed.wait()
        if (link := self._take_idle()) is None:
            return []
        try:
            rows = await link.fetch(sql, arguments)
        except BaseException:
            link.cut()
            raise
        self._idle.append(link)
        return rows

    def _cut_idle(self) -> None:
        while self._idle:
            self._idle.pop().cut()

    def _cut_all(self) -> None:
        self._cut_idle()
        for link in self._busy:
            link.cut()


async def _until_no_conflict[*Arguments, T](
    job: Callable[[Link, *Arguments], Awaitable[T]], link: Link, *arguments: *Arguments
) -> T:
    """Nothing else is sent again: a write whose answer was lost may have happened."""
    for attempt in range(1, _ATTEMPTS):
        try:
            return await job(link, *arguments)
        except errors.CONFLICTS:
            if link.connection.is_in_transaction():
                await link.connection.execute("ROLLBACK")
        await asyncio.sleep(attempt * _PAUSE)  # Let the winner take the locks first.
    return await job(link, *arguments)
