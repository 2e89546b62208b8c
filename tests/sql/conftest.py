from urllib.parse import urlsplit

import pytest

from tests.sql.databases import Postgres, SQLite


@pytest.fixture
def sqlite(tmp_path):
    return SQLite(tmp_path / "storage.db")


@pytest.fixture
async def postgres(postgres_url):
    async with Postgres.temporary(postgres_url) as database:
        yield database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def provider(database):
    async with database.provider() as connected:
        yield connected


@pytest.fixture
async def limited_url(postgres):
    """For a user who may have two connections."""
    user = postgres.schema
    await postgres.sql(f"CREATE ROLE {user} LOGIN PASSWORD 'pw' CONNECTION LIMIT 2")
    await postgres.sql(f"CREATE SCHEMA {user} AUTHORIZATION {user}")
    parts = urlsplit(postgres.url)
    yield parts._replace(netloc=f"{user}:pw@{parts.netloc.rpartition('@')[2]}").geturl()
    await postgres.sql(f"DROP OWNED BY {user} CASCADE")
    await postgres.sql(f"DROP ROLE {user}")
