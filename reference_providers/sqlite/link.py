"""One connection to a file, which keeps its settings when it has to be opened again."""

import sqlite3
import threading
from typing import Any, Self

from reference_providers.sqlite.file import File
from reference_providers.sqlite.waiting import BUSY_TIMEOUT_MS

_OPTIONS: dict[str, Any] = {
    "timeout": BUSY_TIMEOUT_MS / 1000,
    "isolation_level": None,
    "cached_statements": 512,
    "check_same_thread": False,
}
_SETTINGS = (
    "PRAGMA foreign_keys = ON",
    "PRAGMA synchronous = FULL",
    "PRAGMA cache_size = -16384",
    # Without a limit the log stays as large as the largest file ever saved.
    "PRAGMA journal_size_limit = 67108864",
    # A read opens the log now, while the path is known to name this file.
    "PRAGMA schema_version",
)


class Link:
    def __init__(self, file: File) -> None:
        self.file = file
        self.in_use = threading.Lock()
        """Held by a reader, whose link the writer may close."""
        self._connection: sqlite3.Connection | None = None

    def open(self) -> Self:
        self._connection = self.file.connect(**_OPTIONS)
        return self

    def connection(self) -> sqlite3.Connection:
        if self.file.is_lost:  # Once a write has found out, reads stop too.
            self.file.require_in_place()
        return self._connection or self._reopen()

    def _reopen(self) -> sqlite3.Connection:
        connection = self.file.connect(**_OPTIONS)
        try:
            configure(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def close(self) -> None:
        with self.in_use:
            if self._connection is not None:
                self._connection.close()
                self._connection = None


def configure(connection: sqlite3.Connection) -> None:
    # JavaScript writes a lone surrogate as bytes that are not UTF-8.
    connection.text_factory = lambda stored: stored.decode("utf-8", "replace")
    for setting in _SETTINGS:
        connection.execute(setting).fetchall()
