"""The servers that the outage tests break, and the providers that reach them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import reference_providers
from conformance.servers import LocalMongoDB, LocalPostgres


def on_postgres(url):
    return reference_providers.PostgresProvider(url)


def on_pymongo(url):
    return reference_providers.MongoDBProvider(url, database="outage")


def on_motor(url):
    from motor.motor_asyncio import AsyncIOMotorClient

    return reference_providers.MongoDBProvider(client=AsyncIOMotorClient(url), database="outage")


@dataclass(frozen=True)
class Backend:
    server: Callable
    # Writing processes take these in turn; the first also serves the test itself.
    providers: tuple[Callable, ...]


# A checkpoint every second would save writes that the journal had not.
_mongodb = partial(LocalMongoDB, eager_cleanup=False)

BACKENDS = {
    "postgres": Backend(LocalPostgres, (on_postgres,)),
    "mongodb": Backend(_mongodb, (on_pymongo, on_motor)),
    "replica-set": Backend(partial(_mongodb, replica_set=True), (on_pymongo, on_motor)),
}
