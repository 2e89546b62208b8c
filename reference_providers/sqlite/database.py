"""Opening a database file: its settings, its schema, and the connections that serve it."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import Self

from reference_providers.base.configuration import SchemaError
from reference_providers.sqlite import schema
from reference_providers.sqlite.worker import Worker

IN_MEMORY = ":memory:"

_UPGRADE_PATIENCE = 120.0
"""Seconds to wait at connect, since another process may be upgrading a large file."""

_SETTINGS = (
    "PRAGMA foreign_keys = ON",
    "PRAGMA synchronous = FULL",
    "PRAGMA cache_size = -16384",
    # Without a limit the log stays as large as the largest file ever saved.
    "PRAGMA journal_size_limit = 67108864",
)


class Database:
    """One connection writes. With WAL a second one reads, so reads never wait for a write."""

    def __init__(self, filename: str) -> None:
        self.writer = self.reader = Worker(filename)
        self._filename = filename

    async def open(self, prefix: str, *, auto_migrate: bool, wal_mode: bool) -> Self:
        filename = self._filename
        if not auto_migrate and filename != IN_MEMORY and not Path(filename).exists():
            raise SchemaError(f"{filename} does not exist, and auto_migrate is off")
        await self.writer.start()
        try:
            prepare = partial(_prepare, prefix, auto_migrate, wal_mode)
            if await self.writer.run(prepare, _UPGRADE_PATIENCE) == "wal":
                self.reader = Worker(filename)
                await self.reader.start()
                await self.reader.run(_configure)
        except BaseException:
            await self.close()
            raise
        return self

    async def close(self) -> None:
        try:
            await self.writer.finish()
        finally:
            await self.reader.finish()


def _prepare(
    prefix: str, auto_migrate: bool, wal_mode: bool, connection: sqlite3.Connection
) -> str:
    """Return the journal mode. It is set last, so that a file that is refused stays untouched."""
    connection.text_factory = str
    connection.execute("PRAGMA synchronous = FULL")
    schema.prepare(connection, prefix, auto_migrate=auto_migrate)
    _configure(connection)
    pragma = "PRAGMA journal_mode = WAL" if wal_mode else "PRAGMA journal_mode"
    return str(connection.execute(pragma).fetchall()[0][0])


def _configure(connection: sqlite3.Connection) -> None:
    # JavaScript writes a lone surrogate as bytes that are not UTF-8.
    connection.text_factory = lambda stored: stored.decode("utf-8", "replace")
    for setting in _SETTINGS:
        connection.execute(setting).fetchall()
