"""One connection: its settings, its prepared statements, and how long it has been quiet."""

import asyncio
from collections.abc import Sequence
from itertools import count
from operator import itemgetter
from typing import Self

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from reference_providers.postgres.endpoint import (
    CONNECT_TIMEOUT,
    Connection,
    Endpoint,
    NoAnswerError,
)
from reference_providers.postgres.meter import Meter
from reference_providers.postgres.orphans import Backend, end_orphans

# Every statement of ours is written for an index. These make it plan once and use that index,
# however empty the table was when it was last analysed.
_SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
}
# A server's own choice of these stands.
_PREFERENCES = {
    "default_toast_compression": "lz4",  # Large values are quicker to write with it.
    # A client that vanishes in mid-transaction would keep its locks for two hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "2",
    "tcp_user_timeout": "20000",
}
_APPLY_PREFERENCES = f"""(
    SELECT count(set_config(name, wanted, false)) FROM pg_settings
    JOIN (VALUES {", ".join(map(repr, _PREFERENCES.items()))}) AS ours (name, wanted) USING (name)
    WHERE source = 'default' AND (enumvals IS NULL OR wanted = ANY(enumvals)))"""
APPLY_SETTINGS = "SELECT " + ", ".join(
    [
        *(f"set_config('{name}', '{value}', false)" for name, value in _SETTINGS.items()),
        _APPLY_PREFERENCES,
    ]
)
# A pooler makes up the process id that it announces.
_CLAIM_BACKEND = f"""{APPLY_SETTINGS}, backend_start
    FROM pg_stat_get_activity(pg_backend_pid()) WHERE pid = $1"""

_CANCEL_TIMEOUT = 2.0
_statement_numbers = count()


async def pass_json_as_bytes(connection: Connection) -> None:
    """The binary form of JSONB is a version number and then the text."""
    await connection.set_type_codec(
        "jsonb",
        schema="pg_catalog",
        format="binary",
        encoder=b"\x01".__add__,
        decoder=itemgetter(slice(1, None)),
    )


class Link:
    def __init__(self, connection: Connection, orphans: set[Backend]) -> None:
        self.connection = connection
        self._orphans = orphans
        self.backend: Backend | None = None
        """`None` behind a pooler, where no backend is ours to keep settings or statements on."""
        self.quiet_ticks = 0
        self.doubts = 0
        self._prepared: dict[str, PreparedStatement[asyncpg.Record]] = {}
        self._meter = Meter(connection._transport)  # type: ignore[attr-defined]

    @classmethod
    async def open(cls, endpoint: Endpoint) -> Self:
        deadline = asyncio.get_running_loop().time() + CONNECT_TIMEOUT
        link = cls(await endpoint.connect(), endpoint.orphans)
        try:
            async with asyncio.timeout_at(deadline):
                await pass_json_as_bytes(link.connection)
                await link._claim_backend()
                await end_orphans(endpoint.orphans, link.connection)
        except BaseException as error:
            link.cut()
            if isinstance(error, TimeoutError):
                raise NoAnswerError("PostgreSQL took a connection but did not answer") from None
            raise
        return link

    async def _claim_backend(self) -> None:
        pid = self.connection.get_server_pid()
        if claimed := await self.connection.fetchrow(_CLAIM_BACKEND, pid):
            self.backend = Backend(pid, claimed["backend_start"])

    async def fetch(self, sql: str, arguments: Sequence[object]) -> list[asyncpg.Record]:
        if self.backend is None:
            return await self.connection.fetch(sql, *arguments)
        statement = self._prepared.get(sql) or await self._prepare(sql)
        return await statement.fetch(*arguments)

    async def fetch_each(self, sql: str, runs: Sequence[Sequence[object]]) -> list[asyncpg.Record]:
        """Run a statement several times, in one transaction and one round trip."""
        if self.backend is None:
            return await self.connection.fetchmany(sql, runs)
        statement = self._prepared.get(sql) or await self._prepare(sql)
        return await statement.fetchmany(runs)

    async def _prepare(self, sql: str) -> PreparedStatement[asyncpg.Record]:
        name = f"storage_{next(_statement_numbers)}"
        statement = self._prepared[sql] = await self.connection.prepare(sql, name=name)
        return statement

    async def settle(self) -> None:
        """After a cancellation the driver asks the server to stop. Wait until it has."""
        async with asyncio.timeout(_CANCEL_TIMEOUT):
            await self.connection.execute("SELECT 1")

    def tick(self) -> None:
        if self._meter.has_moved():
            self.quiet_ticks = self.doubts = 0
        else:
            self.quiet_ticks += 1

    def cut(self) -> None:
        """Close at once. A call in progress fails."""
        self.connection.terminate()
        if self.backend:
            self._orphans.add(self.backend)
