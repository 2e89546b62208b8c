"""The factories that the conformance kit certifies. Each store is a schema.

Making a schema, connecting and preparing statements cost more than most rules do. So `factory`
empties schemas for later stores, and passes connections on with them; it drops the schemas at
exit. `plain_factory` makes and drops a schema for each store, and shares no connection.
"""

import os
from functools import cache, partial

from conformance.interface import Store
from reference_providers.base.configuration import DEFAULT_PREFIX
from reference_providers.postgres import dialect
from reference_providers.postgres.endpoint import Endpoint
from reference_providers.postgres.link import Link
from reference_providers.postgres.pool import Pool
from reference_providers.postgres.provider import PostgresProvider
from reference_providers.recycling.exiting import at_exit
from reference_providers.recycling.places import Places, Tenancy
from reference_providers.recycling.spares import Spares
from reference_providers.sql.layout import DATA_TABLES

_MOST_SPARE_LINKS = 24
_EMPTY_ALL = "WITH {} SELECT set_config('synchronous_commit', 'off', true)".format(
    ", ".join(f"{table} AS (DELETE FROM {{{table}}})" for table in DATA_TABLES)
)
_statements_in = cache(partial(dialect.render, prefix=DEFAULT_PREFIX))


def plain_factory(store: Store) -> PostgresProvider:
    from conformance.servers import postgres_url

    provider = PostgresProvider(postgres_url(), schema=store.name)
    store.on_drop(lambda: _drop_schemas(Endpoint(postgres_url()), {store.name}))
    store.count_contents_with(provider.count_file_contents)
    return provider


def factory(store: Store) -> PostgresProvider:
    from conformance.servers import postgres_url

    shelf = _shelf_on(postgres_url(), os.getpid())
    provider = _RecyclingProvider(postgres_url(), schema=store.name, pool_min=1)
    provider.shelf, provider.tenancy = shelf, shelf.for_new_provider(store)
    store.on_drop(provider.drop_store)
    store.count_contents_with(provider.count_file_contents)
    return provider


class _Shelf(Places):
    """One process's emptied schemas and idle connections, on one server."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self.links = Spares[Link](lambda link: link.connection.close(), most=_MOST_SPARE_LINKS)
        self.known: set[str] = set()
        """The schemas that this process has found complete."""
        at_exit(partial(_drop_schemas, endpoint, self.owned))


@cache
def _shelf_on(url: str, process: int) -> _Shelf:
    return _Shelf(Endpoint(url))


class _RecyclingPool(Pool):
    spares: Spares[Link]

    async def _open_link(self) -> Link:
        while link := self.spares.take():
            if not link.connection.is_closed():
                return link
        return await super()._open_link()

    async def _dismiss_idle(self) -> None:
        while self._idle:
            await self.spares.keep(self._idle.pop())


class _RecyclingProvider(PostgresProvider):
    shelf: _Shelf
    tenancy: Tenancy

    async def _open(self) -> None:
        self._schema = self.tenancy.claim(self.tenancy.store.name)
        self._sql = _statements_in(self._schema)
        await super()._open()

    def _new_pool(self) -> Pool:
        if self._schema == self.tenancy.store.name:
            return super()._new_pool()
        pool = _RecyclingPool(self._endpoint, self._pool_min, self._pool_max)
        pool.spares = self.shelf.links
        return pool

    async def _prepare_schema(self, link: Link) -> None:
        if self._schema == self.tenancy.store.name or self._schema not in self.shelf.known:
            await super()._prepare_schema(link)
            self.shelf.known.add(self._schema)

    async def drop_store(self) -> None:
        self.shelf.forget(self.tenancy)
        if self.tenancy.is_noted:
            self.shelf.owned.add(self.tenancy.claim(self.tenancy.store.name))
            async with self:
                await self._write(_EMPTY_ALL)
            self.shelf.emptied.append(self._schema)


async def _drop_schemas(endpoint: Endpoint, schemas: set[str]) -> None:
    if not schemas:
        return
    connection = await endpoint.connect()
    try:
        while schemas:
            await connection.execute(f'DROP SCHEMA IF EXISTS "{schemas.pop()}" CASCADE', timeout=30)
    finally:
        await connection.close()
