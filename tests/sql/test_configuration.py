"""Bad options, logins and URLs get a clear error that holds no password."""

import socket
import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import pytest

from conformance import UnavailableError
from reference_providers import (
    MemoryProvider,
    MongoDBProvider,
    PostgresProvider,
    SQLiteProvider,
    from_url,
)
from reference_providers.base.configuration import ConfigurationError
from reference_providers.postgres import endpoint

SECRET = "s3cr3t" + "word"  # In two parts, as a traceback quotes this file.


def check_no_password(error):
    """Nor in the variables of any frame of ours, or of the driver's."""
    error.__traceback__ = error.__traceback__.tb_next
    shown = traceback.TracebackException.from_exception(error, capture_locals=True)
    assert SECRET not in "".join(shown.format())
    assert error.__context__ is None or SECRET not in repr(error.__context__)


@pytest.mark.parametrize(
    "options",
    [
        {"filename": ""},
        {"filename": None},
        {"filename": "file:data.db?mode=ro"},
        {"table_prefix": 'x"; DROP TABLE y; --'},
        {"table_prefix": "x" * 45},
        {"table_prefix": "sqlite_"},
        {"auto_migrate": "false"},
        {"wal_mode": 0},
    ],
)
def test_a_bad_sqlite_option_is_named(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        SQLiteProvider(**{"filename": ":memory:"} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"dsn": f"host=127.0.0.1 password={SECRET}"},
        {"dsn": f"postgresql://user:a@{SECRET}@127.0.0.1/db"},
        {"dsn": f"postgresql://user:1/{SECRET}@127.0.0.1/db"},
        {"dsn": f"postgresql://user:a#{SECRET}@127.0.0.1/db"},
        {"dsn": f"postgresql://user:1?{SECRET}@127.0.0.1/db"},
        {"port": "5432"},
        {"password": SECRET.encode()},
        {"schema": "a.b"},
        {"schema": ""},
        {"schema": "pg_x"},
        {"schema": "s" * 64},
        {"table_prefix": "x" * 45},
        {"pool_max": 0},
        {"pool_min": 11},
        {"auto_migrate": None},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_postgres_option_is_named(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))) as caught:
        PostgresProvider(**{"password": SECRET} | options)
    check_no_password(caught.value)


@pytest.fixture
def own_port():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        yield server


@pytest.mark.parametrize("listens", [False, True])
async def test_a_server_that_is_absent_or_silent_is_unavailable(own_port, listens, monkeypatch):
    monkeypatch.setattr(endpoint, "CONNECT_TIMEOUT", 0.1)
    if listens:
        own_port.listen()
    provider = from_url(f"postgres://user:{SECRET}@127.0.0.1:{own_port.getsockname()[1]}/db")
    with pytest.raises(UnavailableError, match="PostgreSQL") as caught:
        await provider.connect()
    check_no_password(caught.value)
    assert not provider.is_connected()
    assert SECRET not in repr(provider)


@pytest.mark.parametrize("rest", ["x/db", "/db?sslmode=wrong", "/db?nonsense"])
async def test_a_dsn_that_the_driver_refuses(own_port, rest):
    url = f"postgres://user:{SECRET}@127.0.0.1:{own_port.getsockname()[1]}{rest}"
    with pytest.raises(ConfigurationError) as caught:
        await PostgresProvider(url).connect()
    check_no_password(caught.value)


async def test_a_wrong_login_is_named(postgres_url):
    provider = PostgresProvider(postgres_url, user="nobody_at_all", password=SECRET)
    with pytest.raises(UnavailableError, match="nobody_at_all") as caught:
        await provider.connect()
    check_no_password(caught.value)


async def test_the_parts_of_an_address_serve_in_place_of_a_dsn(postgres):
    url = urlsplit(postgres.url)
    async with PostgresProvider(
        host=url.hostname,
        port=url.port,
        database=url.path[1:],
        user=url.username,
        password=url.password,
        schema=postgres.schema,
    ) as provider:
        await provider.create_conversation(agent_id="agent")
    assert await postgres.count("agent_server_conversations") == 1


def test_a_missing_driver_names_the_extra():
    script = "import sys; sys.modules['asyncpg'] = None; import reference_providers.postgres"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'postgres' extra" in done.stderr


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("memory:", MemoryProvider),
        ("memory://", MemoryProvider),
        ("postgres://127.0.0.1/db", PostgresProvider),
        (" PostgreSQL://127.0.0.1/db\n", PostgresProvider),
        ("mongodb://127.0.0.1/db", MongoDBProvider),
        ("mongodb+srv://db.example.invalid/db", MongoDBProvider),
    ],
)
def test_a_url_picks_its_provider(url, kind):
    assert type(from_url(url)) is kind


@pytest.mark.parametrize(
    ("url", "filename"),
    [
        ("sqlite::memory:", ":memory:"),
        ("sqlite://:memory:", ":memory:"),
        ("sqlite:///:memory:", ":memory:"),
        ("sqlite:data.db", "data.db"),
        ("sqlite:///data/a%20b.db", "data/a b.db"),
        ("sqlite:////data/a.db", "/data/a.db"),
    ],
)
def test_a_sqlite_url_names_a_file(url, filename):
    expected = SQLiteProvider(filename, table_prefix="p_")
    assert repr(from_url(url, table_prefix="p_")) == repr(expected)


@pytest.mark.parametrize(
    "url",
    [
        None,
        "memory",
        "data.db",
        "sqlite:",
        "sqlite://host/data.db",
        "sqlite:///data.db?mode=ro",
        f"mysql://user:{SECRET}@127.0.0.1/db",
        f"postgresql://user:a@{SECRET}@127.0.0.1/db",
    ],
    ids=range(8),
)
def test_a_url_that_names_no_provider_is_refused(url):
    with pytest.raises(ConfigurationError, match=r"URL|dsn") as caught:
        from_url(url)
    check_no_password(caught.value)
