"""Ending the backends whose connections we cut.

If the network was at fault the server never heard of it, and a backend would keep its locks.
"""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import asyncpg

_END = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (pid, backend_start) IN (SELECT * FROM unnest($1::int[], $2::timestamptz[]))"""


class Backend(NamedTuple):
    pid: int
    started_at: datetime
    """Process ids are reused."""


async def end_orphans(orphans: set[Backend], connection: asyncpg.Connection) -> None:
    if known := list(orphans):
        with suppress(asyncpg.InsufficientPrivilegeError):
            await connection.execute(_END, *zip(*known, strict=True))
        orphans.difference_update(known)
