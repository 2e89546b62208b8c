"""`MongoDBProvider`: its options, and its connection's life."""

from typing import Any

from pymongo import AsyncMongoClient

from conformance.interface import Capabilities
from reference_providers.base import UNBOUNDED
from reference_providers.base.configuration import (
    DEFAULT_PREFIX,
    ConfigurationError,
    plain_name,
    switch,
)
from reference_providers.mongodb import indexes, layout, options
from reference_providers.mongodb.connection import Connection
from reference_providers.mongodb.conversations import MongoConversations
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.events import MongoEvents
from reference_providers.mongodb.files import MongoFiles
from reference_providers.mongodb.leases import MongoLeases
from reference_providers.mongodb.messages import MessageWriter, MongoMessages
from reference_providers.mongodb.publishing import Publisher
from reference_providers.mongodb.tasks import MongoTasks

_WIRE_VERSION_OF_5_0 = 13


class MongoDBProvider(
    MongoConversations, MongoMessages, MongoFiles, MongoTasks, MongoEvents, MongoLeases
):
    """Storage in MongoDB 5.0 or newer, standalone or replica set.

    Give either a `url`, from which it builds a PyMongo client and closes it on `disconnect`, or
    a `client` (PyMongo's `AsyncMongoClient` or motor's), which it uses and leaves open.
    `database` may be left out if the URL names one.
    """

    _client_class: Any = AsyncMongoClient

    def __init__(
        self,
        url: str | None = None,
        *,
        client: Any = None,
        database: str | None = None,
        collection_prefix: str = DEFAULT_PREFIX,
        auto_index: bool = True,
        max_state_bytes: int = options.DEFAULT_STATE_BYTES,
    ) -> None:
        __tracebackhide__ = True  # pytest would print the URL among the arguments.
        if (url is None) == (client is None):
            raise ConfigurationError("give either a url or a client, and not both")
        self._address = None if url is None else options.Address(url)
        if self._address is None:
            options.check_client(client)
        if database is None:
            database = self._address.database if self._address else options.default_database(client)
        self._client = client
        self._database_name = options.database_name(database)
        self._prefix = plain_name(
            "collection_prefix",
            collection_prefix,
            max_length=options.MAX_PREFIX_LENGTH,
            allow_empty=True,
        )
        self._auto_index = switch("auto_index", auto_index)
        self._max_state_bytes = options.state_limit(max_state_bytes)

    def capabilities(self) -> Capabilities:
        return Capabilities(
            max_file_bytes=UNBOUNDED,
            max_state_bytes=self._max_state_bytes,
            atomic_update=True,
            events=True,
            leases=True,
            file_index=True,
            action_deadlines=True,
            pinned_first=True,
            persistent=True,
            multi_instance=True,
        )

    async def _open(self) -> None:
        if self._address:
            self._client = self._address.new_client(self._client_class)
        connection = Connection(self._client, self._database_name)
        try:
            self._db = await self._prepare(connection)
        except BaseException:
            await self._release(connection)
            raise
        self._message_writer = MessageWriter(self._db)
        self._publisher = Publisher(self._db)

    async def _prepare(self, connection: Connection) -> Database:
        server = await connection.hello()
        if server["maxWireVersion"] < _WIRE_VERSION_OF_5_0:
            raise ConfigurationError("the server is older than MongoDB 5.0, which keys with $ need")
        wanted = self._address.write_concern if self._address else options.DURABLE
        db = Database(connection, self._prefix, options.write_concern_on(server, wanted))
        if self._auto_index:
            await indexes.reconcile(db, replicated="setName" in server)
        else:
            # `hello` needs no login, and a missing one should be named now.
            await db.has(layout.CONVERSATIONS, {"_id": ""})
        return db

    async def _close(self) -> None:
        await self._release(self._db.connection)

    async def _release(self, connection: Connection) -> None:
        try:
            await connection.settle()
        finally:
            if self._address:
                await connection.close(self._client)
