"""The hooks that are the same statement on both databases."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from conformance.interface import (
    Capabilities,
    Conversation,
    Event,
    EventSummary,
    FileRecord,
    Lease,
    Message,
    Task,
    TaskResult,
)
from reference_providers.base import (
    BaseStorageProvider,
    Changes,
    ConversationQuery,
    EventQuery,
    ListQuery,
    MessageQuery,
    Rows,
)
from reference_providers.sql import statements
from reference_providers.sql.mapping import Mapping, Mappings
from reference_providers.sql.reading import Row
from reference_providers.sql.statements import Listing

PRUNE_STEP = 20_000
"""Events removed per transaction, so that a large prune never shuts other writers out."""


class SqlProvider(BaseStorageProvider, ABC):
    """A subclass runs statements, and writes the hooks that touch more than one table."""

    _mappings: ClassVar[Mappings]
    # One statement on both databases, but with row locks on PostgreSQL.
    _DELETE_MESSAGE: ClassVar[str]
    _PUT_RESULT: ClassVar[str]

    @abstractmethod
    def _read(self, template: str, *arguments: object) -> Awaitable[Sequence[Row]]:
        """Run a query."""

    @abstractmethod
    def _write(self, template: str, *arguments: object) -> Awaitable[Sequence[Row]]:
        """Run one statement and commit it."""

    @abstractmethod
    def _read_records[Record: Struct](
        self, mapping: Mapping[Record], rows: str, arguments: Sequence[object]
    ) -> Awaitable[list[Record]]:
        """Read many records. `rows` is what follows the columns in the query."""

    @abstractmethod
    def _read_page[Record: Struct](
        self,
        mapping: Mapping[Record],
        listing: Listing,
        arguments: Sequence[object],
        limit: int,
        offset: int,
    ) -> Awaitable[Rows[Record]]:
        """Read a page and the total, as of one moment."""

    @abstractmethod
    async def _prune_some_events(self, before: object, limit: int) -> int:
        """Delete up to `limit` of the oldest events created before `before`; return how many."""

    async def count_file_contents(self) -> int:
        """How many file contents are physically held, with or without a record."""
        self._require_connection()
        return int((await self._read(statements.COUNT_CONTENTS))[0][0])

    def _time(self, moment: datetime) -> object:
        return self._mappings.codec.dump_time(moment)

    def _list(self, texts: list[str]) -> object:
        return self._mappings.codec.dump_list(texts)

    async def _insert[Record: Struct](self, mapping: Mapping[Record], record: Record) -> None:
        await self._write(statements.insert(mapping), *mapping.dump(record))

    async def _get[Record: Struct](
        self, mapping: Mapping[Record], value: str, key: str = "id"
    ) -> Record | None:
        return mapping.load_first(await self._read(statements.select(mapping, key), value))

    async def _update[Record: Struct](
        self, mapping: Mapping[Record], id: str, changes: Changes, *version: int
    ) -> Record | None:
        template = statements.update(mapping, tuple(changes), bool(version))
        values = mapping.dump_changes(changes)
        rows = await self._write(template, id, *values, *version)
        return replace(mapping.load(rows[0]), **changes) if rows else None

    async def _list_by_time[Record: Struct](
        self, mapping: Mapping[Record], query: ListQuery
    ) -> Rows[Record]:
        filters = query.filters
        listing = statements.by_time(mapping.table, (*filters,), query.order_by, query.descending)
        return await self._read_page(
            mapping, listing, [*filters.values()], query.limit, query.offset
        )

    async def _insert_conversation(self, conversation: Conversation) -> None:
        await self._insert(self._mappings.conversations, conversation)

    async def _get_conversation(self, id: str) -> Conversation | None:
        return await self._get(self._mappings.conversations, id)

    async def _list_conversations(self, query: ConversationQuery) -> Rows[Conversation]:
        mapping, filters = self._mappings.conversations, tuple(query.filters)
        arguments: list[object] = [*query.filters.values()]
        if query.due_before is not None:
            listing = statements.due_conversations(filters)
            arguments.append(self._time(query.due_before))
        elif query.pinned_first:
            listing = statements.pinned_first(filters, query.order_by, query.descending)
        else:
            return await self._list_by_time(mapping, query)
        return await self._read_page(mapping, listing, arguments, query.limit, query.offset)

    async def _update_conversation(
        self, id: str, changes: Changes, version: int | None
    ) -> Conversation | None:
        expected = () if version is None else (version,)
        return await self._update(self._mappings.conversations, id, changes, *expected)

    async def _get_message(self, id: str) -> Message | None:
        return await self._get(self._mappings.messages, id)

    async def _list_messages(self, query: MessageQuery) -> Rows[Message] | None:
        arguments = [query.conversation_id, *filter(None, [query.cursor])]
        listing = statements.messages(query.cursor is not None, query.descending)
        messages, total = await self._read_page(
            self._mappings.messages, listing, arguments, query.limit, query.offset
        )
        # Nothing lies past a cursor that is missing, so only an empty list leaves doubt.
        if total or query.cursor is None or await self._read(statements.FIND_CURSOR, *arguments):
            return messages, total
        return None

    async def _update_message(self, id: str, changes: Changes) -> Message | None:
        return await self._update(self._mappings.messages, id, changes)

    async def _delete_message(self, id: str) -> None:
        await self._write(self._DELETE_MESSAGE, id)

    async def _get_file(self, id: str) -> FileRecord | None:
        return await self._get(self._mappings.files, id)

    async def _list_files(self, query: ListQuery) -> Rows[FileRecord]:
        return await self._list_by_time(self._mappings.files, query)

    async def _insert_task(self, task: Task) -> None:
        await self._insert(self._mappings.tasks, task)

    async def _get_task(self, id: str) -> Task | None:
        return await self._get(self._mappings.tasks, id)

    async def _list_tasks(self, query: ListQuery) -> Rows[Task]:
        return await self._list_by_time(self._mappings.tasks, query)

    async def _update_task(self, id: str, changes: Changes) -> Task | None:
        return await self._update(self._mappings.tasks, id, changes)

    async def _delete_task(self, id: str) -> None:
        await self._write(statements.DELETE_TASK, id)

    async def _put_task_result(self, result: TaskResult) -> str | None:
        rows = await self._write(self._PUT_RESULT, *self._mappings.task_results.dump(result))
        return rows[0][0] if rows else None

    async def _get_task_result(self, task_id: str) -> TaskResult | None:
        return await self._get(self._mappings.task_results, task_id, key="task_id")

    async def _list_events(self, query: EventQuery) -> list[Event]:
        arguments: list[object] = [query.conversation_id, query.after, query.before, query.limit]
        if query.types:
            arguments.append(self._list(query.types))
        rows = statements.events(bool(query.types), query.descending)
        return await self._read_records(self._mappings.events, rows, arguments)

    async def _summarize_events(self, conversation_ids: list[str]) -> dict[str, EventSummary]:
        rows = await self._read(statements.SUMMARIZE_EVENTS, self._list(conversation_ids))
        return {
            id: EventSummary(last_seq=last_seq, stop_reason=stop_reason or None)
            for id, last_seq, stop_reason in rows
        }

    async def _prune_events(self, before: datetime) -> int:
        removed = 0
        while True:
            step = await self._prune_some_events(self._time(before), PRUNE_STEP)
            removed += step
            if step < PRUNE_STEP:
                return removed

    async def _renew_lease(
        self, key: str, owner: str, now: datetime, expires_at: datetime
    ) -> Lease | None:
        times = self._time(now), self._time(expires_at)
        rows = await self._write(statements.RENEW_LEASE, key, owner, *times)
        return self._mappings.leases.load_first(rows)

    async def _release_lease(self, key: str, owner: str) -> bool:
        return bool(await self._write(statements.RELEASE_LEASE, key, owner))

    async def _get_leases(self, keys: list[str], now: datetime) -> list[Lease]:
        rows = await self._read(statements.LIVE_LEASES, self._list(keys), self._time(now))
        return list(map(self._mappings.leases.load, rows))

    async def _mark_lease_cancel(self, key: str, now: datetime) -> bool:
        return bool(await self._write(statements.MARK_LEASE_CANCEL, key, self._time(now)))

    async def _list_expired_leases(self, prefix: str, now: datetime, limit: int) -> list[Lease]:
        rows = await self._read(statements.EXPIRED_LEASES, prefix, self._time(now), limit)
        return list(map(self._mappings.leases.load, rows))


def full_capabilities(*, max_file_bytes: int, max_state_bytes: int, shared: bool) -> Capabilities:
    """Every flag; `shared` says whether the data outlives one provider object."""
    return Capabilities(
        max_file_bytes=max_file_bytes,
        max_state_bytes=max_state_bytes,
        atomic_update=True,
        events=True,
        leases=True,
        file_index=True,
        action_deadlines=True,
        pinned_first=True,
        persistent=shared,
        multi_instance=shared,
        gapless_events=True,
    )
