"""The stored layout, shared with the TypeScript package: collections, and records as documents."""

import threading
from datetime import datetime
from functools import cache
from typing import Any

from conformance.interface import (
    Conversation,
    Event,
    FileRecord,
    Lease,
    Message,
    Task,
    TaskComment,
    TaskResult,
)
from reference_providers.mongodb.values import (
    Document,
    instant,
    iso_text,
    json_array,
    json_object,
    json_value,
    optional_instant,
)

CONVERSATIONS = "conversations"
MESSAGES = "messages"
FILES = "files"
GRIDFS_FILES = "files.files"
GRIDFS_CHUNKS = "files.chunks"
OLD_CONTENTS = "file_contents"
TASKS = "tasks"
TASK_RESULTS = "task_results"
EVENTS = "events"
EVENT_STREAMS = "event_streams"
LEASES = "leases"
COLLECTIONS = (
    CONVERSATIONS,
    MESSAGES,
    FILES,
    GRIDFS_FILES,
    GRIDFS_CHUNKS,
    OLD_CONTENTS,
    TASKS,
    TASK_RESULTS,
    EVENTS,
    EVENT_STREAMS,
    LEASES,
)


class _InsertionCounter:
    """Hands out `seq`, which orders the records of one millisecond. It never goes back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = 0

    def next(self, now: datetime) -> float:
        with self._lock:
            self._last = max(self._last + 1, round(now.timestamp() * 1000) * 1000)
            return float(self._last)


_insertions = _InsertionCounter()


@cache
def field_name(attribute: str) -> str:
    first, *others = attribute.split("_")
    return first + "".join(map(str.capitalize, others))


def fields(attributes: dict[str, Any]) -> Document:
    return {field_name(attribute): value for attribute, value in attributes.items()}


def conversation_document(conversation: Conversation) -> Document:
    return {
        "_id": conversation.id,
        "agentId": conversation.agent_id,
        "userId": conversation.user_id,
        "title": conversation.title,
        "metadata": conversation.metadata,
        "state": conversation.state,
        "createdAt": conversation.created_at,
        "updatedAt": conversation.updated_at,
        "version": conversation.version,
        "seq": _insertions.next(conversation.created_at),
    }


def read_conversation(document: Document) -> Conversation:
    get = document.get
    return Conversation(
        id=document["_id"],
        agent_id=get("agentId") or "",
        user_id=get("userId") or None,
        title=get("title") or None,
        metadata=json_object(get("metadata")),
        state=json_object(get("state")),
        version=int(get("version") or 0),
        action_due_at=optional_instant(get("actionDueAt")),
        created_at=instant(get("createdAt")),
        updated_at=instant(get("updatedAt")),
    )


def message_document(message: Message) -> Document:
    return {
        "_id": message.id,
        "conversationId": message.conversation_id,
        "role": message.role,
        "content": message.content,
        "name": message.name,
        "toolCalls": message.tool_calls,
        "toolCallId": message.tool_call_id,
        "files": message.files or [],
        "metadata": message.metadata,
        "createdAt": message.created_at,
        "updatedAt": message.updated_at,
        "seq": _insertions.next(message.created_at),
    }


def read_message(document: Document) -> Message:
    # Runs for every message of a history, so the usual values are spared a call.
    get = document.get
    content, tool_calls = get("content"), get("toolCalls")
    files, metadata = get("files"), get("metadata")
    created, updated = get("createdAt"), get("updatedAt")
    created_at = instant(created)
    return Message(
        id=document["_id"],
        conversation_id=get("conversationId") or "",
        role=get("role") or "",
        content=content if type(content) is str else "" if content is None else json_value(content),
        name=get("name") or None,
        tool_calls=None if tool_calls is None else json_array(tool_calls),
        tool_call_id=get("toolCallId") or None,
        files=json_array(files) if files else None,
        metadata=json_object(metadata) if metadata else {},
        created_at=created_at,
        updated_at=created_at if updated == created else instant(updated),
    )


def file_document(file: FileRecord) -> Document:
    return {
        "_id": file.id,
        "name": file.name,
        "mimeType": file.mime_type,
        "size": file.size,
        "storageKey": file.storage_key,
        "conversationId": file.conversation_id,
        "messageId": file.message_id,
        "userId": file.user_id,
        "agentId": file.agent_id,
        "expiresAt": file.expires_at,
        "metadata": file.metadata,
        "createdAt": file.created_at,
        "seq": _insertions.next(file.created_at),
    }


def read_file(document: Document) -> FileRecord:
    get = document.get
    return FileRecord(
        id=document["_id"],
        name=get("name") or "",
        mime_type=get("mimeType") or "",
        size=int(get("size") or 0),
        storage_key=get("storageKey") or "",
        conversation_id=get("conversationId") or None,
        message_id=get("messageId") or None,
        user_id=get("userId") or None,
        agent_id=get("agentId") or None,
        expires_at=optional_instant(get("expiresAt")),
        metadata=json_object(get("metadata")),
        created_at=instant(get("createdAt")),
    )


def task_document(task: Task) -> Document:
    return {
        "_id": task.id,
        "agentId": task.agent_id,
        "userId": task.user_id,
        "conversationId": task.conversation_id,
        "status": task.status,
        "callbackUrl": task.callback_url,
        "input": task.input,
        "files": task.files or [],
        "comments": list(map(comment_document, task.comments)),
        "metadata": task.metadata,
        "createdAt": task.created_at,
        "updatedAt": task.updated_at,
        "startedAt": task.started_at,
        "completedAt": task.completed_at,
        "error": task.error,
        "seq": _insertions.next(task.created_at),
    }


def read_task(document: Document) -> Task:
    get = document.get
    comments = json_array(get("comments")) or []
    return Task(
        id=document["_id"],
        agent_id=get("agentId") or "",
        user_id=get("userId") or None,
        conversation_id=get("conversationId") or None,
        status=get("status") or "pending",
        input=get("input") or "",
        callback_url=get("callbackUrl") or None,
        files=json_array(get("files")) or None,
        comments=[_read_comment(comment) for comment in comments if type(comment) is dict],
        metadata=json_object(get("metadata")),
        error=get("error") or None,
        started_at=optional_instant(get("startedAt")),
        completed_at=optional_instant(get("completedAt")),
        created_at=instant(get("createdAt")),
        updated_at=instant(get("updatedAt")),
    )


def comment_document(comment: TaskComment) -> Document:
    return {
        "id": comment.id,
        "taskId": comment.task_id,
        "role": comment.role,
        "content": comment.content,
        "metadata": comment.metadata,
        "createdAt": iso_text(comment.created_at),
    }


def _read_comment(document: Document) -> TaskComment:
    get = document.get
    return TaskComment(
        id=get("id") or "",
        task_id=get("taskId") or "",
        role=get("role") or "",
        content=get("content") or "",
        metadata=json_object(get("metadata")),
        created_at=instant(get("createdAt")),
    )


def result_fields(result: TaskResult) -> Document:
    """All that a later result replaces."""
    return {
        "content": result.content,
        "files": result.files or [],
        "metadata": result.metadata,
        "usage": result.usage,
        "createdAt": result.created_at,
    }


def read_result(document: Document) -> TaskResult:
    get = document.get
    return TaskResult(
        id=document["_id"],
        task_id=document["taskId"],
        content=get("content") or "",
        files=json_array(get("files")) or None,
        metadata=json_object(get("metadata")),
        usage=None if get("usage") is None else json_object(get("usage")),
        created_at=instant(get("createdAt")),
    )


def read_event(document: Document) -> Event:
    get = document.get
    return Event(
        conversation_id=document["conversationId"],
        seq=int(document["seq"]),
        type=get("type") or "",
        data=json_object(get("data")),
        run_id=get("runId") or None,
        created_at=instant(get("createdAt")),
    )


def read_lease(document: Document) -> Lease:
    get = document.get
    return Lease(
        key=document["_id"],
        owner=get("owner") or "",
        expires_at=instant(get("expiresAt")),
        data=json_object(get("data")),
        cancel_requested=get("cancelRequested") is True,
    )
