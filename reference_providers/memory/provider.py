"""`MemoryProvider`. No hook awaits, so each one is atomic."""

from datetime import datetime

from msgspec import Struct

from conformance.interface import (
    Capabilities,
    Conversation,
    FileRecord,
    Message,
    StorageLimitError,
    Task,
    TaskResult,
)
from reference_providers.base import (
    UNBOUNDED,
    BaseStorageProvider,
    Changes,
    ConversationQuery,
    ListQuery,
    MessageQuery,
    Rows,
)
from reference_providers.base.configuration import whole_number
from reference_providers.memory.event_stream import MemoryEvents
from reference_providers.memory.leases import MemoryLeases
from reference_providers.memory.table import (
    Keys,
    Table,
    count_up_to,
    fields_named,
    rows_of,
    window,
)


class MemoryProvider(MemoryEvents, MemoryLeases, BaseStorageProvider):
    """Keeps everything in this object, for as long as it lives, through disconnects too.

    `max_file_storage` is the most bytes of all files together. A write past any of the three
    limits raises `StorageLimitError`; nothing is ever evicted.
    """

    def __init__(
        self,
        *,
        max_file_storage: int = 100 * 2**20,
        max_conversations: int | None = None,
        max_messages_per_conversation: int | None = None,
    ) -> None:
        super().__init__()
        self._max_file_storage = whole_number("max_file_storage", max_file_storage)
        self._max_conversations = _optional_limit("max_conversations", max_conversations)
        self._max_messages = _optional_limit(
            "max_messages_per_conversation", max_messages_per_conversation
        )
        self._conversations = Table(Conversation, _conversation_keys)
        self._messages = Table(
            Message, lambda m: {"conversation_id": m.conversation_id, "created_at": m.created_at}
        )
        self._files = Table(
            FileRecord, fields_named("conversation_id", "message_id", "expires_at", "created_at")
        )
        self._tasks = Table(Task, fields_named(*_LISTED_BY, "conversation_id", "status"))
        self._results = Table(TaskResult, lambda result: {"id": result.id})
        self._contents: dict[str, bytes] = {}
        self._content_bytes = 0
        # A new message's time waits here, so that adding one need not rewrite a large state.
        self._last_activity: dict[str, datetime] = {}
        for table in (self._conversations, self._tasks):
            table.index()
            table.index("agent_id")
            table.index("user_id")
        self._messages.index("conversation_id")
        self._files.index("conversation_id")

    def capabilities(self) -> Capabilities:
        return Capabilities(
            max_file_bytes=self._max_file_storage,
            max_state_bytes=UNBOUNDED,
            atomic_update=True,
            events=True,
            leases=True,
            file_index=True,
            action_deadlines=True,
            pinned_first=True,
            gapless_events=True,
        )

    # Conversations

    def _has_conversation(self, id: str) -> bool:
        return id in self._conversations.rows

    async def _insert_conversation(self, conversation: Conversation) -> None:
        if len(self._conversations.rows) >= self._max_conversations:
            raise StorageLimitError(f"max_conversations ({self._max_conversations}) is reached")
        self._conversations.put(conversation.id, conversation)

    async def _get_conversation(self, id: str) -> Conversation | None:
        if id in self._last_activity:
            return self._conversations.update(id, {"updated_at": self._last_activity.pop(id)})
        return self._conversations.get(id)

    async def _list_conversations(self, query: ConversationQuery) -> Rows[Conversation]:
        table = self._conversations
        while self._last_activity:
            id, moment = self._last_activity.popitem()
            table.update(id, {"updated_at": moment})
        if query.due_before is not None:
            by_deadline = table.matching(query.filters, "action_due_at")
            due = range(count_up_to(by_deadline, query.due_before))
            rows = window(by_deadline, due, query.descending, query.offset, query.limit)
            return table.records(rows), len(due)
        if not query.pinned_first:
            return _page(table, query, query.filters, query.offset, query.limit)
        pinned, pinned_total = _page(
            table, query, {**query.filters, "pinned": True}, query.offset, query.limit
        )
        others, others_total = _page(
            table,
            query,
            {**query.filters, "pinned": False},
            max(query.offset - pinned_total, 0),
            query.limit - len(pinned),
        )
        return pinned + others, pinned_total + others_total

    async def _update_conversation(
        self, id: str, changes: Changes, version: int | None
    ) -> Conversation | None:
        row = self._conversations.rows.get(id)
        if row is None or version not in (None, row.keys["version"]):
            return None
        self._last_activity.pop(id, None)
        return self._conversations.update(id, {**changes, "version": row.keys["version"] + 1})

    async def _delete_conversation(self, id: str) -> None:
        self._conversations.remove(id)
        self._last_activity.pop(id, None)
        for row in rows_of(self._messages.matching({"conversation_id": id})):
            self._messages.remove(row.id)
        for row in rows_of(self._files.matching({"conversation_id": id})):
            self._remove_file(row.id)
        self._forget_events(id)

    # Messages

    async def _insert_message(self, message: Message) -> bool:
        parent = message.conversation_id
        if not self._has_conversation(parent):
            return False
        limit = self._max_messages
        if limit < UNBOUNDED and len(self._messages.matching({"conversation_id": parent})) >= limit:
            raise StorageLimitError(f"max_messages_per_conversation ({limit}) is reached")
        self._messages.put(message.id, message)
        self._last_activity[parent] = message.created_at
        return True

    async def _get_message(self, id: str) -> Message | None:
        return self._messages.get(id)

    async def _list_messages(self, query: MessageQuery) -> Rows[Message] | None:
        history = self._messages.matching({"conversation_id": query.conversation_id})
        span = range(len(history))
        if query.cursor is not None:
            cursor = self._messages.rows.get(query.cursor)
            if cursor is None or cursor.keys["conversation_id"] != query.conversation_id:
                return None
            position = history.index((cursor.keys["created_at"], cursor.number, cursor))
            span = span[:position] if query.descending else span[position + 1 :]
        rows = window(history, span, query.descending, query.offset, query.limit)
        return self._messages.records(rows), len(span)

    async def _update_message(self, id: str, changes: Changes) -> Message | None:
        return self._messages.update(id, changes)

    async def _delete_message(self, id: str) -> None:
        self._messages.remove(id)
        for row in rows_of(self._files.matching({"message_id": id})):
            self._files.update(row.id, {"message_id": None})

    # Files

    def _remove_file(self, id: str) -> None:
        if self._files.remove(id):
            self._content_bytes -= len(self._contents.pop(id))

    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        # The base class has just read the message, if one is named, and nothing awaited since.
        if file.conversation_id is not None and not self._has_conversation(file.conversation_id):
            return False
        free = self._max_file_storage - self._content_bytes
        if file.size > free:
            raise StorageLimitError(
                f"the file has {file.size} bytes, and only {free} of max_file_storage are free"
            )
        self._files.put(file.id, file)
        self._contents[file.id] = content
        self._content_bytes += file.size
        return True

    async def _get_file(self, id: str) -> FileRecord | None:
        return self._files.get(id)

    async def _get_file_content(self, id: str) -> bytes | None:
        return self._contents.get(id)

    async def _delete_file(self, id: str) -> None:
        self._remove_file(id)

    async def _list_files(self, query: ListQuery) -> Rows[FileRecord]:
        return _page(self._files, query, query.filters, query.offset, query.limit)

    async def _purge_files(self, before: datetime, limit: int) -> int:
        by_expiry = self._files.matching({}, "expires_at")
        expired = rows_of(by_expiry.islice(0, min(count_up_to(by_expiry, before), limit)))
        for row in expired:
            self._remove_file(row.id)
        return len(expired)

    # Tasks

    async def _insert_task(self, task: Task) -> None:
        self._tasks.put(task.id, task)

    async def _get_task(self, id: str) -> Task | None:
        return self._tasks.get(id)

    async def _list_tasks(self, query: ListQuery) -> Rows[Task]:
        return _page(self._tasks, query, query.filters, query.offset, query.limit)

    async def _update_task(self, id: str, changes: Changes) -> Task | None:
        return self._tasks.update(id, changes)

    async def _delete_task(self, id: str) -> None:
        self._tasks.remove(id)
        self._results.remove(id)

    async def _put_task_result(self, result: TaskResult) -> str | None:
        if result.task_id not in self._tasks.rows:
            return None
        if first := self._results.rows.get(result.task_id):
            result.id = first.keys["id"]
        self._results.put(result.task_id, result)
        return result.id

    async def _get_task_result(self, task_id: str) -> TaskResult | None:
        return self._results.get(task_id)


_LISTED_BY = ("agent_id", "user_id", "created_at", "updated_at")
_conversation_fields = fields_named(*_LISTED_BY, "action_due_at", "version")


def _conversation_keys(conversation: Conversation) -> Keys:
    pinned = conversation.metadata.get("pinned") is True
    return {**_conversation_fields(conversation), "pinned": pinned}


def _optional_limit(option: str, value: int | None) -> int:
    return UNBOUNDED if value is None else whole_number(option, value)


def _page[Record: Struct](
    table: Table[Record], query: ListQuery, filters: Keys, offset: int, limit: int
) -> Rows[Record]:
    entries = table.matching(filters, query.order_by)
    rows = window(entries, range(len(entries)), query.descending, offset, limit)
    return table.records(rows), len(entries)
