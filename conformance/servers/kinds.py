"""The two kinds of server, and the order in which the ways to get one are tried."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from conformance.servers.containers import mongodb_container, postgres_container
from conformance.servers.errors import MissingServerError, ServerError
from conformance.servers.mongodb import LocalMongoDB
from conformance.servers.postgres import LocalPostgres


@dataclass(frozen=True)
class Kind:
    name: str
    variable: str
    container: Callable[[], AbstractContextManager[str]]
    local: type[LocalPostgres] | type[LocalMongoDB]

    def given_url(self) -> str:
        """The URL that the user set, or an empty string."""
        return os.environ.get(self.variable, "").strip()

    def start(self, cleanup: ExitStack) -> str:
        """Start a server that lasts as long as `cleanup`, and return its URL."""
        try:
            return cleanup.enter_context(self.container())
        except MissingServerError as no_container:
            try:
                return cleanup.enter_context(self.local()).url
            except MissingServerError as no_binaries:
                raise self.three_ways(str(no_container), str(no_binaries)) from None

    def three_ways(self, no_container: str, no_binaries: str) -> ServerError:
        return ServerError(
            f"No {self.local.title} server is available. There are three ways to give one:\n"
            f"  1. Set {self.variable} to the URL of a running server.\n"
            f"  2. Run a Docker engine and install the `containers` extra ({no_container}).\n"
            f"  3. Install the server's binaries ({no_binaries})."
        )


POSTGRES = Kind("postgres", "CONFORMANCE_POSTGRES_URL", postgres_container, LocalPostgres)
MONGODB = Kind("mongodb", "CONFORMANCE_MONGODB_URL", mongodb_container, LocalMongoDB)
KINDS = {kind.name: kind for kind in (POSTGRES, MONGODB)}
