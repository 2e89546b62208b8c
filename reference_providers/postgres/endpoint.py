"""Where the server is and how to log in. No password leaves this module."""

import asyncio
import re
from typing import Any
from urllib.parse import unquote

import asyncpg

from conformance.interface import UnavailableError
from reference_providers.base.configuration import ConfigurationError
from reference_providers.postgres import errors
from reference_providers.postgres.orphans import Backend

type Connection = asyncpg.Connection[asyncpg.Record]

CONNECT_TIMEOUT = 4.5

_URL = re.compile(r"postgres(?:ql)?://(?:[^@/?#]*@)?[^@?#]*(?:\?[^#@=]*(?:=[^#]*)?)?")
_HOSTS_IN_URL = re.compile(r"(\w+://(?:[^@/?#]*@)?)([^/?#]*)(.*)", re.DOTALL)
_PASSWORD_IN_URL = re.compile(r"://[^:@/]*:([^@]+)@|[?&](?:ssl)?password=([^&]+)")


class NoAnswerError(UnavailableError):
    """The server could not be reached, as opposed to refusing a login."""


class ServerFullError(UnavailableError):
    """The server takes no more connections."""


class Endpoint:
    def __init__(self, dsn: object, **parts: object) -> None:
        """`parts` are host, port, database, user and password; they win over the URL's."""
        self._options: dict[str, Any] = {
            name: value for name, value in parts.items() if value is not None
        }
        if dsn is not None:
            self._options["dsn"] = dsn.strip() if isinstance(dsn, str) else dsn
        self.orphans: set[Backend] = set()

    def check(self) -> None:
        if fault := self._fault():  # Found in a frame of its own, which no traceback shows.
            raise ConfigurationError(fault)

    def _fault(self) -> str | None:
        for name, value in self._options.items():
            if name == "port":
                if type(value) is not int or not 0 < value < 65536:
                    return "port must be an int from 1 to 65535"
            elif not isinstance(value, str) or "\x00" in value:
                return f"{name} must be a str, with no U+0000"
        # The driver would take part of an unescaped password for the host, and name it.
        if not _URL.fullmatch(self._options.get("dsn", "postgresql://")):
            return (
                "dsn must look like postgresql://user:password@host:5432/database, "
                "with any @ / ? or # in the password percent-encoded"
            )
        return None

    async def connect(self) -> Connection:
        failure: Exception
        try:
            return await self._connect_to_any_host()
        except asyncpg.ClientConfigurationError as error:
            failure = ConfigurationError(f"PostgreSQL: {self._redacted(error)}")
        except TimeoutError:
            failure = NoAnswerError(f"PostgreSQL did not answer within {CONNECT_TIMEOUT} seconds")
        except errors.DRIVER_ERRORS as error:
            failure = _kind_of(error)(f"cannot connect to PostgreSQL: {self._redacted(error)}")
        except ValueError, OverflowError, IndexError:
            failure = ConfigurationError("the dsn's host, port or query is not valid")
        # Raised out here, it has no chain to the driver's frames, which hold the password.
        raise failure

    async def _connect_to_any_host(self) -> Connection:
        """The driver has one timeout for all hosts, so a silent one would hide those after it."""
        choices = _with_each_host_first(self._options)
        head_start = CONNECT_TIMEOUT / len(choices)
        attempts: dict[asyncio.Task[Connection], dict[str, Any]] = {}
        try:
            for options in choices:
                # `Link` prepares statements itself, once it knows that no pooler is in between.
                connecting = asyncpg.connect(**options, statement_cache_size=0)
                attempts[asyncio.create_task(connecting)] = options
                ended, _ = await asyncio.wait(
                    attempts, timeout=head_start, return_when=asyncio.FIRST_COMPLETED
                )
                if ended:
                    first = ended.pop()
                    self._options = attempts.pop(first)
                    return first.result()
            raise TimeoutError
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(_close_if_open)

    def _redacted(self, error: Exception) -> str:
        message = errors.summary(error)
        found = _PASSWORD_IN_URL.findall(self._options.get("dsn", ""))
        written = [part for parts in found for part in parts]
        secrets = [self._options.get("password"), *written, *map(unquote, written)]
        for secret in filter(None, secrets):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        return message


def _close_if_open(attempt: asyncio.Task[Connection]) -> None:
    if not attempt.cancelled() and attempt.exception() is None:
        attempt.result().terminate()


def _with_each_host_first(options: dict[str, Any]) -> list[dict[str, Any]]:
    url = _HOSTS_IN_URL.fullmatch(options.get("dsn", ""))
    if url is None or "host" in options:
        return [options]
    start, hosts, end = url[1], url[2].split(","), url[3]
    return [
        options | {"dsn": start + ",".join(hosts[first:] + hosts[:first]) + end}
        for first in range(len(hosts))
    ]


def _kind_of(error: Exception) -> type[UnavailableError]:
    if isinstance(error, asyncpg.TooManyConnectionsError):
        return ServerFullError
    lost = isinstance(error, OSError | asyncpg.PostgresConnectionError)
    return NoAnswerError if lost else UnavailableError
