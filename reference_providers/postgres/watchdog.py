"""Tells a call that is slow from one that will never end, which no timeout can.

A call is left alone while bytes move on its connection, or while the server, asked on another
connection, says that it is working on it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence

import asyncpg

from conformance.interface import UnavailableError
from reference_providers.base.configuration import ConfigurationError
from reference_providers.postgres import errors
from reference_providers.postgres.endpoint import CONNECT_TIMEOUT, Endpoint, NoAnswerError
from reference_providers.postgres.link import Link
from reference_providers.postgres.orphans import end_orphans

type Fetch = Callable[[str, Sequence[object]], Awaitable[list[asyncpg.Record]]]

TICK = 1.0
"""Seconds between rounds. Time is counted in rounds, so a blocked event loop accuses nobody."""

_QUIET_TICKS = 2
_DOUBTS = 2

# A backend that waits for its client has no work from it.
_WORKING_BACKENDS = """
    SELECT pid, coalesce(xact_start < now() - make_interval(secs => $1), TRUE) AS long_running
    FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()
        AND wait_event_type IS DISTINCT FROM 'Client'"""


async def cut_stalled_calls(
    endpoint: Endpoint, busy: Collection[Link], pooled_fetch: Fetch
) -> None:
    """One round over the links in use, a live view. Raises `NoAnswerError` if all are lost."""
    if not any(link.quiet_ticks >= _QUIET_TICKS for link in busy):
        return
    working = await _working_backends(endpoint, pooled_fetch)
    for link in [link for link in busy if link.quiet_ticks >= _QUIET_TICKS]:
        if working is None or _is_served(link, working):
            link.quiet_ticks = link.doubts = 0
        elif link.doubts < _DOUBTS:
            link.doubts += 1  # Its answer may be on the way.
        else:
            link.cut()


def _is_served(link: Link, working: dict[int, bool]) -> bool:
    # Behind a pooler, any long transaction of this user may be the link's.
    return any(working.values()) if link.backend is None else link.backend.pid in working


async def _working_backends(endpoint: Endpoint, pooled_fetch: Fetch) -> dict[int, bool] | None:
    """`None` if the server is there but will not say."""
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            return {row[0]: row[1] for row in await _ask(endpoint, pooled_fetch)}
    except TimeoutError:
        raise NoAnswerError("PostgreSQL has stopped answering") from None
    except errors.DRIVER_ERRORS:
        return None


async def _ask(endpoint: Endpoint, pooled_fetch: Fetch) -> list[asyncpg.Record]:
    try:
        connection = await endpoint.connect()
    except NoAnswerError:
        raise
    except UnavailableError, ConfigurationError:  # It is full, or no longer takes our login.
        return await pooled_fetch(_WORKING_BACKENDS, (TICK,))
    try:
        await end_orphans(endpoint.orphans, connection)
        return await connection.fetch(_WORKING_BACKENDS, TICK)
    finally:
        connection.terminate()
