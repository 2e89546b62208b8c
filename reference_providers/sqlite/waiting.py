"""Waiting for other connections' locks, on behalf of a whole queue of calls."""

import sqlite3
import time
from collections.abc import Callable

from reference_providers.sqlite import errors

type Job[T] = Callable[[sqlite3.Connection], T]

# SQLite's own wait backs off to 100 ms, which starves a writer among busy neighbours.
BUSY_TIMEOUT_MS = 10


class LockClock:
    """Runs only while its thread is locked out.

    So a deadline on it counts the waits of the calls ahead in the queue, but not their work.
    """

    def __init__(self) -> None:
        self.now = 0.0

    def when_free[T](
        self,
        job: Job[T],
        connection: Callable[[], sqlite3.Connection],
        deadline: float,
        abandoned: Callable[[], bool] = bool,
    ) -> T:
        """`connection` is called for each try, since opening one may meet the lock too."""
        while self.now < deadline:
            started = time.monotonic()
            try:
                return job(connection())
            except sqlite3.OperationalError as error:
                if not errors.is_busy(error):
                    raise
                time.sleep(0.001)  # Some conflicts are reported at once, with no wait by SQLite.
                self.now += time.monotonic() - started
                if abandoned():
                    raise
        return _without_waiting(job, connection())


def _without_waiting[T](job: Job[T], connection: sqlite3.Connection) -> T:
    """Even SQLite's short wait adds up to seconds over a long queue."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        return job(connection)
    finally:
        connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MS}")
