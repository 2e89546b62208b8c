"""A store from the provider's own factory, seen through providers and through the bare driver."""

import secrets

import pytest
from pymongo import MongoClient

from conformance import Store
from reference_providers.mongodb import MongoDBProvider, factory, motor_factory
from tests.mongodb.support import Collections


@pytest.fixture(scope="session")
def bare_client(mongodb_url):
    with MongoClient(mongodb_url, tz_aware=True) as client:
        yield client


@pytest.fixture
async def store(tmp_path):
    store = Store(f"test_{secrets.token_hex(6)}", tmp_path)
    yield store
    await store._drop_hook()


@pytest.fixture
def place(provider):
    """The options that lead another provider to the store."""
    return {"database": provider._database_name, "collection_prefix": provider._prefix}


@pytest.fixture
def raw(bare_client, place):
    return Collections(bare_client[place["database"]], place["collection_prefix"])


@pytest.fixture
async def provider(store):
    async with factory(store) as provider:
        yield provider


@pytest.fixture(params=[factory, motor_factory], ids=["pymongo", "motor"])
async def on_each_driver(request, store):
    async with request.param(store) as provider:
        yield provider


@pytest.fixture(params=["bulkWrite", "one by one"])
async def other(request, store):
    """A second provider, which writes as on MongoDB 8 and as on older servers."""
    async with factory(store) as provider:
        provider._db._has_bulk_write = request.param == "bulkWrite"
        yield provider


@pytest.fixture
async def conversation(provider):
    return (await provider.create_conversation(agent_id="a")).id


@pytest.fixture
def blank(bare_client):
    """The collections of a database that does not exist yet."""
    database = bare_client[f"test_{secrets.token_hex(6)}"]
    yield Collections(database, "agent_server_")
    bare_client.drop_database(database)


@pytest.fixture
def on_blank(mongodb_url, blank):
    return lambda **options: MongoDBProvider(mongodb_url, database=blank.database.name, **options)
