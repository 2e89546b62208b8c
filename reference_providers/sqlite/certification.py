"""The factories that the conformance kit certifies.

Making and closing a database costs more than most rules do. So `factory` empties one file for
store after store, and keeps it open between them. A store that connects again after a disconnect
has it really closed and opened. `plain_factory` makes a new file for each store.
"""

import os
import sqlite3
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.interface import Store, UnavailableError
from reference_providers.recycling.places import Places, Tenancy
from reference_providers.recycling.spares import Spares
from reference_providers.sql.layout import DATA_TABLES
from reference_providers.sql.statements import Rendered
from reference_providers.sqlite import dialect
from reference_providers.sqlite.database import Database
from reference_providers.sqlite.provider import SQLiteProvider

_FILE = "storage.db"
_MOST_OPEN = 4
_MOST_PAGES = 1000
"""A larger file is quicker to replace than to empty."""


def plain_factory(store: Store) -> SQLiteProvider:
    provider = SQLiteProvider(store.directory / _FILE)
    store.count_contents_with(provider.count_file_contents)
    return provider


def factory(store: Store) -> SQLiteProvider:
    shelf = _shelf_of(os.getpid())
    provider = _RecyclingProvider(shelf, shelf.for_new_provider(store))
    store.on_drop(provider.drop_store)
    store.count_contents_with(provider.count_file_contents)
    return provider


class _Shelf(Places):
    """One process's reusable file, and the databases that are open on it."""

    def __init__(self) -> None:
        super().__init__()
        self.open = Spares(Database.close, most=_MOST_OPEN)
        self._folder: TemporaryDirectory[str] | None = None

    @property
    def has_file(self) -> bool:
        return self._folder is not None

    async def replace_file(self) -> None:
        """Under a new name, since another event loop may still have the old one open."""
        await self.open.close_all()
        if self._folder is not None:
            self._folder.cleanup()
        self._folder = TemporaryDirectory(prefix="conformance_sqlite_")
        self.emptied.append(str(Path(self._folder.name, _FILE)))

    async def take_open(self, filename: str) -> Database | None:
        while (database := self.open.take()) and database.filename != filename:
            await database.close()
        return database


@cache
def _shelf_of(process: int) -> _Shelf:
    return _Shelf()


class _RecyclingProvider(SQLiteProvider):
    def __init__(self, shelf: _Shelf, tenancy: Tenancy) -> None:
        super().__init__(tenancy.store.directory / _FILE)
        self._shelf, self._tenancy = shelf, tenancy

    async def _open(self) -> None:
        tenancy = self._tenancy
        self._filename = tenancy.claim(self._filename)
        if tenancy.is_second_hand and tenancy.disconnects:
            await self._shelf.open.close_all()
        if tenancy.is_second_hand and (database := await self._shelf.take_open(self._filename)):
            self._database = database
            self._sql = dialect.render(self._prefix, is_utf8=database.is_utf8)
        else:
            await super()._open()

    async def _close(self) -> None:
        self._tenancy.disconnects += 1
        if self._tenancy.is_second_hand:
            with suppress(UnavailableError):
                await self._database.writer.write(bool)  # After the writes already made.
            await self._shelf.open.keep(self._database)
        else:
            await super()._close()

    async def drop_store(self) -> None:
        shelf, tenancy = self._shelf, self._tenancy
        shelf.forget(tenancy)
        if tenancy.is_second_hand and await self._empty():
            shelf.emptied.append(self._filename)
        # None is made before a store has been dropped, so a worker that is killed leaves none.
        elif tenancy.is_second_hand or not shelf.has_file:
            await shelf.replace_file()

    async def _empty(self) -> bool:
        if (database := await self._shelf.take_open(self._filename)) is None:
            return False
        try:
            return await database.writer.write(partial(_empty_if_small, self._sql))
        except UnavailableError:
            return False
        finally:
            await self._shelf.open.keep(database)


def _empty_if_small(sql: Rendered, connection: sqlite3.Connection) -> bool:
    if connection.execute("PRAGMA page_count").fetchall()[0][0] > _MOST_PAGES:
        return False
    for table in reversed(DATA_TABLES):
        connection.execute(sql[f"DELETE FROM {{{table}}}"])
    return True
