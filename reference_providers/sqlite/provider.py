"""`SQLiteProvider`: its options, and which job runs on which connection."""

import os
import sqlite3
from collections.abc import Awaitable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec import Struct

from conformance.interface import (
    Capabilities,
    FileRecord,
    Lease,
    LeaseAttempt,
    Message,
    NewEvent,
    UnsetType,
)
from reference_providers.base import Rows
from reference_providers.base.configuration import (
    DEFAULT_PREFIX,
    ConfigurationError,
    plain_name,
    switch,
)
from reference_providers.sql.mapping import Mapping
from reference_providers.sql.provider import SqlProvider, full_capabilities
from reference_providers.sql.reading import Row
from reference_providers.sql.statements import Listing
from reference_providers.sqlite import dialect, jobs, pages, schema
from reference_providers.sqlite.database import Database
from reference_providers.sqlite.file import IN_MEMORY

# A row holds 10**9 bytes. The rest of a conversation's row is at most 4.3 KB beside its metadata.
MAX_FILE_BYTES = 10**9 - 1024
MAX_STATE_BYTES = 10**9 - 8192

_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.


class SQLiteProvider(SqlProvider):
    """Storage in one SQLite file, which several objects and processes on one host may share.

    `filename` is a path, or `":memory:"` for data that lasts until the disconnect.
    """

    _mappings = dialect.MAPPINGS
    _DELETE_MESSAGE = jobs.DELETE_MESSAGE
    _PUT_RESULT = jobs.PUT_RESULT
    _database: Database
    _filename = _prefix = ""  # For the repr in a traceback from `__init__`.

    def __init__(
        self,
        filename: str | os.PathLike[str],
        *,
        table_prefix: str = DEFAULT_PREFIX,
        auto_migrate: bool = True,
        wal_mode: bool = True,
    ) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ConfigurationError(
                f"this Python has SQLite {sqlite3.sqlite_version}; 3.35 or newer is needed"
            )
        self._filename = _checked_filename(filename)
        self._prefix = plain_name(
            "table_prefix", table_prefix, max_length=schema.MAX_PREFIX_LENGTH, allow_empty=True
        )
        if self._prefix.lower().startswith("sqlite_"):
            raise ConfigurationError("table_prefix must not start with sqlite_, which is reserved")
        self._auto_migrate = switch("auto_migrate", auto_migrate)
        self._wal_mode = switch("wal_mode", wal_mode)

    def __repr__(self) -> str:
        return f"SQLiteProvider({self._filename!r}, table_prefix={self._prefix!r})"

    def capabilities(self) -> Capabilities:
        return full_capabilities(
            max_file_bytes=MAX_FILE_BYTES,
            max_state_bytes=MAX_STATE_BYTES,
            shared=self._filename != IN_MEMORY,
        )

    async def _open(self) -> None:
        self._database = await Database(self._filename).open(
            self._prefix, auto_migrate=self._auto_migrate, wal_mode=self._wal_mode
        )
        self._sql = dialect.render(self._prefix, is_utf8=self._database.is_utf8)

    async def _close(self) -> None:
        await self._database.close()

    def _read(self, template: str, *arguments: object) -> Awaitable[Sequence[Row]]:
        return self._database.reader.run(partial(jobs.fetch, self._sql[template], arguments))

    def _write(self, template: str, *arguments: object) -> Awaitable[Sequence[Row]]:
        return self._database.writer.write(partial(jobs.fetch, self._sql[template], arguments))

    def _read_records[Record: Struct](
        self, mapping: Mapping[Record], rows: str, arguments: Sequence[object]
    ) -> Awaitable[list[Record]]:
        job = partial(pages.read_records, self._sql, mapping, rows, arguments)
        return self._database.reader.run(job)

    def _read_page[Record: Struct](
        self,
        mapping: Mapping[Record],
        listing: Listing,
        arguments: Sequence[object],
        limit: int,
        offset: int,
    ) -> Awaitable[Rows[Record]]:
        job = partial(pages.read_page, self._sql, mapping, listing, arguments, limit, offset)
        return self._database.reader.run(job)

    async def _delete_conversation(self, id: str) -> None:
        await self._database.writer.write(partial(jobs.delete_conversation, self._sql, id))

    async def _insert_message(self, message: Message) -> bool:
        row = self._mappings.messages.dump(message)
        return await self._database.writer.write(partial(jobs.insert_message, self._sql, row))

    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        row = self._mappings.files.dump(file)
        job = partial(jobs.insert_file, self._sql, row, file.storage_key, content)
        return await self._database.writer.write(job)

    async def _get_file_content(self, id: str) -> bytes | None:
        return await self._database.reader.run(partial(jobs.read_content, self._sql, id))

    async def _delete_file(self, id: str) -> None:
        job = partial(jobs.delete_files, self._sql, jobs.DELETE_FILE, (id,))
        await self._database.writer.write(job)

    async def _purge_files(self, before: datetime, limit: int) -> int:
        job = partial(jobs.delete_files, self._sql, jobs.PURGE_FILES, (self._time(before), limit))
        return await self._database.writer.write(job)

    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        dump_json = self._mappings.codec.dump_json
        rows = [(event.type, dump_json(event.data), event.run_id) for event in events]
        now = self._time(created_at)
        job = partial(jobs.append_events, self._sql, conversation_id, rows, now, stop_reason)
        return await self._database.writer.write(job)

    async def _prune_some_events(self, before: object, limit: int) -> int:
        job = partial(jobs.prune_events, self._sql, before, limit)
        return await self._database.writer.write(job)

    async def _acquire_lease(self, wanted: Lease, now: datetime) -> LeaseAttempt:
        job = partial(jobs.acquire_lease, self._sql, wanted, now)
        return await self._database.writer.write(job)


def _checked_filename(filename: object) -> str:
    """An absolute path, so that a later change of directory cannot open another file."""
    name = os.fspath(filename) if isinstance(filename, str | os.PathLike) else None
    # SQLite takes an empty name for a temporary file, which it would delete.
    if not isinstance(name, str) or not name.strip() or "\x00" in name:
        raise ConfigurationError(f'filename must be a path or "{IN_MEMORY}"')
    if name.startswith("file:") or "://" in name:
        raise ConfigurationError("filename must be a path, not a URL; from_url takes sqlite: URLs")
    return name if name == IN_MEMORY else str(Path(name).expanduser().absolute())
