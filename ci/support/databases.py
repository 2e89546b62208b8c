"""Make sure that `conformance.servers` has a way to the servers that a command needs."""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from ci.support.programs import add_to_path, fetch
from conformance.servers import LocalMongoDB
from conformance.servers.containers import require_engine
from conformance.servers.errors import MissingServerError
from conformance.servers.kinds import MONGODB, POSTGRES, Kind

_PACKAGES = {POSTGRES: "postgresql", MONGODB: "mongodb"}


def add_version_options(parser: argparse.ArgumentParser) -> None:
    for kind, example in ((POSTGRES, "15"), (MONGODB, "5.0")):
        parser.add_argument(
            f"--{kind.name}-version",
            type=_version,
            metavar="VERSION",
            help=f"use this {kind.local.title} from conda-forge, such as {example}",
        )


def chosen_versions(options: argparse.Namespace) -> dict[Kind, str]:
    versions = {POSTGRES: options.postgres_version, MONGODB: options.mongodb_version}
    return {kind: version for kind, version in versions.items() if version}


def require_server(kind: Kind) -> None:
    """Fetch binaries unless there is a URL, a Docker engine or an installed server."""
    if kind.given_url():
        return
    try:
        require_engine()
    except MissingServerError:
        require_binaries(kind)


def require_binaries(kind: Kind) -> None:
    try:
        kind.local.find_binaries()
    except MissingServerError:
        add_to_path(fetch(_PACKAGES[kind]))


@contextmanager
def serving(kind: Kind, url: str) -> Iterator[None]:
    """Give the commands run inside the block this server."""
    with patch.dict(os.environ, {kind.variable: url}):
        yield


@contextmanager
def serving_local(kind: Kind, version: str | None = None) -> Iterator[None]:
    """Serve from binaries. A version holds for the servers that tests start themselves too."""
    if version:
        add_to_path(fetch(_PACKAGES[kind], version), first=True)
    require_binaries(kind)
    with kind.local() as server, serving(kind, server.url):
        yield


@contextmanager
def serving_replica_set() -> Iterator[None]:
    require_binaries(MONGODB)
    with LocalMongoDB(replica_set=True) as server, serving(MONGODB, server.url):
        yield


def _version(text: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 15 or 5.0")
    return text
