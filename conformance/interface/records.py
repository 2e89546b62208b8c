"""The records a provider takes and returns. They are built with keywords and compare by value."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

# Not `type` statements, which would hide their members from `typing.get_args`.
JsonObject = dict[str, Any]
Order = Literal["asc", "desc"]
OrderBy = Literal["created_at", "updated_at"]
TaskStatus = Literal["pending", "running", "waiting_for_input", "completed", "failed", "cancelled"]


class Conversation(Struct, kw_only=True):
    """A thread of messages between a user and an agent."""

    id: str
    agent_id: str
    user_id: str | None = None
    title: str | None = None
    metadata: JsonObject = field(default_factory=dict)
    state: JsonObject = field(default_factory=dict)
    version: int = 0
    action_due_at: datetime | None = None
    created_at: datetime
    updated_at: datetime


class Message(Struct, kw_only=True):
    """One message of a conversation. Its content is a string or a list of parts."""

    id: str
    conversation_id: str
    role: str
    content: str | list[Any]
    name: str | None = None
    tool_calls: list[Any] | None = None
    tool_call_id: str | None = None
    files: list[Any] | None = None
    metadata: JsonObject = field(default_factory=dict)
    created_at: datetime
    updated_at: datetime


class FileRecord(Struct, kw_only=True):
    """What is known about a saved file, apart from its bytes."""

    id: str
    name: str
    mime_type: str
    size: int
    storage_key: str
    conversation_id: str | None = None
    message_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None
    expires_at: datetime | None = None
    metadata: JsonObject = field(default_factory=dict)
    created_at: datetime


class TaskComment(Struct, kw_only=True):
    """A remark on a task. Its ids are the caller's."""

    id: str
    task_id: str
    role: str
    content: str
    metadata: JsonObject = field(default_factory=dict)
    created_at: datetime


class Task(Struct, kw_only=True):
    """A piece of background work for an agent."""

    id: str
    agent_id: str
    user_id: str | None = None
    conversation_id: str | None = None
    status: TaskStatus
    input: str
    callback_url: str | None = None
    files: list[Any] | None = None
    comments: list[TaskComment] = field(default_factory=list)
    metadata: JsonObject = field(default_factory=dict)
    error: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    created_at: datetime
    updated_at: datetime


class TaskResult(Struct, kw_only=True):
    """The one result of a task."""

    id: str
    task_id: str
    content: str
    files: list[Any] | None = None
    metadata: JsonObject = field(default_factory=dict)
    usage: JsonObject | None = None
    created_at: datetime


class NewEvent(Struct, kw_only=True):
    """An event to append. The log gives it a number and a time."""

    type: str
    data: JsonObject = field(default_factory=dict)
    run_id: str | None = None


class Event(Struct, kw_only=True):
    """An entry in a conversation's event log."""

    conversation_id: str
    seq: int
    type: str
    data: JsonObject = field(default_factory=dict)
    run_id: str | None = None
    created_at: datetime


class EventPage(Struct, kw_only=True):
    """A run of events, and the number to continue from."""

    events: list[Event]
    has_more: bool = False
    last_seq: int


class EventSummary(Struct, kw_only=True):
    """How far a conversation's log has come, and why its last turn stopped."""

    last_seq: int
    stop_reason: str | None = None


class Lease(Struct, kw_only=True):
    """A claim on a key, live while now is before `expires_at`."""

    key: str
    owner: str
    expires_at: datetime
    data: JsonObject = field(default_factory=dict)
    cancel_requested: bool = False


class LeaseAttempt(Struct, kw_only=True):
    """The answer to `acquire_lease`. It is true when the lease was acquired."""

    acquired: bool = False
    lease: Lease
    taken_over: Lease | None = None

    def __bool__(self) -> bool:
        return self.acquired


class Page[T](Struct, kw_only=True):
    """One page of a list, with the count of everything that matches."""

    data: list[T]
    total: int
    limit: int
    offset: int
    has_more: bool = False


class Capabilities(Struct, kw_only=True):
    """How much a provider holds, and which optional parts of the contract it claims."""

    max_file_bytes: int
    max_state_bytes: int
    atomic_update: bool = False
    events: bool = False
    leases: bool = False
    file_index: bool = False
    action_deadlines: bool = False
    pinned_first: bool = False
    persistent: bool = False
    multi_instance: bool = False
    gapless_events: bool = False
