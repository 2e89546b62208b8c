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
