"""The methods of a provider: `StorageProvider` is the core, and each capability adds a protocol."""

import builtins
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, Protocol

from conformance.interface.records import (
    Capabilities,
    Conversation,
    Event,
    EventPage,
    EventSummary,
    FileRecord,
    JsonObject,
    Lease,
    LeaseAttempt,
    Message,
    NewEvent,
    Order,
    OrderBy,
    Page,
    Task,
    TaskComment,
    TaskResult,
    TaskStatus,
)
from conformance.interface.unset import UNSET, UnsetType

JsonArray = list[Any] | tuple[Any, ...]
FileContent = bytes | bytearray | memoryview

DEFAULT_TTL = timedelta(seconds=60)


class StorageProvider(Protocol):
    """The core, which a provider that claims no flags satisfies."""

    def capabilities(self) -> Capabilities: ...

    def is_connected(self) -> bool: ...

    async def connect(self) -> None: ...

    async def disconnect(self) -> None: ...

    async def create_conversation(
        self,
        *,
        agent_id: str,
        user_id: str | None = None,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
    ) -> Conversation: ...

    async def get_conversation(self, id: str) -> Conversation | None: ...

    async def get_conversations(
        self,
        *,
        agent_id: str | None = None,
        user_id: str | None = None,
        limit: int = 20,
        offset: int = 0,
        order_by: OrderBy = "created_at",
        order: Order = "desc",
    ) -> Page[Conversation]: ...

    async def update_conversation(
        self,
        id: str,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
    ) -> Conversation: ...

    async def delete_conversation(self, id: str) -> None: ...

    async def create_message(
        self,
        *,
        conversation_id: str,
        role: str,
        content: str | JsonArray,
        name: str | None = None,
        tool_calls: JsonArray | None = None,
        tool_call_id: str | None = None,
        files: JsonArray | None = None,
        metadata: JsonObject | None = None,
    ) -> Message: ...

    async def get_message(self, id: str) -> Message | None: ...

    async def get_messages(
        self,
        conversation_id: str,
        *,
        limit: int = 100,
        offset: int = 0,
        order: Order = "asc",
        before: str | None = None,
        after: str | None = None,
    ) -> Page[Message]: ...

    async def update_message(
        self, id: str, *, content: str | JsonArray | None = None, metadata: JsonObject | None = None
    ) -> Message: ...

    async def delete_message(self, id: str) -> None: ...

    async def save_file(
        self,
        *,
        name: str,
        mime_type: str,
        content: FileContent,
        conversation_id: str | None = None,
        message_id: str | None = None,
        user_id: str | None = None,
        agent_id: str | None = None,
        metadata: JsonObject | None = None,
    ) -> FileRecord: ...

    async def get_file(self, id: str) -> FileRecord | None: ...

    async def get_file_content(self, id: str) -> bytes | None: ...

    async def delete_file(self, id: str) -> None: ...

    async def create_task(
        self,
        *,
        agent_id: str,
        input: str,
        user_id: str | None = None,
        conversation_id: str | None = None,
        callback_url: str | None = None,
        files: JsonArray | None = None,
        metadata: JsonObject | None = None,
    ) -> Task: ...

    async def get_task(self, id: str) -> Task | None: ...

    async def get_tasks(
        self,
        *,
        agent_id: str | None = None,
        user_id: str | None = None,
        conversation_id: str | None = None,
        status: TaskStatus | None = None,
        limit: int = 20,
        offset: int = 0,
        order_by: OrderBy = "created_at",
        order: Order = "desc",
    ) -> Page[Task]: ...

    async def update_task(
        self,
        id: str,
        *,
        status: TaskStatus | None = None,
        conversation_id: str | None = None,
        started_at: datetime | None = None,
        completed_at: datetime | None = None,
        error: str | None = None,
        metadata: JsonObject | None = None,
        comments: Sequence[TaskComment] | None = None,
    ) -> Task: ...

    async def delete_task(self, id: str) -> None: ...

    async def create_task_result(
        self,
        *,
        task_id: str,
        content: str,
        files: JsonArray | None = None,
        metadata: JsonObject | None = None,
        usage: JsonObject | None = None,
    ) -> TaskResult: ...

    async def get_task_result(self, task_id: str) -> TaskResult | None: ...


class AtomicUpdateProvider(Protocol):
    """What `atomic_update` adds. With `action_deadlines` it takes `action_due_at` as well."""

    async def update_conversation_if(
        self,
        id: str,
        version: int,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
    ) -> Conversation | None: ...


class PinnedFirstProvider(Protocol):
    """The argument that `pinned_first` adds."""

    async def get_conversations(self, *, pinned_first: bool = False) -> Page[Conversation]: ...


class ActionDeadlinesProvider(Protocol):
    """The arguments that `action_deadlines` adds."""

    async def get_conversations(
        self, *, action_due_before: datetime | None = None
    ) -> Page[Conversation]: ...

    async def update_conversation(
        self, id: str, *, action_due_at: datetime | UnsetType | None = UNSET
    ) -> Conversation: ...


class FileIndexProvider(Protocol):
    """The methods, and the argument of `save_file`, that `file_index` adds."""

    async def save_file(
        self, *, name: str, mime_type: str, content: FileContent, expires_at: datetime | None = None
    ) -> FileRecord: ...

    async def list_files(
        self, conversation_id: str, *, limit: int = 100, offset: int = 0, order: Order = "asc"
    ) -> Page[FileRecord]: ...

    async def purge_expired_files(self, *, before: datetime, limit: int = 500) -> int: ...


class EventLog(Protocol):
    """The object at `provider.events`."""

    async def append(
        self, conversation_id: str, events: Sequence[NewEvent]
    ) -> builtins.list[Event]: ...

    async def summary(self, conversation_ids: Collection[str]) -> dict[str, EventSummary]: ...

    async def prune(self, before: datetime) -> int: ...

    async def list(
        self,
        conversation_id: str,
        *,
        after: int = 0,
        before: int | None = None,
        types: Collection[str] | None = None,
        limit: int = 100,
        order: Order = "asc",
    ) -> EventPage: ...


class EventsProvider(Protocol):
    """What `events` adds."""

    @property
    def events(self) -> EventLog: ...


class LeasesProvider(Protocol):
    """What `leases` adds."""

    async def acquire_lease(
        self, *, key: str, owner: str, ttl: timedelta = DEFAULT_TTL, data: JsonObject | None = None
    ) -> LeaseAttempt: ...

    async def renew_lease(
        self, *, key: str, owner: str, ttl: timedelta = DEFAULT_TTL
    ) -> Lease | None: ...

    async def release_lease(self, *, key: str, owner: str) -> bool: ...

    async def get_leases(self, keys: Collection[str]) -> list[Lease]: ...

    async def mark_lease_cancel(self, key: str) -> bool: ...

    async def list_expired_leases(self, *, prefix: str = "", limit: int = 100) -> list[Lease]: ...
