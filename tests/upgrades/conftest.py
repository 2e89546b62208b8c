from uuid import uuid4

import asyncpg
import pytest

from tests.upgrades.databases import PostgresDatabase, SQLiteDatabase


@pytest.fixture
async def new_database(request, tmp_path):
    """Makes empty databases of the kind named."""
    made = []

    async def make(kind):
        name = f"upgrade_{uuid4().hex[:12]}"
        if kind == "sqlite":
            made.append(SQLiteDatabase(tmp_path / name))
        else:
            url = request.getfixturevalue("postgres_url")
            connection = await asyncpg.connect(
                url, server_settings={"search_path": name}, statement_cache_size=0
            )
            made.append(PostgresDatabase(url, name, connection))
        return made[-1]

    yield make
    for database in made:
        await database.close()


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
async def database(new_database, kind):
    return await new_database(kind)


@pytest.fixture
async def sqlite(new_database):
    return await new_database("sqlite")


@pytest.fixture
async def postgres(new_database):
    return await new_database("postgres")


@pytest.fixture
def fresh_shape(new_database):
    async def shape(kind):
        fresh = await new_database(kind)
        await fresh.connect_once()
        return await fresh.shape()

    return shape
