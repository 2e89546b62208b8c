"""Servers in containers, through testcontainers."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from conformance.servers.errors import MissingServerError
from conformance.servers.local import PATIENCE_SECONDS
from conformance.servers.mongodb import EAGER_CLEANUP

POSTGRES_IMAGE = "postgres:18.6"
MONGODB_IMAGE = "mongo:8.0.23"
_ENGINE_TIMEOUT_SECONDS = 5


def require_engine() -> None:
    """Raise MissingServerError unless testcontainers is installed and a Docker engine answers."""
    if not find_spec("testcontainers"):
        raise MissingServerError("testcontainers is not installed")
    from testcontainers.core.docker_client import DockerClient

    try:
        with closing(DockerClient(timeout=_ENGINE_TIMEOUT_SECONDS).client) as engine:
            engine.ping()
    except Exception as error:  # docker, requests and ssh each raise their own
        raise MissingServerError("no Docker engine answers") from error


@contextmanager
def postgres_container() -> Iterator[str]:
    require_engine()
    from testcontainers.community.postgres import PostgresContainer

    # Docker publishes a port on every interface, so the password must not be the library's "test".
    container = PostgresContainer(POSTGRES_IMAGE, password=secrets.token_hex(16), driver=None)
    with container.with_command("postgres -c max_connections=300"):
        yield container.get_connection_url()


@contextmanager
def mongodb_container() -> Iterator[str]:
    require_engine()
    if not find_spec("pymongo"):
        raise MissingServerError("testcontainers needs the `mongodb` extra as well")
    from pymongo import MongoClient
    from testcontainers.community.mongodb import MongoDbContainer

    container = MongoDbContainer(MONGODB_IMAGE, password=secrets.token_hex(16))
    with container.with_command(["mongod", *EAGER_CLEANUP]):
        url = container.get_connection_url()
        # The library waits for a log line that the image's set-up server prints too, and that
        # server cannot be reached from outside. Only a ping shows that the real one is up.
        client: MongoClient[dict[str, Any]] = MongoClient(
            url, serverSelectionTimeoutMS=PATIENCE_SECONDS * 1000
        )
        with client:
            client.admin.command("ping")
        yield url
