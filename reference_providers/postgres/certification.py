"""The factory that the conformance kit certifies. Each store is a schema named after it.

Making and dropping a schema costs more than most rules do. So a schema that is finished with is
kept, to be emptied and renamed for a later store; those left over are dropped at exit. A new
connection costs as much again, so each provider but a process's first passes its connections on.
"""

import asyncio
import atexit
import socket
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache, partial
from typing import Any

import asyncpg

from conformance.interface import Store, UnavailableError
from reference_providers.base.spares import Spares
from reference_providers.postgres import errors
from reference_providers.postgres.endpoint import Connection, Endpoint
from reference_providers.postgres.link import Link
from reference_providers.postgres.provider import PostgresProvider
from reference_providers.postgres.schema import advisory_lock_key
from reference_providers.sql.layout import TABLES

_EMPTY_ALL = "".join(
    f"DELETE FROM {{{table.name}}};" for table in reversed(TABLES) if table.name != "meta"
)

_MOST_SPARE_CONNECTIONS = 16

_spare_schemas: defaultdict[str, list[str]] = defaultdict(list)  # By server URL.
_providers_made: Counter[str] = Counter()  # By store name.


def factory(store: Store) -> PostgresProvider:
    from conformance.servers import postgres_url

    url = postgres_url()
    provider = _RecyclingProvider(url, schema=store.name, pool_min=1)
    if url in _spare_schemas:
        provider._endpoint = _recycling_endpoint(url)
    provider.spares = _spare_schemas[url]
    _providers_made[store.name] += 1
    store.on_drop(partial(_retire, store.name, provider.spares))
    store.count_contents_with(provider.count_file_contents)
    return provider


def _retire(schema: str, spares: list[str]) -> None:
    del _providers_made[schema]
    spares.append(schema)


class _RecyclingEndpoint(Endpoint):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._spares = Spares[Connection](asyncpg.Connection.close, most=_MOST_SPARE_CONNECTIONS)

    async def connect(self) -> Connection:
        if (connection := self._spares.take()) is not None:
            try:
                await connection.execute("DISCARD ALL")
                # The driver would close each discarded statement, in a round trip of its own.
                connection._stmts_to_close.clear()  # type: ignore[attr-defined]
                return connection
            except BaseException as error:
                connection.terminate()
                if not isinstance(error, errors.DRIVER_ERRORS):
                    raise
        return await super().connect()

    async def take_back(self, link: Link) -> None:
        if link.backend_pid is None or link.connection.is_closed():
            link.cut()  # A pooler keeps its own connections.
        else:
            link._meter._transport.set_protocol(link._meter._driver)
            await self._spares.keep(link.connection)


_recycling_endpoint = cache(_RecyclingEndpoint)


class _RecyclingProvider(PostgresProvider):
    spares: list[str]

    async def _close(self) -> None:
        try:
            while isinstance(self._endpoint, _RecyclingEndpoint) and self._pool._idle:
                await self._endpoint.take_back(self._pool._idle.pop())
        finally:
            await super()._close()

    async def _prepare_schema(self, link: Link) -> None:
        # Several providers on one store may race to connect, and should meet a really new schema.
        alone = _providers_made[self._schema] == 1
        if not (alone and self.spares and await self._adopt(link, self.spares.pop())):
            await super()._prepare_schema(link)

    async def _adopt(self, link: Link, spare: str) -> bool:
        try:
            # One transaction: if the store has its schema already, nothing is emptied.
            await link.connection.execute(
                "SET LOCAL synchronous_commit = off;"
                f"SELECT pg_advisory_xact_lock({advisory_lock_key(self._schema, self._prefix)});"
                f'ALTER SCHEMA "{spare}" RENAME TO "{self._schema}";{self._sql[_EMPTY_ALL]}'
            )
        except asyncpg.InvalidSchemaNameError:
            return False  # Nobody ever connected to that store.
        except BaseException as error:
            self.spares.insert(0, spare)
            if not isinstance(error, asyncpg.PostgresError):
                raise
            return False
        return True


class _ExitLoop(asyncio.SelectorEventLoop):
    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        """The usual lookup takes a thread, and none can be started at exit."""
        return socket.getaddrinfo(host, port, **options)


async def _drop_schemas(endpoint: Endpoint, schemas: list[str]) -> None:
    connection = await endpoint.connect()
    try:
        while schemas:
            await connection.execute(f'DROP SCHEMA IF EXISTS "{schemas.pop()}" CASCADE', timeout=30)
    finally:
        await connection.close()


@atexit.register
def _drop_spare_schemas() -> None:
    for url, spares in _spare_schemas.items():
        if spares:
            # A throwaway server has gone by now, and its schemas with it.
            with suppress(UnavailableError), asyncio.Runner(loop_factory=_ExitLoop) as runner:
                runner.run(_drop_schemas(Endpoint(url), spares))
