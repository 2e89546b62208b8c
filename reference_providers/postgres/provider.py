"""`PostgresProvider`: its options, and which statement serves which call."""

from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from conformance.interface import (
    UNSET,
    Capabilities,
    FileRecord,
    Lease,
    LeaseAttempt,
    Message,
    NewEvent,
    StorageLimitError,
    UnsetType,
)
from reference_providers.base import Rows, decide_lease
from reference_providers.base.configuration import (
    DEFAULT_PREFIX,
    ConfigurationError,
    plain_name,
    switch,
    whole_number,
)
from reference_providers.postgres import contents, dialect, pages, statements
from reference_providers.postgres.endpoint import Endpoint
from reference_providers.postgres.lanes import Lanes
from reference_providers.postgres.link import Link
from reference_providers.postgres.pool import Pool
from reference_providers.postgres.schema import MAX_PREFIX_LENGTH, prepare
from reference_providers.sql.mapping import Mapping
from reference_providers.sql.provider import SqlProvider, full_capabilities
from reference_providers.sql.reading import Row
from reference_providers.sql.statements import Listing

MAX_FILE_BYTES = 10**9 - 1024
MAX_STATE_BYTES = 250 * 2**20

# The server answers a message past 1 GiB by closing the connection.
_MAX_STATEMENT_BYTES = 10**9
_MAX_NAME_LENGTH = 63


