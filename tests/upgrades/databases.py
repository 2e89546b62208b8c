"""A raw view of one SQLite file or PostgreSQL schema, with the same methods on both."""

import asyncio
import sqlite3

import pytest

from reference_providers import PostgresProvider, SQLiteProvider
from reference_providers.base.configuration import SchemaError
from tests.upgrades import history

PREFIX = "agent_server_"


class Database:
    def _fill_in(self, script, prefix):
        return script.replace("{p}", prefix).replace("{bytes}", self.two_bytes)

    async def build(self, version, prefix=PREFIX):
        """Create the tables as that version of the TypeScript package left them."""
        await self.run("".join(self.history[:version]), prefix)

    async def connect_once(self, **options):
        async with self.provider(**options):
            pass

    async def values(self, query):
        return [row[0] for row in await self.rows(query)]

    async def everything(self):
        """The shape and all rows, to show that nothing changed."""
        tables = await self.tables()
        rows = {name: await self.rows(f"SELECT * FROM {name} ORDER BY 1") for name in tables}
        return await self.shape(), rows

    async def assert_refused_untouched(self, naming, **options):
        before = await self.everything()
        with pytest.raises(SchemaError, match=naming):
            await self.connect_once(**options)
        assert await self.everything() == before


class SQLiteDatabase(Database):
    history = history.SQLITE
    two_bytes = "x'00ff'"

    def __init__(self, path):
        self.path = path
        self.address = [str(path)]
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.execute("PRAGMA synchronous = OFF")

    def provider(self, **options):
        return SQLiteProvider(self.path, **options)

    async def run(self, script, prefix=PREFIX):
        self.connection.executescript(self._fill_in(script, prefix))

    async def rows(self, query):
        return self.connection.execute(self._fill_in(query, PREFIX)).fetchall()

    async def tables(self):
        return await self.values("SELECT name FROM sqlite_master WHERE type = 'table'")

    async def shape(self):
        """Every column, key and index, whatever the order in which they were added."""
        each = "FROM sqlite_master m, {}(m.name) x".format
        indexes = await self.rows("SELECT name, sql FROM sqlite_master WHERE sql LIKE '%INDEX%'")
        return {
            *await self.rows("SELECT name FROM sqlite_master WHERE sql LIKE '%WITHOUT ROWID'"),
            *await self.rows(
                'SELECT m.name, x.name, x.type, "notnull", dflt_value, pk '
                + each("pragma_table_info")
            ),
            *await self.rows(
                'SELECT m.name, "from", "table", "to", on_delete ' + each("pragma_foreign_key_list")
            ),
            *((name, sql.replace('"', "").replace(" ", "")) for name, sql in indexes),
        }

    async def close(self):
        self.connection.close()


class PostgresDatabase(Database):
    history = history.POSTGRES
    two_bytes = r"'\x00ff'"

    def __init__(self, url, schema, connection):
        self.url = url
        self.schema = schema
        self.address = [url, schema]
        self.connection = connection

    def provider(self, **options):
        return PostgresProvider(self.url, schema=self.schema, pool_min=1, **options)

    async def run(self, script, prefix=PREFIX):
        create = f"CREATE SCHEMA IF NOT EXISTS {self.schema};"
        await self.connection.execute(create + self._fill_in(script, prefix))

    async def rows(self, query):
        return [tuple(row) for row in await self.connection.fetch(self._fill_in(query, PREFIX))]

    async def tables(self):
        return await self.values(
            f"SELECT tablename FROM pg_tables WHERE schemaname='{self.schema}'"
        )

    async def shape(self):
        """Every column, key and index, whatever the order in which they were added."""
        here = f"to_regnamespace('{self.schema}')"
        return {
            *await self.rows(f"SELECT 'the schema exists' WHERE {here} IS NOT NULL"),
            *await self.rows(f"""
                SELECT relname, attname, format_type(atttypid, atttypmod), attnotnull,
                       attidentity::text, pg_get_expr(adbin, adrelid)
                FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
                LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                WHERE relnamespace = {here} AND relkind = 'r' AND attnum > 0 AND NOT attisdropped
            """),
            *await self.rows(f"""
                SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
                WHERE connamespace = {here} AND contype <> 'n'
            """),
            *await self.rows(f"""
                SELECT indexname, replace(indexdef, schemaname || '.', '') FROM pg_indexes
                WHERE schemaname = '{self.schema}'
            """),
        }

    async def until_it_blocks_someone(self):
        blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND {} = ANY(pg_blocking_pids(pid))"
        async with asyncio.timeout(30):
            while not await self.rows(blocked.format("pg_backend_pid()")):
                await asyncio.sleep(0.01)

    async def close(self):
        await self.connection.execute(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")
        await self.connection.close()
