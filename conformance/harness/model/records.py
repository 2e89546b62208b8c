"""The model of conversations, messages, files and tasks: plain dicts, and the slowest obvious code.

Its methods have the provider's names. They are given only arguments of the right types.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from conformance.harness.model.steps import START, Ref, Undetermined
from conformance.harness.tables.readings import page_of
from conformance.interface import (
    Conversation,
    FileRecord,
    Message,
    NotFoundError,
    Page,
    Task,
    TaskResult,
    ValidationError,
)

Records = dict[Any, Any]
"""Records by id, in insertion order."""

_EMPTY_READS_AS_NONE = ("user_id", "title", "name", "error", "conversation_id", "files")


class RecordModel:
    def __init__(self) -> None:
        self.now = START
        self.new_id: Any = None
        """The id of whatever the present call creates."""
        self.writer: object = None
        """The provider object that the present call goes through."""
        self.conversations: Records = {}
        self.messages: Records = {}
        self.files: Records = {}
        self.contents: dict[Ref, bytes] = {}
        self.tasks: Records = {}
        self.results: Records = {}
        self._writers: defaultdict[Ref, set[object]] = defaultdict(set)

    # Conversations

    def create_conversation(self, **fields: Any) -> Any:
        return self._put(self.conversations, Conversation(**self._new(fields), updated_at=self.now))

    def get_conversation(self, id: Ref) -> Any:
        return self.conversations.get(id)

    def get_conversations(
        self,
        limit: int = 20,
        offset: int = 0,
        order_by: str = "created_at",
        order: str = "desc",
        pinned_first: bool = False,
        action_due_before: datetime | None = None,
        **filters: Any,
    ) -> Page[Any]:
        found = _matching(self.conversations, **filters)
        if action_due_before is not None:
            due = _due(found, "action_due_at", action_due_before)
            return page_of(self._ordered(due, "action_due_at"), limit, offset)
        found = self._ordered(found, order_by, order)
        if pinned_first:
            found.sort(key=lambda conversation: conversation.metadata.get("pinned") is not True)
        return page_of(found, limit, offset)

    def update_conversation(self, id: Ref, **changes: Any) -> Any:
        version = existing(self.conversations, id).version + 1
        return self._update(self.conversations, id, version=version, **changes)

    def update_conversation_if(self, id: Ref, version: int, **changes: Any) -> Any:
        if existing(self.conversations, id).version != version:
            return None
        return self.update_conversation(id, **changes)

    def delete_conversation(self, id: Ref) -> None:
        self.conversations.pop(id, None)
        for file in _matching(self.files, conversation_id=id):
            self.delete_file(file.id)
        for message in _matching(self.messages, conversation_id=id):
            self.delete_message(message.id)

    # Messages

    def create_message(self, **fields: Any) -> Any:
        self._update(self.conversations, fields["conversation_id"])
        return self._put(self.messages, Message(**self._new(fields), updated_at=self.now))

    def get_message(self, id: Ref) -> Any:
        return self.messages.get(id)

    def get_messages(
        self,
        conversation_id: Ref,
        limit: int = 100,
        offset: int = 0,
        order: str = "asc",
        before: Ref | None = None,
        after: Ref | None = None,
    ) -> Page[Any]:
        history = _matching(self.messages, conversation_id=conversation_id)
        if before is None and after is None:
            return page_of(self._ordered(history, "created_at", order), limit, offset)
        if before and after:
            raise ValidationError
        if conversation_id not in self.conversations:
            raise Undetermined  # An empty list and an unknown cursor are both sound.
        outward = "asc" if after else "desc"
        history = self._ordered(history, "created_at", outward)
        place = existing({each.id: n for n, each in enumerate(history)}, before or after)
        page = page_of(history[place + 1 :], limit, offset)
        return page if order == outward else replace(page, data=page.data[::-1])

    def update_message(self, id: Ref, **changes: Any) -> Any:
        return self._update(self.messages, id, **changes)

    def delete_message(self, id: Ref) -> None:
        self.messages.pop(id, None)
        for file in _matching(self.files, message_id=id):
            self.files[file.id] = replace(file, message_id=None)

    # Files

    def save_file(self, content: bytes, **fields: Any) -> Any:
        if named := fields.get("conversation_id"):
            existing(self.conversations, named)
        if "message_id" in fields:
            home = existing(self.messages, fields["message_id"]).conversation_id
            if fields.setdefault("conversation_id", home) != home:
                raise ValidationError
        self.contents[self.new_id] = content
        key: Any = Ref(self.new_id.name, "storage_key")
        file = FileRecord(**self._new(fields), size=len(content), storage_key=key)
        return self._put(self.files, file)

    def get_file(self, id: Ref) -> Any:
        return self.files.get(id)

    def get_file_content(self, id: Ref) -> bytes | None:
        return self.contents.get(id)

    def delete_file(self, id: Ref) -> None:
        self.files.pop(id, None)
        self.contents.pop(id, None)

    def list_files(
        self, conversation_id: Ref, limit: int = 100, offset: int = 0, order: str = "asc"
    ) -> Page[Any]:
        found = _matching(self.files, conversation_id=conversation_id)
        return page_of(self._ordered(found, "created_at", order), limit, offset)

    def purge_expired_files(self, before: datetime, limit: int = 500) -> int:
        expired = _due(self.files.values(), "expires_at", before)
        if len(expired) > limit:
            expired = self._ordered(expired, "expires_at")[:limit]
        for file in expired:
            self.delete_file(file.id)
        return len(expired)

    # Tasks

    def create_task(self, **fields: Any) -> Any:
        task = Task(**self._new(fields), status="pending", updated_at=self.now)
        return self._put(self.tasks, task)

    def get_task(self, id: Ref) -> Any:
        return self.tasks.get(id)

    def get_tasks(
        self,
        limit: int = 20,
        offset: int = 0,
        order_by: str = "created_at",
        order: str = "desc",
        **filters: Any,
    ) -> Page[Any]:
        found = _matching(self.tasks, **filters)
        return page_of(self._ordered(found, order_by, order), limit, offset)

    def update_task(self, id: Ref, **changes: Any) -> Any:
        return self._update(self.tasks, id, **changes)

    def delete_task(self, id: Ref) -> None:
        self.tasks.pop(id, None)
        self.results.pop(id, None)

    def create_task_result(self, **fields: Any) -> TaskResult:
        task_id = existing(self.tasks, fields["task_id"]).id
        result = TaskResult(**self._new(fields))
        self.results[task_id] = replace(result, id=self.results.get(task_id, result).id)
        stored: TaskResult = self.results[task_id]
        return stored

    def get_task_result(self, task_id: Ref) -> Any:
        return self.results.get(task_id)

    # Shared

    def _new(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {**_as_read(fields), "id": self.new_id, "created_at": self.now}

    def _put(self, records: Records, record: Any) -> Any:
        self._writers[record.id].add(self.writer)
        records[record.id] = record
        return record

    def _update(self, records: Records, id: Ref, **changes: Any) -> Any:
        updated = replace(existing(records, id), **_as_read(changes), updated_at=self.now)
        return self._put(records, updated)

    def _ordered(self, records: list[Any], by: str, order: str = "asc") -> list[Any]:
        ascending = sorted(records, key=attrgetter(by))
        for _, group in groupby(ascending, attrgetter(by)):
            tied = list(group)
            if len(tied) > 1 and len(set().union(*(self._writers[each.id] for each in tied))) > 1:
                raise Undetermined  # They were written through different objects.
            if tied != sorted(tied, key=attrgetter("created_at")):
                raise Undetermined  # The clock went back, so "inserted first" has two readings.
        return ascending if order == "asc" else ascending[::-1]


def existing(records: Records, id: object) -> Any:
    if id not in records:
        raise NotFoundError
    return records[id]


def _as_read(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {name: fields[name] or None for name in _EMPTY_READS_AS_NONE if name in fields}


def _matching(records: Records, **filters: object) -> list[Any]:
    return [
        record
        for record in records.values()
        if all(getattr(record, name) == value for name, value in filters.items())
    ]


def _due(records: Iterable[Any], field: str, cut_off: datetime) -> list[Any]:
    return [each for each in records if (at := getattr(each, field)) is not None and at <= cut_off]
