"""One connection: its prepared statements, and whether any bytes are moving on it."""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Self

import asyncpg
from asyncpg.prepared_stmt import PreparedStatement

from reference_providers.postgres.endpoint import (
    CONNECT_TIMEOUT,
    Connection,
    Endpoint,
    NoAnswerError,
)

# Every statement of ours is written for an index. These make it plan once and use that index,
# however empty the table was when it was last analysed.
SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "jit": "off",
    "default_transaction_isolation": "read committed",
}
_APPLY_SETTINGS = ", ".join(
    f"set_config('{name}', '{value}', false)" for name, value in SETTINGS.items()
)

_CANCEL_TIMEOUT = 2.0
_statement_numbers = count()


class Link:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.backend_pid: int | None = None
        """`None` behind a pooler, where no backend is ours to keep settings or statements on."""
        self.quiet_ticks = 0
        self.doubts = 0
        self._prepared: dict[str, PreparedStatement[asyncpg.Record]] = {}
        self._meter = _Meter(connection._transport)  # type: ignore[attr-defined]

    @classmethod
    async def open(cls, endpoint: Endpoint) -> Self:
        deadline = asyncio.get_running_loop().time() + CONNECT_TIMEOUT
        link = cls(await endpoint.connect())
        try:
            async with asyncio.timeout_at(deadline):
                await link._claim_backend()
        except BaseException as error:
            link.cut()
            if isinstance(error, TimeoutError):
                raise NoAnswerError("PostgreSQL took a connection but did not answer") from None
            raise
        return link

    async def _claim_backend(self) -> None:
        # A pooler makes up the process id that it announces.
        pid = self.connection.get_server_pid()
        claim = f"SELECT {_APPLY_SETTINGS} WHERE pg_backend_pid() = {pid}"
        if await self.connection.execute(claim) == "SELECT 1":
            self.backend_pid = pid

    async def fetch(self, sql: str, arguments: Sequence[object]) -> list[asyncpg.Record]:
        if self.backend_pid is None:
            return await self.connection.fetch(sql, *arguments)
        statement = self._prepared.get(sql) or await self._prepare(sql)
        return await statement.fetch(*arguments)

    async def fetch_each(self, sql: str, runs: Sequence[Sequence[object]]) -> list[asyncpg.Record]:
        """Run a statement several times, in one transaction and one round trip."""
        if self.backend_pid is None:
            return await self.connection.fetchmany(sql, runs)
        statement = self._prepared.get(sql) or await self._prepare(sql)
        return await statement.fetchmany(runs)

    async def _prepare(self, sql: str) -> "PreparedStatement[asyncpg.Record]":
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


class _Meter(asyncio.Protocol):
    """Sits between the socket and the driver, to tell a slow transfer from a dead one."""

    def __init__(self, transport: asyncio.Transport) -> None:
        driver = transport.get_protocol()
        self._driver: asyncio.Protocol = driver  # type: ignore[assignment]
        self._transport = transport
        self._moved = False
        self._unsent = 0
        transport.set_protocol(self)

    def has_moved(self) -> bool:
        """Whether any bytes came or went since this was last asked."""
        unsent = 0 if self._transport.is_closing() else self._transport.get_write_buffer_size()
        moved = self._moved or unsent != self._unsent
        self._moved, self._unsent = False, unsent
        return moved

    def data_received(self, data: bytes) -> None:
        self._moved = True
        self._driver.data_received(data)

    def pause_writing(self) -> None:
        self._driver.pause_writing()

    def resume_writing(self) -> None:
        self._moved = True
        self._driver.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._driver.connection_lost(exc)
        self._driver.resume_writing()  # A COPY that waits to write would wait for ever.
