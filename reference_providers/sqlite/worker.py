"""A connection that runs a whole call in one hop to its thread, and commits writes together."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any, cast

import aiosqlite

from conformance.interface import NotConnectedError
from reference_providers.sqlite import errors
from reference_providers.sqlite.link import Link
from reference_providers.sqlite.waiting import Job, LockClock

PATIENCE = 8.0
"""Seconds that a call waits, in all, for other connections' locks."""

_MAX_GROUP = 256


class _Call:
    __slots__ = ("deadline", "error", "future", "job", "loop", "result", "taken")

    def __init__(self, job: Job[Any], deadline: float) -> None:
        self.job = job
        self.deadline = deadline
        self.taken = False
        self.loop = asyncio.get_running_loop()
        self.future: asyncio.Future[Any] = self.loop.create_future()
        self.result: object = None
        self.error: Exception | None = None


_loop_of = attrgetter("loop")


class Worker(aiosqlite.Connection):
    """Runs jobs: plain functions of the connection, which may be run again after a rollback.

    aiosqlite's public methods take one hop for each statement, and let coroutines share a
    transaction. A job is on the thread from start to end, so no cancellation can split it.
    """

    def __init__(self, link: Link, *, companions: Iterable[Link] = ()) -> None:
        # All that aiosqlite does with what it opens is to close it.
        super().__init__(cast("Callable[[], sqlite3.Connection]", link.open), iter_chunk_size=1)
        self._link = link
        self._all_links = (link, *companions)
        self._thread.daemon = True  # A forgotten disconnect must not hang the exit.
        self._filename = link.file.name
        self._writes: deque[_Call] = deque()
        self._clock = LockClock()
        self._crowded = False
        self._accepting = False

    async def start(self) -> None:
        try:
            await self
        except BaseException as error:
            # The thread's last act is to call this loop, which may be about to close.
            self._thread.join()
            self._link.close()  # Cancelled, aiosqlite forgets what it had opened.
            if isinstance(error, sqlite3.Error):
                raise errors.translated(error, self._filename) from error
            raise
        self._accepting = True

    async def finish(self) -> None:
        """Complete the calls already made, and close."""
        self._accepting = False
        for call in self._writes.copy():  # Some may not have woken the thread yet.
            self._submit(partial(self._run_writes, call))
        await self.close()

    def run[T](self, job: Job[T], patience: float | None = None) -> asyncio.Future[T]:
        """Run a job outside any transaction of ours."""
        call = self._accept(job, patience or PATIENCE)
        self._submit(partial(self._run_alone, call))
        return call.future

    def write[T](self, job: Job[T]) -> asyncio.Future[T]:
        """Run a job in a transaction, which it shares with the other writes that are waiting."""
        call = self._accept(job, PATIENCE)
        self._writes.append(call)
        step = partial(self._run_writes, call)
        if self._crowded:
            # Waking the thread now would only make it fight the other writers for the GIL.
            call.loop.call_soon(self._submit, step)
        else:
            self._submit(step)
        return call.future

    def _accept(self, job: Job[Any], patience: float) -> _Call:
        if not self._accepting:
            raise NotConnectedError("SQLiteProvider was disconnected during the call")
        return _Call(job, self._clock.now + patience)

    def _submit(self, step: Callable[[], None]) -> None:
        self._tx.put_nowait((None, step))

    # All that follows runs on the connection's thread.

    def _run_alone(self, call: _Call) -> None:
        try:
            with self._link.in_use:
                call.result = self._clock.when_free(
                    call.job, self._link.connection, call.deadline, call.future.cancelled
                )
        except Exception as error:
            call.error = error
        self._answer([call])

    def _run_writes(self, last: _Call) -> None:
        # Starting a group for a later write would make the reads queued before it share its wait.
        while not last.taken:
            self._run_group()

    def _run_group(self) -> None:
        group = [self._take_write()]
        try:
            self._transact(group, _MAX_GROUP)
        except _Undone as undone:
            if len(group) == 1:
                group[0].error = undone.error
            else:
                self._transact_each(group)
        except Exception as error:
            # A database that cannot be written fails everyone now, not each after its own wait.
            group += [self._take_write() for _ in range(len(self._writes))]
            for call in group:
                call.error = error
        self._crowded = len(group) > 1
        self._answer(group)

    def _take_write(self) -> _Call:
        call = self._writes.popleft()
        call.taken = True
        return call

    def _topped_up(self, group: list[_Call], size: int) -> Iterable[_Call]:
        yield from group
        while self._writes and len(group) < size:
            group.append(self._take_write())
            yield group[-1]

    def _transact_each(self, group: list[_Call]) -> None:
        """Find whose failure it was. This is rare, so the usual group pays for no savepoints."""
        failure: Exception | None = None
        for call in group:
            try:
                if failure is None:
                    self._transact([call], 1)
            except _Undone as undone:
                call.error = undone.error
            except Exception as error:
                failure = error
            call.error = call.error or failure

    def _transact(self, group: list[_Call], size: int) -> None:
        try:
            self._try_to_commit(group, size)
        except Exception as error:
            file = self._link.file
            file.require_in_place()  # Whatever SQLite said, this is the cause.
            if not (errors.is_read_only(error) and file.is_writable()):
                raise
            # A connection stays as it was opened, and those of a process share one log index.
            file.give_log_same_permissions()
            for link in self._all_links:
                link.close()
            self._try_to_commit(group, size)

    def _try_to_commit(self, group: list[_Call], size: int) -> None:
        deadline = group[0].deadline
        connection = self._clock.when_free(_begin, self._link.connection, deadline)
        committing = False
        try:
            for call in self._topped_up(group, size):
                if not call.future.cancelled():
                    call.result = call.job(connection)
            committing = True
            self._clock.when_free(self._commit, lambda: connection, deadline)
        except Exception as error:
            connection.rollback()
            if errors.is_read_only(error) or (committing and not errors.is_out_of_space(error)):
                raise
            raise _Undone(error) from None

    def _commit(self, connection: sqlite3.Connection) -> None:
        self._link.file.require_in_place()
        connection.execute("COMMIT")

    def _answer(self, calls: list[_Call]) -> None:
        for loop in set(map(_loop_of, calls)):
            try:  # noqa: SIM105 - `suppress` is slow enough to show in every call
                loop.call_soon_threadsafe(self._settle, calls, loop)
            except RuntimeError:
                pass  # The loop has closed, so nobody is waiting.

    def _settle(self, calls: list[_Call], loop: asyncio.AbstractEventLoop) -> None:
        """Runs on `loop`."""
        for call in calls:
            if call.loop is loop and not call.future.done():
                if call.error is None:
                    call.future.set_result(call.result)
                else:
                    call.future.set_exception(errors.translated(call.error, self._filename))


class _Undone(Exception):
    """A transaction failed, perhaps through one write alone, and surely stored nothing."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _begin(connection: sqlite3.Connection) -> sqlite3.Connection:
    # A deferred transaction that reads and then writes fails as busy, however long it waits.
    connection.execute("BEGIN IMMEDIATE")
    return connection
