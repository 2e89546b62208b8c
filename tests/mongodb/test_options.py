"""Bad configuration is named at once, and never with the password."""

import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import pytest
from pymongo import AsyncMongoClient, MongoClient

from conformance import UnavailableError
from conformance.servers.local import free_port
from reference_providers import MongoDBProvider
from reference_providers.base.configuration import ConfigurationError
from reference_providers.mongodb.options import write_concern_on
from tests.mongodb.support import MIB

SECRET = "hunter" + "2"
URL = f"mongodb://me:{SECRET}@127.0.0.1:1/app"


def assert_hides_the_password(error):
    assert SECRET not in "".join(traceback.format_exception(error))
    while error:
        assert SECRET not in repr(error)
        error = error.__cause__ or error.__context__


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"url": None}, "either a url or a client"),
        ({"client": AsyncMongoClient(URL)}, "not both"),
        ({"url": None, "client": MongoClient(URL, connect=False)}, "not MongoClient"),
        ({"url": None, "client": URL}, "not str"),
        ({"url": URL.encode()}, "not a valid"),
        ({"url": URL.replace("mongodb", "postgresql")}, "not a valid"),
        ({"url": URL.replace(SECRET, f"a@{SECRET}")}, "percent-encode"),
        ({"url": URL.replace(SECRET, f"12/{SECRET}")}, "percent-encode"),
        ({"url": URL.replace(SECRET, f"12?a={SECRET}")}, "percent-encode"),
        ({"url": f"mongodb://me:{SECRET}"}, "not a valid"),
        ({"url": URL + "?w=0"}, "w=0"),
        ({"url": URL.removesuffix("app")}, "no database"),
        ({"database": ""}, "database must be"),
        ({"database": "a.b"}, "database must be"),
        ({"database": "é" * 32}, "database must be"),
        ({"database": URL}, "database must be"),
        ({"collection_prefix": "system."}, "collection_prefix"),
        ({"collection_prefix": "p" * 129}, "collection_prefix"),
        ({"auto_index": "false"}, "auto_index"),
        ({"max_state_bytes": 15 * MIB + 1}, "15 MiB"),
        ({"max_state_bytes": 0}, "max_state_bytes"),
    ],
)
def test_a_bad_option_is_named(options, named, recwarn):
    with pytest.raises(ConfigurationError, match=named) as raised:
        MongoDBProvider(**{"url": URL} | options)
    assert_hides_the_password(raised.value)
    assert not any(SECRET in str(warning.message) for warning in recwarn)


@pytest.mark.parametrize(
    ("options", "database"),
    [
        ({"url": f" {URL}\r\n"}, "app"),
        ({"url": URL, "database": "given"}, "given"),
        ({"url": "mongodb+srv://cluster.example.invalid/app"}, "app"),
        ({"client": AsyncMongoClient(URL)}, "app"),
    ],
)
def test_the_database_comes_from_the_option_or_the_url(options, database):
    provider = MongoDBProvider(**options, max_state_bytes=15 * MIB)
    assert provider._database_name == database
    assert provider.capabilities().max_state_bytes == 15 * MIB


@pytest.mark.parametrize(
    ("query", "concern"),
    [
        ("", {"w": "majority", "j": True}),
        ("?w=1", {"w": 1, "j": True}),
        ("?w=2&journal=false", {"w": 2, "j": False}),
    ],
)
def test_a_url_changes_only_the_parts_of_the_write_concern_that_it_names(query, concern):
    assert MongoDBProvider(URL + query)._address.write_concern == concern


@pytest.mark.parametrize(
    ("server", "w"), [({}, 1), ({"setName": "s"}, "majority"), ({"msg": "isdbgrid"}, "majority")]
)
def test_majority_is_not_asked_of_a_standalone_server_which_would_skip_the_journal(server, w):
    assert write_concern_on(server, {"w": "majority", "j": True}) == {"w": w, "j": True}


async def test_an_unreachable_server_is_named(monkeypatch):
    monkeypatch.setattr("reference_providers.mongodb.connection._GRACE", 20)  # For a slow machine.
    port = free_port()
    url = f"mongodb://me:{SECRET}@127.0.0.1:{port}/app?timeoutMS=100"
    provider = MongoDBProvider(url)
    # If its time is up before the first refusal, the driver writes the address as a tuple.
    with pytest.raises(UnavailableError, match=rf"127\.0\.0\.1(:|', ){port}") as raised:
        await provider.connect()
    assert not provider.is_connected()
    assert_hides_the_password(raised.value)


async def test_a_wrong_login_is_named(mongodb_url):
    parts = urlsplit(mongodb_url)
    url = parts._replace(netloc=f"nobody:{SECRET}@{parts.netloc.rpartition('@')[2]}").geturl()
    with pytest.raises(UnavailableError, match="Authentication failed") as raised:
        await MongoDBProvider(url, database="app").connect()
    assert_hides_the_password(raised.value)


def test_a_missing_driver_names_its_extra():
    script = "import sys; sys.modules['pymongo'] = None; import reference_providers.mongodb"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'mongodb' extra" in run.stderr
