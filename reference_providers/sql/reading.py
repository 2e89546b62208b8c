"""Rows to records. No stored value makes a record unreadable.

A row's columns are in the order of its record's fields, and any past those are ignored. These run
for every row of a page, so the usual values are spared a call.
"""

from collections.abc import Sequence
from typing import Any

from conformance.interface import (
    Conversation,
    Event,
    FileRecord,
    JsonObject,
    Lease,
    Message,
    Task,
    TaskComment,
    TaskResult,
)
from reference_providers.sql.values import EPOCH, Codec, StoredJson, load_time

type Row = Sequence[Any]


class RowReader:
    def __init__(self, codec: Codec) -> None:
        self._json, self._text = codec.load_json, codec.load_text

    def conversation(self, row: Row) -> Conversation:
        id, agent_id, user_id, title, metadata, state, version, due, created, updated, *_ = row
        created_at = load_time(created) or EPOCH
        return Conversation(
            id=id,
            agent_id=agent_id,
            user_id=user_id or None,
            title=self._text(title) if title else None,
            metadata={} if metadata == b"{}" else self.object(metadata) or {},
            state={} if state == b"{}" else self.object(state) or {},
            version=version,
            action_due_at=None if due is None else load_time(due),
            created_at=created_at,
            updated_at=created_at if updated == created else load_time(updated) or EPOCH,
        )

    def message(self, row: Row) -> Message:
        id, parent, role, content, name, calls, call_id, files, metadata, created, updated, *_ = row
        created_at = load_time(created) or EPOCH
        return Message(
            id=id,
            conversation_id=parent,
            role=role,
            content=self.content(content),
            name=self._text(name) if name else None,
            tool_calls=None if calls is None else self.array(calls),
            tool_call_id=call_id or None,
            files=None if files == b"[]" else self.array(files) or None,
            metadata={} if metadata == b"{}" else self.object(metadata) or {},
            created_at=created_at,
            updated_at=created_at if updated == created else load_time(updated) or EPOCH,
        )

    def file(self, row: Row) -> FileRecord:
        id, name, mime_type, size, key, parent, message, user, agent, expiry, metadata, *rest = row
        return FileRecord(
            id=id,
            name=self._text(name),
            mime_type=mime_type,
            size=size,
            storage_key=key,
            conversation_id=parent or None,
            message_id=message or None,
            user_id=user or None,
            agent_id=agent or None,
            expires_at=None if expiry is None else load_time(expiry),
            metadata={} if metadata == b"{}" else self.object(metadata) or {},
            created_at=load_time(rest[0]) or EPOCH,
        )

    def task(self, row: Row) -> Task:
        id, agent_id, user_id, conversation_id, status, input, url, files, comments = row[:9]
        metadata, error, started, completed, created, updated = row[9:15]
        created_at = load_time(created) or EPOCH
        return Task(
            id=id,
            agent_id=agent_id,
            user_id=user_id or None,
            conversation_id=conversation_id or None,
            status=status,
            input=self._text(input),
            callback_url=url or None,
            files=None if files == b"[]" else self.array(files) or None,
            comments=[] if comments == b"[]" else self._comments(comments),
            metadata={} if metadata == b"{}" else self.object(metadata) or {},
            error=self._text(error) if error else None,
            started_at=None if started is None else load_time(started),
            completed_at=None if completed is None else load_time(completed),
            created_at=created_at,
            updated_at=created_at if updated == created else load_time(updated) or EPOCH,
        )

    def task_result(self, row: Row) -> TaskResult:
        id, task_id, content, files, metadata, usage, created, *_ = row
        return TaskResult(
            id=id,
            task_id=task_id,
            content=self._text(content),
            files=self.array(files) or None,
            metadata=self.object(metadata) or {},
            usage=self.object(usage),
            created_at=load_time(created) or EPOCH,
        )

    def event(self, row: Row) -> Event:
        conversation_id, seq, type, data, run_id, created, *_ = row
        return Event(
            conversation_id=conversation_id,
            seq=seq,
            type=type,
            data=self.object(data) or {},
            run_id=run_id or None,
            created_at=load_time(created) or EPOCH,
        )

    def lease(self, row: Row) -> Lease:
        key, owner, expiry, data, cancel_requested, *_ = row
        return Lease(
            key=key,
            owner=owner,
            expires_at=load_time(expiry) or EPOCH,
            data=self.object(data) or {},
            cancel_requested=cancel_requested == 1,
        )

    def object(self, stored: StoredJson) -> JsonObject | None:
        value = self._json(stored)
        return value if type(value) is dict else None

    def array(self, stored: StoredJson) -> list[Any] | None:
        value = self._json(stored)
        return value if type(value) is list else None

    def content(self, stored: StoredJson) -> str | list[Any]:
        """What is neither a JSON string nor a list reads as its stored text, and null as empty."""
        value = self._json(stored)
        if type(value) is str or type(value) is list:
            return value
        text = stored.decode(errors="replace") if isinstance(stored, bytes) else stored
        return "" if text is None or text == "null" else text

    def _comments(self, stored: StoredJson) -> list[TaskComment]:
        return [
            TaskComment(
                id=item.get("id") or "",
                task_id=item.get("taskId") or "",
                role=item.get("role") or "",
                content=item.get("content") or "",
                metadata=item["metadata"] if isinstance(item.get("metadata"), dict) else {},
                created_at=load_time(item.get("createdAt")) or EPOCH,
            )
            for item in self.array(stored) or ()
            if isinstance(item, dict)
        ]
