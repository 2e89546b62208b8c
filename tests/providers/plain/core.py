"""A stranger's provider: no base class, no flags, and nothing shared with the reference ones.

It imports only `conformance`, so a test can copy this one file into an empty folder.
"""

import functools
import json
import math
import re
import secrets
import uuid
from copy import deepcopy
from datetime import UTC, datetime

from conformance import (
    UNSET,
    Capabilities,
    Conversation,
    FileRecord,
    Message,
    NotConnectedError,
    NotFoundError,
    Page,
    StorageLimitError,
    Task,
    TaskComment,
    TaskResult,
    ValidationError,
)

STATUSES = ("pending", "running", "waiting_for_input", "completed", "failed", "cancelled")


def require(condition, message):
    if not condition:
        raise ValidationError(message)


def typed(value, kinds):
    require(isinstance(value, kinds) and not isinstance(value, bool), f"expected {kinds}")
    return value


def one_of(value, *allowed):
    require(isinstance(value, str) and value in allowed, f"expected one of {allowed}")
    return str.__str__(value)


def whole(value):
    require(typed(value, int) >= 0, "must not be negative")
    return value


def instant(value):
    require(typed(value, datetime).utcoffset() is not None, "a time needs a zone")
    try:
        value = value.astimezone(UTC)
    except OverflowError:
        raise ValidationError("time out of range") from None
    return value.replace(microsecond=value.microsecond // 1000 * 1000)


def now():
    return instant(datetime.now(UTC))


def plain_json(value, depth=1):
    """Holds all that the contract lets a provider hold."""
    if value is None or value is UNSET:
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, datetime):
        return instant(value).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    require(depth <= 200, "nested too deeply")
    if isinstance(value, list | tuple):
        return [plain_json(item, depth + 1) for item in value]
    keyed = {
        str.__str__(key) if isinstance(key, str) else str(int(typed(key, int))): item
        for key, item in typed(value, dict).items()
    }
    return {key: plain_json(item, depth + 1) for key, item in keyed.items() if item is not UNSET}


def page(rows, limit, offset):
    data = rows[whole(offset) : offset + whole(limit)]
    has_more = offset + len(data) < len(rows)
    return Page(data=data, total=len(rows), limit=limit, offset=offset, has_more=has_more)


def listed(table, filters, order, order_by="created_at"):
    wanted = {name: typed(value, str) for name, value in filters.items() if value is not None}
    rows = [row for row in table.values() if all(getattr(row, k) == v for k, v in wanted.items())]
    one_of(order_by, "created_at", "updated_at")
    rows.sort(key=lambda row: getattr(row, order_by))
    return rows[::-1] if one_of(order, "asc", "desc") == "desc" else rows


def found(table, id):
    if typed(id, str) not in table:
        raise NotFoundError("no such record")
    return table[id]


def data_call(method):
    @functools.wraps(method)
    async def call(self, *args, **kwargs):
        if not self.is_connected():
            raise NotConnectedError("connect first")
        return deepcopy(method(self, *args, **kwargs))

    return call


