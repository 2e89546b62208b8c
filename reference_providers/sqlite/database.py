"""Opening a database file: its settings, its schema, and the connections that serve it."""

import sqlite3
from functools import partial
from pathlib import Path
from typing import Self

from reference_providers.base.configuration import SchemaError
from reference_providers.sqlite import schema
from reference_providers.sqlite.file import IN_MEMORY, File
from reference_providers.sqlite.link import Link, configure
from reference_providers.sqlite.worker import Worker

_UPGRADE_PATIENCE = 120.0
"""Seconds to wait at connect, since another process may be upgrading a large file."""


class Database:
    """One connection writes. With WAL a second one reads, so reads never wait for a write."""

    def __init__(self, filename: str) -> None:
        file = File(filename)
        self._reading_link = Link(file)
        self.writer = self.reader = Worker(Link(file), companions=[self._reading_link])
        self.filename = filename

    async def open(self, prefix: str, *, auto_migrate: bool, wal_mode: bool) -> Self:
        filename = self.filename
        if not auto_migrate and filename != IN_MEMORY and not Path(filename).exists():
            raise SchemaError(f"{filename} does not exist, and auto_migrate is off")
        await self.writer.start()
        try:
            prepare = partial(_prepare, prefix, auto_migrate, wal_mode)
            journal_mode, encoding = await self.writer.run(prepare, _UPGRADE_PATIENCE)
            self.is_utf8 = encoding == "UTF-8"
            if journal_mode == "wal":
                self.reader = Worker(self._reading_link)
                await self.reader.start()
                await self.reader.run(configure)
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
) -> list[str]:
    """Return the journal mode, set last so that a refused file stays untouched, and encoding."""
    connection.text_factory = str
    connection.execute("PRAGMA synchronous = FULL")
    schema.prepare(connection, prefix, auto_migrate=auto_migrate)
    pragma = "PRAGMA journal_mode = WAL" if wal_mode else "PRAGMA journal_mode"
    found = [connection.execute(each).fetchall()[0][0] for each in (pragma, "PRAGMA encoding")]
    configure(connection)
    return found
