"""The factories that certify the provider, one for each driver.

A store is a collection prefix. Prefixes are emptied and used again, because creating the
collections is slow, and because mongod keeps the files of dropped ones open until it runs out.
A provider on a used prefix skips the check of its indexes, and takes a used PyMongo client.
"""

import atexit
import os
from contextlib import suppress
from functools import cache
from typing import Any

import pymongo
from pymongo import AsyncMongoClient, MongoClient, WriteConcern
from pymongo.errors import PyMongoError

from conformance.interface import Store
from reference_providers.base.configuration import missing_driver
from reference_providers.base.spares import Spares
from reference_providers.mongodb import layout
from reference_providers.mongodb.connection import Connection
from reference_providers.mongodb.options import Address
from reference_providers.mongodb.provider import MongoDBProvider

_DEFAULT_DATABASE = "conformance"
_DROP_DEADLINE = 10.0
_MOST_NEW_PREFIXES = 3
_MOST_SPARE_CLIENTS = 4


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
    """Takes its prefix when it connects, and builds its own client of either driver.

    Other processes have no used prefix to take, so those that race to connect first meet a new
    one.
    """

    def __init__(self, store: Store, client_class: Any) -> None:
        from conformance.servers import mongodb_url

        self._store, self._driver = store, client_class
        self._prefixes = prefixes = _prefixes_on(mongodb_url(), os.getpid())
        super().__init__(mongodb_url(), database=prefixes.database.name)
        if prefixes.are_plenty():
            prefixes.claim(store)
        store.on_drop(lambda: prefixes.release(store))
        store.count_contents_with(lambda: prefixes.count_contents(store))

    async def _open(self) -> None:
        prefixes = self._prefixes
        self._prefix = prefixes.claim(self._store)
        is_used = self._prefix in prefixes.indexed and not self._prefix.startswith(self._store.name)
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


class _Prefixes:
    """The prefixes that this process has finished with, emptied and ready for another store."""

    def __init__(self, address: Address) -> None:
        self._client: MongoClient[Any] = address.new_client(MongoClient)
        self.database = self._client.get_database(
            address.database or _DEFAULT_DATABASE,
            read_preference=pymongo.ReadPreference.PRIMARY,
            write_concern=WriteConcern(w=1),
        )
        self._idle: list[str] = []
        self._dropped = 0
        self.indexed: set[str] = set()
        self.clients: Spares[Any] = Spares(AsyncMongoClient.close, most=_MOST_SPARE_CLIENTS)
        # Any other server was started for the run, and is gone with its data by then.
        if os.environ.get("CONFORMANCE_MONGODB_URL"):
            atexit.register(self._drop_idle, os.getpid())

    def spare_client(self, url: str, **options: Any) -> Any:
        client = self.clients.take()
        return AsyncMongoClient(url, **options) if client is None else client

    def are_plenty(self) -> bool:
        return len(self._idle) + self._dropped >= _MOST_NEW_PREFIXES

    def claim(self, store: Store) -> str:
        """The store's prefix. The first caller, in whatever process, leaves a note of it."""
        note = store.directory / "mongodb-prefix"
        if not note.exists():
            draft = note.with_suffix(f".{os.getpid()}")
            draft.write_text(self._idle[-1] if self._idle else f"{store.name}__")
            with suppress(FileExistsError):
                note.hardlink_to(draft)  # Appears whole, and only for one of several racers.
                del self._idle[-1:]
            draft.unlink()
        return note.read_text()

    def release(self, store: Store) -> None:
        prefix = self.claim(store)
        if self._idle:  # One is enough, and each keeps some 60 of the server's files open.
            self._drop(prefix)
            self._dropped += 1
            return
        is_filled = {
            prefix + name: [{"$limit": 1}, {"$project": {"_id": {"$literal": prefix + name}}}]
            for name in layout.COLLECTIONS
        }
        for name in self._ids_from(is_filled):
            self.database[name].delete_many({})
        self._idle.append(prefix)

    def count_contents(self, store: Store) -> int:
        """Chunks count too: a failed upload has no file document."""
        prefix = self.claim(store)
        holders = [
            (layout.GRIDFS_FILES, "_id"),
            (layout.GRIDFS_CHUNKS, "files_id"),
            (layout.OLD_CONTENTS, "_id"),
        ]
        keys = {prefix + name: [{"$group": {"_id": f"${by}"}}] for name, by in holders}
        return len(self._ids_from(keys))

    def _ids_from(self, pipelines: dict[str, list[Any]]) -> set[Any]:
        """Run each collection's pipeline, all in one command."""
        (first, stages), *others = pipelines.items()
        unions = [{"$unionWith": {"coll": name, "pipeline": each}} for name, each in others]
        return {found["_id"] for found in self.database[first].aggregate(stages + unions)}

    def _drop(self, prefix: str) -> None:
        self.indexed.discard(prefix)
        with pymongo.timeout(_DROP_DEADLINE):
            for name in layout.COLLECTIONS:
                self.database.drop_collection(prefix + name)

    def _drop_idle(self, owner: int) -> None:
        if os.getpid() != owner:
            return
        with suppress(PyMongoError):
            for prefix in self._idle:
                self._drop(prefix)


@cache
def _prefixes_on(url: str, process: int) -> _Prefixes:
    """One for each process, so that a forked child never takes a prefix that its parent holds."""
    return _Prefixes(Address(url))
