"""The provider's options, checked at once. No message here repeats any part of a URL."""

import re
import warnings
from contextlib import suppress
from typing import Any

from pymongo import AsyncMongoClient, MongoClient
from pymongo.errors import PyMongoError

from reference_providers.base.configuration import ConfigurationError, whole_number
from reference_providers.mongodb.values import MIB, Document

DEFAULT_STATE_BYTES = 12 * MIB
MAX_STATE_BYTES = 15 * MIB
MAX_PREFIX_LENGTH = 128
DURABLE: Document = {"w": "majority", "j": True}

# With these the driver drops all connections to a silent server as the first call gives up.
_TIMEOUTS = {"connectTimeoutMS": 4000, "heartbeatFrequencyMS": 3000}
# An `@` past the hosts is the end of a password, whose start the driver would take for a host.
_URL = re.compile(r"mongodb(\+srv)?://[^/?]+([/?][^@]*)?")
_DATABASE_NAME = re.compile(r'[^/\\. "$\x00\ud800-\udfff]+')
_MAX_DATABASE_NAME_BYTES = 63


class Address:
    """A checked URL. It is kept in here so that no repr or traceback shows its password."""

    def __init__(self, url: object) -> None:
        __tracebackhide__ = True
        self._url = url.strip() if isinstance(url, str) else ""
        client = self._parsed()
        if client is None:
            raise ConfigurationError(
                "url is not a valid mongodb:// or mongodb+srv:// URL; check its hosts and "
                "options, and percent-encode any of @ : / ? % in the user name and password"
            )
        if not client.write_concern.acknowledged:
            raise ConfigurationError("url asks for w=0, but the provider needs each write's answer")
        self.database = default_database(client)
        self.write_concern = DURABLE | client.write_concern.document

    def new_client(self, client_class: Any) -> Any:
        given = self._url.partition("?")[2].lower()
        timeouts = {name: ms for name, ms in _TIMEOUTS.items() if f"{name.lower()}=" not in given}
        return client_class(self._url, connect=False, **timeouts)

    def _parsed(self) -> Any:
        # The driver's errors and warnings may quote the URL, so none of them is passed on.
        with suppress(PyMongoError, ValueError, TypeError, OSError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if _URL.fullmatch(self._url):
                return self.new_client(AsyncMongoClient)
        return None


def write_concern_on(server: Document, wanted: Document) -> Document:
    """A standalone MongoDB 8 answers a `majority` write before it is journalled, despite `j`."""
    is_standalone = "setName" not in server and server.get("msg") != "isdbgrid"
    return wanted | {"w": 1} if is_standalone and wanted["w"] == "majority" else wanted


def check_client(client: object) -> None:
    is_motor = isinstance(getattr(client, "delegate", None), MongoClient)
    if not (is_motor or isinstance(client, AsyncMongoClient)):
        raise ConfigurationError(
            "client must be PyMongo's AsyncMongoClient or motor's AsyncIOMotorClient, "
            f"not {type(client).__name__}"
        )


def default_database(client: Any) -> str | None:
    try:
        return str(client.get_default_database().name)
    except PyMongoError:
        return None


def database_name(name: object) -> str:
    if name is None:
        raise ConfigurationError("no database is named; pass database=, or end the URL in /name")
    if not (
        isinstance(name, str)
        and _DATABASE_NAME.fullmatch(name)
        and len(name.encode()) <= _MAX_DATABASE_NAME_BYTES
    ):
        raise ConfigurationError(
            f'database must be 1 to {_MAX_DATABASE_NAME_BYTES} bytes, with no space or / \\ . " $'
        )
    return name


def state_limit(value: object) -> int:
    limit = whole_number("max_state_bytes", value, minimum=1)
    if limit > MAX_STATE_BYTES:
        raise ConfigurationError(
            f"max_state_bytes is {limit}; the limit is 15 MiB ({MAX_STATE_BYTES}), "
            "because a conversation and its state share one 16 MiB document"
        )
    return limit
