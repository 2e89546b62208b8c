"""The factories that certify the provider, one for each driver.

A store is a collection prefix. Prefixes are emptied and used again, because creating the
collections is slow, and because mongod keeps the files of dropped ones open until it runs out.
A provider on a used prefix skips the check of its indexes, and takes a used PyMongo client.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from typing import Any

from pymongo import AsyncMongoClient

from conformance.interface import Store
from reference_providers.base.configuration import missing_driver
from reference_providers.mongodb import layout, steps
from reference_providers.mongodb.connection import Connection
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.options import Address
from reference_providers.mongodb.provider import MongoDBProvider
from reference_providers.recycling.exiting import at_exit
from reference_providers.recycling.places import Places, Tenancy
from reference_providers.recycling.spares import Spares

_DEFAULT_DATABASE = "conformance"
_MOST_NEW_PREFIXES = 3
_MOST_SPARE_CLIENTS = 4
# Chunks count too: a failed upload has no file document.
_CONTENT_KEYS = {
    layout.GRIDFS_FILES: "_id",
    layout.GRIDFS_CHUNKS: "files_id",
    layout.OLD_CONTENTS: "_id",
}


def factory(store: Store) -> MongoDBProvider:
    """The provider on PyMongo's `AsyncMongoClient`."""
    return _StoreProvider(store, AsyncMongoClient)


def motor_factory(store: Store) -> MongoDBProvider:
    """The provider on motor."""
    try:
        from motor.motor_asyncio import AsyncIOMotorClient
    except ImportError:
        raise missing_driver("motor", "motor") from None
    return _StoreProvider(store, AsyncIOMotorClient)


class _StoreProvider(MongoDBProvider):
    """Takes its prefix when it connects, and builds its own client of either driver."""

    def __init__(self, store: Store, client_class: Any) -> None:
        from conformance.servers import mongodb_url

        self._prefixes = prefixes = _prefixes_on(mongodb_url(), os.getpid())
        self._tenancy = tenancy = prefixes.for_new_provider(store)
        self._driver = client_class
        # Given a URL it would parse it anew, which takes longer than most calls.
        super().__init__(client=prefixes.unused_client, database=prefixes.database)
        self._address = prefixes.address
        if prefixes.are_plenty():
            prefixes.claim(tenancy)
        store.on_drop(partial(prefixes.release, tenancy))
        store.count_contents_with(self._count_contents)

    async def _open(self) -> None:
        prefixes, name = self._prefixes, self._tenancy.store.name
        self._prefix = prefixes.claim(self._tenancy)
        is_used = self._prefix in prefixes.indexed and not self._prefix.startswith(name)
        self._auto_index = not is_used
        self._shares_clients = is_used and self._driver is AsyncMongoClient
        self._client_class = prefixes.spare_client if self._shares_clients else self._driver
        await super()._open()
        prefixes.indexed.add(self._prefix)

    async def _release(self, connection: Connection) -> None:
        if self._shares_clients:
            await connection.settle()
            await self._prefixes.clients.keep(self._client)
        else:
            await super()._release(connection)

    async def _count_contents(self) -> int:
        commands = ({"distinct": self._prefix + n, "key": key} for n, key in _CONTENT_KEYS.items())
        replies = await asyncio.gather(*map(self._db.connection.ask, commands))
        return len({key for reply in replies for key in reply["values"]})


class _Prefixes(Places):
    """The prefixes that this process has finished with, emptied and ready for another store."""

    def __init__(self, address: Address) -> None:
        super().__init__()
        self.address = address
        self.database = address.database or _DEFAULT_DATABASE
        self.unused_client = address.new_client(AsyncMongoClient)
        self.indexed: set[str] = set()
        self.clients: Spares[Any] = Spares(AsyncMongoClient.close, most=_MOST_SPARE_CLIENTS)
        self._dropped = 0
        # Any other server was started for the run, and waiting for it to answer takes seconds.
        if os.environ.get("CONFORMANCE_MONGODB_URL"):
            at_exit(self._drop_owned)

    def spare_client(self, url: str, **options: Any) -> Any:
        client = self.clients.take()
        return AsyncMongoClient(url, **options) if client is None else client

    def are_plenty(self) -> bool:
        return len(self.emptied) + self._dropped >= _MOST_NEW_PREFIXES

    def claim(self, tenancy: Tenancy) -> str:
        return tenancy.claim(f"{tenancy.store.name}__", even_if_shared=True)

    async def release(self, tenancy: Tenancy) -> None:
        prefix = self.claim(tenancy)
        self.forget(tenancy)
        self.owned.add(prefix)
        if self.emptied:  # One is enough, and each keeps some 60 of the server's files open.
            await self._drop(prefix)
            self._dropped += 1
            return
        async with self._connection() as connection:
            everything = (steps.delete(name, {}) for name in layout.COLLECTIONS)
            await Database(connection, prefix, {"w": 1}).write(*everything)
        self.emptied.append(prefix)

    async def _drop(self, prefix: str) -> None:
        self.indexed.discard(prefix)
        async with self._connection() as connection:
            for name in layout.COLLECTIONS:
                await connection.call(partial(connection.database.drop_collection, prefix + name))
        self.owned.discard(prefix)

    async def _drop_owned(self) -> None:
        for prefix in list(self.owned):
            await self._drop(prefix)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        client = self.address.new_client(self.spare_client)
        try:
            yield Connection(client, self.database)
        finally:
            await self.clients.keep(client)


@cache
def _prefixes_on(url: str, process: int) -> _Prefixes:
    """One for each process, so that a forked child never takes a prefix that its parent holds."""
    return _Prefixes(Address(url))
