"""A connection that runs a whole call in one hop to its thread, and commits writes together."""

import asyncio
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

import aiosqlite

from conformance.interface import NotConnectedError
from reference_providers.sqlite import errors

T = TypeVar("T")
Job: TypeAlias = Callable[[sqlite3.Connection], T]

PATIENCE = 8.0
"""Seconds to wait for another connection's lock."""

# SQLite's own wait backs off to 100 ms, which starves a writer among busy neighbours.
_BUSY_TIMEOUT = 0.01
_OPTIONS: dict[str, Any] = {
    "timeout": _BUSY_TIMEOUT,
    "isolation_level": None,
    "cached_statements": 512,
    "check_same_thread": False,
}
_MAX_GROUP = 256


class _Call:
    __slots__ = ("error", "future", "job", "result")

    def __init__(self, job: Job[Any]) -> None:
        self.job = job
        self.future: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.result: object = None
        self.error: Exception | None = None


class Worker(aiosqlite.Connection):
    """Runs jobs: plain functions of the connection, which may be run again after a rollback.

    aiosqlite's public methods take one hop for each statement, and let coroutines share a
    transaction. A job is on the thread from start to end, so no cancellation can split it.
    """

    def __init__(self, filename: str) -> None:
        opened: list[sqlite3.Connection] = []

        def connect() -> sqlite3.Connection:
            opened.append(sqlite3.connect(filename, **_OPTIONS))
            return opened[0]

        super().__init__(connect, iter_chunk_size=1)
        self._opened = opened
        self._thread.daemon = True  # A forgotten disconnect must not hang the exit.
        self._filename = filename
        self._writes: deque[_Call] = deque()
        self._crowded = False
        self._accepting = False

    async def start(self) -> None:
        try:
            await self
        except BaseException as error:
            # The thread's last act is to call this loop, which may be about to close.
            self._thread.join()
            for connection in self._opened:  # Cancelled, aiosqlite forgets what it had opened.
                connection.close()
            if isinstance(error, sqlite3.Error):
                raise errors.translated(error, self._filename) from error
            raise
        self._accepting = True

    async def finish(self) -> None:
        """Complete the calls already made, and close."""
        self._accepting = False
        for _ in range(len(self._writes)):  # Some may not have woken the thread yet.
            self._submit(self._run_writes)
        await self.close()

    def run(self, job: Job[T], patience: float = PATIENCE) -> asyncio.Future[T]:
        """Run a job outside any transaction of ours."""
        call = self._accept(job)
        self._submit(partial(self._run_alone, call, time.monotonic() + patience))
        return call.future

    def write(self, job: Job[T]) -> asyncio.Future[T]:
        """Run a job in a transaction, which it shares with the other writes that are waiting."""
        call = self._accept(job)
        self._writes.append(call)
        if self._crowded:
            # Waking the thread now would only make it fight the other writers for the GIL.
            call.future.get_loop().call_soon(self._submit, self._run_writes)
        else:
            self._submit(self._run_writes)
        return call.future

    def _accept(self, job: Job[Any]) -> _Call:
        if not self._accepting:
            raise NotConnectedError("SQLiteProvider was disconnected during the call")
        return _Call(job)

    def _submit(self, step: Callable[[], None]) -> None:
        self._tx.put_nowait((None, step))

    # All that follows runs on the connection's thread.

    def _run_alone(self, call: _Call, deadline: float) -> None:
        try:
            call.result = _when_free(call.job, self._conn, deadline, call.future.cancelled)
        except Exception as error:
            call.error = error
        self._answer([call])

    def _run_writes(self) -> None:
        if not self._writes:
            return  # An earlier group took this write along.
        group: list[_Call] = []
        try:
            self._transact(self._take_waiting(group))
        except _Undone as undone:
            if len(group) == 1:
                group[0].error = undone.error
            else:
                self._transact_each(group)
        except Exception as error:
            # A database that cannot be written fails everyone now, not each after its own wait.
            group += [self._writes.popleft() for _ in range(len(self._writes))]
            for call in group:
                call.error = error
        self._crowded = len(group) > 1
        self._answer(group)

    def _take_waiting(self, group: list[_Call]) -> Iterable[_Call]:
        while self._writes and len(group) < _MAX_GROUP:
            group.append(self._writes.popleft())
            yield group[-1]

    def _transact_each(self, group: list[_Call]) -> None:
        """Find whose failure it was. This is rare, so the usual group pays for no savepoints."""
        failure: Exception | None = None
        for call in group:
            try:
                if failure is None:
                    self._transact([call])
            except _Undone as undone:
                call.error = undone.error
            except Exception as error:
                failure = error
            call.error = call.error or failure

    def _transact(self, calls: Iterable[_Call]) -> None:
        connection = self._conn
        _when_free(_begin, connection, time.monotonic() + PATIENCE)
        committing = False
        try:
            for call in calls:
                if not call.future.cancelled():
                    call.result = call.job(connection)
            committing = True
            _when_free(_commit, connection, time.monotonic() + PATIENCE)
        except Exception as error:
            connection.rollback()
            if committing and not errors.is_out_of_space(error):
                raise
            raise _Undone(error) from None

    def _answer(self, calls: list[_Call]) -> None:
        for loop in {call.future.get_loop() for call in calls}:
            with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                loop.call_soon_threadsafe(self._settle, calls, loop)

    def _settle(self, calls: list[_Call], loop: asyncio.AbstractEventLoop) -> None:
        """Runs on `loop`."""
        for call in calls:
            if call.future.get_loop() is loop and not call.future.done():
                if call.error is None:
                    call.future.set_result(call.result)
                else:
                    call.future.set_exception(errors.translated(call.error, self._filename))


class _Undone(Exception):
    """A transaction failed, perhaps through one write alone, and surely stored nothing."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _begin(connection: sqlite3.Connection) -> None:
    # A deferred transaction that reads and then writes fails as busy, however long it waits.
    connection.execute("BEGIN IMMEDIATE")


def _commit(connection: sqlite3.Connection) -> None:
    connection.execute("COMMIT")


def _when_free(
    job: Job[T],
    connection: sqlite3.Connection,
    deadline: float,
    abandoned: Callable[[], bool] = bool,
) -> T:
    while True:
        try:
            return job(connection)
        except sqlite3.OperationalError as error:
            if not errors.is_busy(error) or time.monotonic() > deadline or abandoned():
                raise
            time.sleep(0.001)  # Some conflicts are reported at once, with no wait by SQLite.
