"""A complete provider: every record is a JSON document in one table of a SQLite file.

    pytest --provider=document_provider:factory

No hook awaits and each is one transaction, so calls cannot interleave. That keeps the example
short, but it blocks the event loop: a production provider uses an async driver.
"""

import sqlite3
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from conformance import (
    Capabilities,
    Conversation,
    FileRecord,
    Message,
    StorageProvider,
    Store,
    Task,
    TaskResult,
)
from reference_providers import BaseStorageProvider
from reference_providers.base import Changes, ConversationQuery, ListQuery, MessageQuery, Rows

type Stored = Conversation | Message | FileRecord | Task | TaskResult

# `seq` grows with each insert, and breaks ties between records of one millisecond.
SCHEMA = """
    CREATE TABLE IF NOT EXISTS documents (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, id TEXT, parent TEXT,
        created_at REAL, updated_at REAL, body TEXT, content BLOB, UNIQUE (kind, id));
    CREATE INDEX IF NOT EXISTS children ON documents (parent, kind, created_at);
"""


class DocumentProvider(BaseStorageProvider):
    def __init__(self, path: Path) -> None:
        self.path = path

    def capabilities(self) -> Capabilities:
        return Capabilities(
            max_file_bytes=4 * 2**20, max_state_bytes=2**20, atomic_update=True, persistent=True
        )

    async def _open(self) -> None:
        self.db = sqlite3.connect(self.path)
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.executescript(SCHEMA)

    async def _close(self) -> None:
        self.db.close()

    # The storage: five helpers that all kinds of record share.

    def put(self, id: str, record: Stored, parent: str | None = None) -> None:
        """Deleting `parent` deletes this record too."""
        updated_at: datetime = getattr(record, "updated_at", record.created_at)
        self.db.execute(
            """INSERT INTO documents (kind, id, parent, created_at, updated_at, body)
            VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (kind, id)
            DO UPDATE SET updated_at = excluded.updated_at, body = excluded.body""",
            (
                *(type(record).__name__, id, parent),
                *(record.created_at.timestamp(), updated_at.timestamp()),
                msgspec.json.encode(record).decode(),
            ),
        )

    def get[Record: Stored](self, kind: type[Record], id: str) -> Record | None:
        query = "SELECT body FROM documents WHERE kind = ? AND id = ?"
        row = self.db.execute(query, (kind.__name__, id)).fetchone()
        return None if row is None else msgspec.json.decode(row[0], type=kind)

    def change[Record: Stored](
        self, kind: type[Record], id: str, changes: Changes
    ) -> Record | None:
        record = self.get(kind, id)
        if record is not None:
            record = replace(record, **changes)
            self.put(id, record)
        return record

    def delete(self, kind: type[Stored], id: str) -> None:
        if self.get(kind, id):
            self.db.execute("DELETE FROM documents WHERE id = ?1 OR parent = ?1", (id,))

    def page[Record: Stored](
        self, kind: type[Record], query: ListQuery, condition: str = "true", *values: object
    ) -> Rows[Record]:
        # The base class supplies filter names and `order_by`; users' values are always bound.
        tests = [condition, *(f"body ->> '{name}' = ?" for name in query.filters)]
        matches = f"FROM documents WHERE kind = ? AND {' AND '.join(tests)}"
        values = (kind.__name__, *values, *query.filters.values())
        direction = "DESC" if query.descending else "ASC"
        rows = self.db.execute(
            f"""SELECT body {matches}
            ORDER BY {query.order_by} {direction}, seq {direction} LIMIT ? OFFSET ?""",
            (*values, query.limit, query.offset),
        )
        records = [msgspec.json.decode(body, type=kind) for (body,) in rows]
        return records, self.db.execute(f"SELECT count(*) {matches}", values).fetchone()[0]

    # Conversations

    async def _insert_conversation(self, conversation: Conversation) -> None:
        with self.db:
            self.put(conversation.id, conversation)

    async def _get_conversation(self, id: str) -> Conversation | None:
        return self.get(Conversation, id)

    async def _list_conversations(self, query: ConversationQuery) -> Rows[Conversation]:
        return self.page(Conversation, query)

    async def _update_conversation(
        self, id: str, changes: Changes, version: int | None
    ) -> Conversation | None:
        stored = self.get(Conversation, id)
        if stored is None or version not in (None, stored.version):
            return None
        with self.db:
            return self.change(Conversation, id, {**changes, "version": stored.version + 1})

    async def _delete_conversation(self, id: str) -> None:
        with self.db:
            self.delete(Conversation, id)

    # Messages

    async def _insert_message(self, message: Message) -> bool:
        parent = message.conversation_id
        with self.db:
            if self.change(Conversation, parent, {"updated_at": message.created_at}) is None:
                return False
            self.put(message.id, message, parent)
        return True

    async def _get_message(self, id: str) -> Message | None:
        return self.get(Message, id)

    async def _list_messages(self, query: MessageQuery) -> Rows[Message] | None:
        parent = query.conversation_id
        window = ListQuery(
            filters={}, descending=query.descending, limit=query.limit, offset=query.offset
        )
        if query.cursor is None:
            return self.page(Message, window, "parent = ?", parent)
        place = self.db.execute(
            "SELECT created_at, seq FROM documents WHERE kind = ? AND id = ? AND parent = ?",
            (Message.__name__, query.cursor, parent),
        ).fetchone()
        if place is None:
            return None
        beyond = f"parent = ? AND (created_at, seq) {'<' if query.descending else '>'} (?, ?)"
        return self.page(Message, window, beyond, parent, *place)

    async def _update_message(self, id: str, changes: Changes) -> Message | None:
        with self.db:
            return self.change(Message, id, changes)

    async def _delete_message(self, id: str) -> None:
        with self.db:
            self.delete(Message, id)
            self.db.execute(
                """UPDATE documents SET body = json_set(body, '$.message_id', NULL)
                WHERE kind = ? AND body ->> 'message_id' = ?""",
                (FileRecord.__name__, id),
            )

    # Files

    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        if file.conversation_id and not self.get(Conversation, file.conversation_id):
            return False
        if file.message_id and not self.get(Message, file.message_id):
            return False
        with self.db:
            self.put(file.id, file, file.conversation_id)
            self.db.execute(
                "UPDATE documents SET content = ? WHERE kind = ? AND id = ?",
                (content, FileRecord.__name__, file.id),
            )
        return True

    async def _get_file(self, id: str) -> FileRecord | None:
        return self.get(FileRecord, id)

    async def _get_file_content(self, id: str) -> bytes | None:
        query = "SELECT content FROM documents WHERE kind = ? AND id = ?"
        row = self.db.execute(query, (FileRecord.__name__, id)).fetchone()
        return None if row is None else bytes(row[0])

    async def _delete_file(self, id: str) -> None:
        with self.db:
            self.delete(FileRecord, id)

    # Tasks

    async def _insert_task(self, task: Task) -> None:
        with self.db:
            self.put(task.id, task)

    async def _get_task(self, id: str) -> Task | None:
        return self.get(Task, id)

    async def _list_tasks(self, query: ListQuery) -> Rows[Task]:
        return self.page(Task, query)

    async def _update_task(self, id: str, changes: Changes) -> Task | None:
        with self.db:
            return self.change(Task, id, changes)

    async def _delete_task(self, id: str) -> None:
        with self.db:
            self.delete(Task, id)

    async def _put_task_result(self, result: TaskResult) -> str | None:
        if self.get(Task, result.task_id) is None:
            return None
        stored = replace(result, id=(self.get(TaskResult, result.task_id) or result).id)
        with self.db:
            self.put(result.task_id, stored, result.task_id)
        return stored.id

    async def _get_task_result(self, task_id: str) -> TaskResult | None:
        return self.get(TaskResult, task_id)


def factory(store: Store) -> StorageProvider:
    provider = DocumentProvider(store.directory / "documents.db")
    store.count_contents_with(
        lambda: provider.db.execute("SELECT count(content) FROM documents").fetchone()[0]
    )
    return provider