class PostgresProvider(SqlProvider):
    """Storage in PostgreSQL, which any number of objects, processes and hosts may share.

    `host`, `port`, `database`, `user` and `password` win over the same parts of `dsn`. What
    neither gives comes from the `PG*` environment variables.
    """

    _mappings = dialect.MAPPINGS
    _DELETE_MESSAGE = statements.DELETE_MESSAGE
    _PUT_RESULT = statements.PUT_RESULT
    _pool: Pool
    _schema = _prefix = ""  # For the repr in a traceback from `__init__`.

    def __init__(
        self,
        dsn: str | None = None,
        *,
        host: str | None = None,
        port: int | None = None,
        database: str | None = None,
        user: str | None = None,
        password: str | None = None,
        schema: str = "public",
        table_prefix: str = DEFAULT_PREFIX,
        auto_migrate: bool = True,
        pool_min: int = 2,
        pool_max: int = 10,
    ) -> None:
        self._endpoint = Endpoint(
            dsn, host=host, port=port, database=database, user=user, password=password
        )
        del dsn, password  # Some tracebacks show a function's arguments.
        self._endpoint.check()
        self._schema = plain_name("schema", schema, max_length=_MAX_NAME_LENGTH)
        if self._schema.startswith("pg_"):
            raise ConfigurationError("schema must not start with pg_, which is reserved")
        self._prefix = plain_name(
            "table_prefix", table_prefix, max_length=MAX_PREFIX_LENGTH, allow_empty=True
        )
        self._auto_migrate = switch("auto_migrate", auto_migrate)
        self._pool_max = whole_number("pool_max", pool_max, minimum=1)
        self._pool_min = min(whole_number("pool_min", pool_min), pool_max)
        if pool_min > max(pool_max, 2):  # The default yields to pool_max=1.
            raise ConfigurationError(f"pool_min ({pool_min}) is above pool_max ({pool_max})")
        self._sql = dialect.render(self._schema, self._prefix)

    def __repr__(self) -> str:
        return f"PostgresProvider(schema={self._schema!r}, table_prefix={self._prefix!r})"

    def capabilities(self) -> Capabilities:
        return full_capabilities(
            max_file_bytes=MAX_FILE_BYTES, max_state_bytes=MAX_STATE_BYTES, shared=True
        )

    async def _open(self) -> None:
        self._pool = self._new_pool()
        self._messages = Lanes(self._pool, self._sql[statements.INSERT_MESSAGE])
        self._event_batches = Lanes(self._pool, self._sql[statements.APPEND_EVENTS])
        try:
            await self._pool.run(self._prepare_schema)
            await self._pool.fill()
        except BaseException:
            await self._pool.close()
            raise

    def _new_pool(self) -> Pool:
        return Pool(self._endpoint, self._pool_min, self._pool_max)

    async def _prepare_schema(self, link: Link) -> None:
        await prepare(link.connection, self._schema, self._prefix, auto_migrate=self._auto_migrate)

    async def _close(self) -> None:
        try:
            await self._messages.finish()
            await self._event_batches.finish()
        finally:
            await self._pool.close()

    def _read(self, template: str, *arguments: object) -> Awaitable[Sequence[Any]]:
        return self._pool.fetch(self._sql[template], arguments)

    def _write(self, template: str, *arguments: object) -> Awaitable[Sequence[Any]]:
        _sendable_size(arguments)
        return self._read(template, *arguments)

    async def _read_records[Record: Struct](
        self, mapping: Mapping[Record], rows: str, arguments: Sequence[object]
    ) -> list[Record]:
        found = await self._read(f"SELECT {pages.columns(mapping)}, NULL {rows}", *arguments)
        return pages.records(mapping, found, arguments)

    async def _read_page[Record: Struct](
        self,
        mapping: Mapping[Record],
        listing: Listing,
        arguments: Sequence[object],
        limit: int,
        offset: int,
    ) -> Rows[Record]:
        if limit:
            template = f"SELECT {pages.columns(mapping)}, ({listing.total}) {listing.rows}"
            found = await self._read(template, *arguments, limit, offset)
            if found or not offset:
                return pages.records(mapping, found, arguments), found[0][-1] if found else 0
        # No row carried the total. More may have come since, but the page ended before them.
        total = (await self._read(listing.total, *arguments))[0][0]
        return [], min(total, offset) if limit else total

    async def _delete_conversation(self, id: str) -> None:
        sql = self._sql[statements.DELETE_CONVERSATION]
        await self._pool.run(Link.fetch_each, sql, [(id, False), (id, True)])

    async def _insert_message(self, message: Message) -> bool:
        row = self._mappings.messages.dump(message)
        return (
            await self._messages.write(message.conversation_id, row, _sendable_size(row))
            is not None
        )

    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        row = self._mappings.files.dump(file)
        if len(content) <= contents.LARGEST_BOUND_CONTENT:
            return bool(await self._write(statements.INSERT_FILE, *row, content))
        _sendable_size(row)
        table = self._schema, f"{self._prefix}file_contents"
        insert_record = self._sql[statements.INSERT_FILE_RECORD]
        return await self._pool.run(
            contents.insert_large_file, table, file.storage_key, content, insert_record, row
        )

    async def _get_file_content(self, id: str) -> bytes | None:
        rows = await self._read(statements.READ_CONTENT, id)
        return b"".join([row[0] for row in rows]) if rows else None

    async def _delete_file(self, id: str) -> None:
        await self._write(statements.DELETE_FILE, id)

    async def _purge_files(self, before: datetime, limit: int) -> int:
        return int((await self._write(statements.PURGE_FILES, before, limit))[0][0])

    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        data = dialect.dump_objects([event.data for event in events])
        batch = [event.type for event in events], data, [event.run_id for event in events]
        change = created_at, stop_reason or None, stop_reason is not UNSET
        first: int | None = await self._event_batches.write(
            conversation_id, (conversation_id, *change, *batch), _sendable_size(data)
        )
        return first

    async def _prune_some_events(self, before: object, limit: int) -> int:
        return int((await self._write(statements.PRUNE_EVENTS, before, limit))[0][0])

    async def _acquire_lease(self, wanted: Lease, now: datetime) -> LeaseAttempt:
        leases = self._mappings.leases
        claim = leases.dump(wanted)[:4]
        rows: Sequence[Row] = ()
        while not rows:
            rows = await self._write(statements.ACQUIRE_LEASE, *claim, now)
        held = None if rows[0][0] is None else leases.load(rows[0])
        return decide_lease(held, wanted, now)


def _sendable_size(arguments: Sequence[object]) -> int:
    """About the bytes in a write's texts. Raises `StorageLimitError` if they cannot be sent."""
    texts = [each for each in arguments if type(each) is str or type(each) is bytes]
    length = sum(map(len, texts))
    if length * 4 > _MAX_STATEMENT_BYTES:  # A character is at most 4 bytes.
        size = sum(len(t.encode() if type(t) is str and not t.isascii() else t) for t in texts)
        if size > _MAX_STATEMENT_BYTES:
            raise StorageLimitError(
                f"the write is {size} bytes as stored; the limit is {_MAX_STATEMENT_BYTES}"
            )
    return length