class PlainProvider:
    max_bytes = 2**20

    def __init__(self):
        self.connected = False
        self.conversations, self.messages, self.tasks = {}, {}, {}
        self.files, self.contents, self.results = {}, {}, {}

    def capabilities(self):
        return Capabilities(max_file_bytes=self.max_bytes, max_state_bytes=self.max_bytes)

    def is_connected(self):
        return self.connected

    async def connect(self):
        self.connected = True

    async def disconnect(self):
        self.connected = False

    def new_id(self, table):
        return uuid.uuid4().hex

    def text(self, value, longest=None, holds_nul=False):
        return str.__str__(typed(value, str))

    def required(self, value, longest, holds_nul=False):
        require(self.text(value, longest, holds_nul), "must not be empty")
        return str.__str__(value)

    def optional(self, value, longest=None, holds_nul=False):
        return None if value is None else self.text(value, longest, holds_nul) or None

    def time(self, value):
        return instant(value)

    def json(self, value, kinds, default=None):
        return default if value is None else plain_json(typed(value, kinds))

    def content(self, value):
        require(value is not None, "content is required")
        return self.json(value, str | list | tuple)

    def state(self, value):
        state = self.json(value, dict, {})
        if json_size(state) > self.max_bytes:
            raise StorageLimitError("the state is too large")
        return state

    def keep(self, table, record, key=None):
        table[key or record.id] = record
        return record

    def update(self, table, id, given, **checks):
        changes = {name: checks[name](value) for name, value in given.items() if value is not None}
        return self.change(table, found(table, id), changes)

    def change(self, table, record, changes):
        fields = {name: getattr(record, name) for name in record.__struct_fields__}
        return self.keep(table, type(record)(**{**fields, **changes, "updated_at": now()}))

    @data_call
    def create_conversation(self, *, agent_id, user_id=None, title=None, metadata=None, state=None):
        record = Conversation(
            agent_id=self.required(agent_id, 255),
            user_id=self.optional(user_id, 255),
            title=self.optional(title, 500, True),
            metadata=self.json(metadata, dict, {}),
            state=self.state(state),
            id=self.new_id("conversations"),
            created_at=(created := now()),
            updated_at=created,
        )
        return self.keep(self.conversations, record)

    @data_call
    def get_conversation(self, id):
        return self.conversations.get(typed(id, str))

    @data_call
    def get_conversations(
        self, *, limit=20, offset=0, order_by="created_at", order="desc", **filters
    ):
        return page(listed(self.conversations, filters, order, order_by), limit, offset)

    def conversation_checks(self):
        return {
            "title": lambda title: self.optional(title, 500, True),
            "metadata": lambda metadata: self.json(metadata, dict),
            "state": self.state,
        }

    @data_call
    def update_conversation(self, id, **given):
        return self.update(self.conversations, id, given, **self.conversation_checks())

    @data_call
    def delete_conversation(self, id):
        self.remove_conversation(typed(id, str))

    def remove_conversation(self, id):
        self.conversations.pop(id, None)
        for message in listed(self.messages, {"conversation_id": id}, "asc"):
            del self.messages[message.id]
        for file in listed(self.files, {"conversation_id": id}, "asc"):
            del self.files[file.id], self.contents[file.id]

    @data_call
    def create_message(self, *, conversation_id, role, content, **extra):
        record = Message(
            conversation_id=str.__str__(typed(conversation_id, str)),
            role=self.required(role, 50),
            content=self.content(content),
            name=self.optional(extra.get("name"), 255, True),
            tool_calls=self.json(extra.get("tool_calls"), list | tuple),
            tool_call_id=self.optional(extra.get("tool_call_id"), 255),
            files=self.json(extra.get("files"), list | tuple) or None,
            metadata=self.json(extra.get("metadata"), dict, {}),
            id=self.new_id("messages"),
            created_at=(created := now()),
            updated_at=created,
        )
        parent = found(self.conversations, conversation_id)
        self.keep(self.messages, record)
        parent.updated_at = created
        return record

    @data_call
    def get_message(self, id):
        return self.messages.get(typed(id, str))

    @data_call
    def get_messages(
        self, conversation_id, *, limit=100, offset=0, order="asc", before=None, after=None
    ):
        rows = listed(self.messages, {"conversation_id": typed(conversation_id, str)}, order)
        result = page(rows, limit, offset)
        if before is None and after is None:
            return result
        require(before is None or after is None, "give before or after, not both")
        positions = {row.id: position for position, row in enumerate(rows)}
        position = found(positions, after if before is None else before)
        if (after is not None) == (order == "asc"):
            return page(rows[position + 1 :], limit, offset)
        result = page(rows[:position][::-1], limit, offset)
        result.data.reverse()
        return result

    @data_call
    def update_message(self, id, **given):
        return self.update(
            self.messages, id, given, content=self.content, metadata=lambda m: self.json(m, dict)
        )

    @data_call
    def delete_message(self, id):
        self.messages.pop(typed(id, str), None)
        for file in listed(self.files, {"message_id": id}, "asc"):
            file.message_id = None

    @data_call
    def save_file(
        self, *, name, mime_type, content, conversation_id=None, message_id=None, **extra
    ):
        content = bytes(typed(content, bytes | bytearray | memoryview))
        extension = re.search(r"\.[A-Za-z0-9]{1,16}\Z", self.required(name, 500, True))
        record = FileRecord(
            name=str.__str__(name),
            mime_type=self.required(mime_type, 255),
            size=len(content),
            storage_key=secrets.token_urlsafe(24) + (extension[0] if extension else ""),
            user_id=self.optional(extra.get("user_id"), 255),
            agent_id=self.optional(extra.get("agent_id"), 255),
            expires_at=None if extra.get("expires_at") is None else self.time(extra["expires_at"]),
            metadata=self.json(extra.get("metadata"), dict, {}),
            id=self.new_id("files"),
            created_at=now(),
        )
        typed(conversation_id, str | None), typed(message_id, str | None)
        if len(content) > self.max_bytes:
            raise StorageLimitError("the file is too large")
        if conversation_id is not None:
            record.conversation_id = found(self.conversations, conversation_id).id
        if message_id is not None:
            message = found(self.messages, message_id)
            require(conversation_id in (None, message.conversation_id), "another conversation")
            record.conversation_id, record.message_id = message.conversation_id, message.id
        self.keep(self.files, record)
        self.contents[record.id] = content
        return record

    @data_call
    def get_file(self, id):
        return self.files.get(typed(id, str))

    @data_call
    def get_file_content(self, id):
        return self.contents.get(typed(id, str))

    @data_call
    def delete_file(self, id):
        self.files.pop(typed(id, str), None)
        self.contents.pop(id, None)

    @data_call
    def create_task(self, *, agent_id, input, **extra):
        record = Task(
            agent_id=self.required(agent_id, 255),
            input=self.text(input, None, True),
            status="pending",
            user_id=self.optional(extra.get("user_id"), 255),
            conversation_id=self.optional(extra.get("conversation_id"), 64),
            callback_url=self.optional(extra.get("callback_url"), 2000),
            files=self.json(extra.get("files"), list | tuple) or None,
            metadata=self.json(extra.get("metadata"), dict, {}),
            id=self.new_id("tasks"),
            created_at=(created := now()),
            updated_at=created,
        )
        return self.keep(self.tasks, record)

    @data_call
    def get_task(self, id):
        return self.tasks.get(typed(id, str))

    @data_call
    def get_tasks(self, *, limit=20, offset=0, order_by="created_at", order="desc", **filters):
        if filters.get("status") is not None:
            one_of(filters["status"], *STATUSES)
        return page(listed(self.tasks, filters, order, order_by), limit, offset)

    def comment(self, comment):
        return TaskComment(
            id=self.text(typed(comment, TaskComment).id),
            task_id=self.text(comment.task_id),
            role=self.required(comment.role, 50),
            content=self.text(comment.content),
            metadata=self.json(comment.metadata, dict, {}),
            created_at=self.time(comment.created_at),
        )

    @data_call
    def update_task(self, id, **given):
        return self.update(
            self.tasks,
            id,
            given,
            status=lambda status: one_of(status, *STATUSES),
            conversation_id=lambda label: self.optional(label, 64),
            started_at=self.time,
            completed_at=self.time,
            error=lambda error: self.optional(error, None, True),
            metadata=lambda metadata: self.json(metadata, dict),
            comments=lambda comments: [self.comment(c) for c in typed(comments, list | tuple)],
        )

    @data_call
    def delete_task(self, id):
        self.tasks.pop(typed(id, str), None)
        self.results.pop(id, None)

    @data_call
    def create_task_result(self, *, task_id, content, files=None, metadata=None, usage=None):
        first = self.results.get(typed(task_id, str))
        record = TaskResult(
            content=self.text(content, None, True),
            files=self.json(files, list | tuple) or None,
            metadata=self.json(metadata, dict, {}),
            usage=self.json(usage, dict),
            task_id=found(self.tasks, task_id).id,
            id=first.id if first else self.new_id("results"),
            created_at=now(),
        )
        return self.keep(self.results, record, task_id)

    @data_call
    def get_task_result(self, task_id):
        return self.results.get(typed(task_id, str))


def json_size(value):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="surrogatepass"))


def factory(store):
    provider = PlainProvider()
    store.count_contents_with(lambda: len(provider.contents))
    return provider
