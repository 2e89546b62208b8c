"""Empty databases to measure in, removed afterwards."""

import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import asyncpg
from pymongo import AsyncMongoClient

import reference_providers
from conformance.servers import mongodb_url, postgres_url

TITLES = {"memory": "Memory", "sqlite": "SQLite", "postgres": "PostgreSQL", "mongodb": "MongoDB"}


@asynccontextmanager
async def empty_place(backend: str) -> AsyncIterator[str]:
    """The file name or URL of a new database."""
    name = f"bench_{secrets.token_hex(6)}"
    if backend == "memory":
        yield ":memory:"
    elif backend == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield str(Path(folder, "bench.db"))
    elif backend == "postgres":
        admin = await asyncpg.connect(postgres_url())
        await admin.execute(f"CREATE DATABASE {name}")
        try:
            yield _with_database(postgres_url(), name)
        finally:
            await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
            await admin.close()
    else:
        async with AsyncMongoClient[Any](mongodb_url()) as client:
            try:
                yield _with_database(mongodb_url(), name)
            finally:
                await client.drop_database(name)


def provider_at(backend: str, place: str) -> Any:
    """Our provider, with its default settings."""
    if backend == "memory":
        return reference_providers.MemoryProvider(max_file_storage=2**32)
    if backend == "sqlite":
        return reference_providers.SQLiteProvider(place)
    return reference_providers.from_url(place)


@asynccontextmanager
async def new_provider(backend: str) -> AsyncIterator[Any]:
    async with empty_place(backend) as place, provider_at(backend, place) as provider:
        yield provider


def _with_database(url: str, name: str) -> str:
    return urlsplit(url)._replace(path=f"/{name}").geturl()
