"""A database of each kind, with a provider's view of it and another client's."""

import asyncio
import json
import sqlite3
import uuid
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime

import asyncpg

from reference_providers import PostgresProvider, SQLiteProvider

MOMENT = datetime(2031, 2, 3, 4, 5, 6, 70000, tzinfo=UTC)


class Database:
    """Its tables have no prefix, so that a test's SQL reads the same on both kinds."""

    async def insert(self, table, **columns):
        marks = ", ".join(self.mark(number + 1) for number in range(len(columns)))
        values = [self.time(v) if isinstance(v, datetime) else v for v in columns.values()]
        await self.sql(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *values)

    async def row(self, table, *json_columns):
        """The table's only row, with the named columns parsed."""
        (row,) = await self.sql(f"SELECT * FROM {table}")
        return row | {name: json.loads(row[name]) for name in json_columns}

    async def count(self, table):
        return (await self.sql(f"SELECT count(*) AS n FROM {table}"))[0]["n"]


class SQLite(Database):
    def __init__(self, path):
        self.path = path

    def provider(self, **options):
        return SQLiteProvider(self.path, **{"table_prefix": ""} | options)

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None))

    async def sql(self, statement, *arguments):
        with self.connect() as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, arguments)]

    def mark(self, number):
        return "?"

    def time(self, moment):
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def text(self, plain, escaped):
        return plain


class Postgres(Database):
    def __init__(self, url):
        self.url = url
        self.schema = f"sql_{uuid.uuid4().hex[:12]}"

    @classmethod
    @asynccontextmanager
    async def temporary(cls, url):
        database = cls(url)
        async with database.connect() as database.connection:
            try:
                yield database
            finally:
                await database.sql(f"DROP SCHEMA IF EXISTS {database.schema} CASCADE")

    def provider(self, url=None, **options):
        defaults = {"schema": self.schema, "table_prefix": "", "pool_min": 1}
        return PostgresProvider(url or self.url, **defaults | options)

    @asynccontextmanager
    async def connect(self):
        settings = {"search_path": self.schema}
        connection = await asyncpg.connect(self.url, server_settings=settings)
        try:
            yield connection
        finally:
            await connection.close()

    @asynccontextmanager
    async def holding(self, statement, *arguments):
        """Another client's transaction, which commits at the end of the block."""
        async with self.connect() as other, other.transaction():
            await other.execute(statement, *arguments)
            yield other

    async def until_blocked(self, calls):
        """Wait until this many statements on this schema are waiting for a lock."""
        blocked = """SELECT FROM pg_stat_activity
            WHERE wait_event_type = 'Lock' AND strpos(query, $1) > 0"""
        async with asyncio.timeout(20):
            while len(await self.sql(blocked, self.schema)) != calls:
                await asyncio.sleep(0.005)

    async def sql(self, statement, *arguments):
        return [dict(row) for row in await self.connection.fetch(statement, *arguments)]

    def mark(self, number):
        return f"${number}"

    def time(self, moment):
        return moment

    def text(self, plain, escaped):
        return escaped
