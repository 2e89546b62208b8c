"""Files: the public methods, and the hooks they store through."""

from datetime import datetime

from conformance.interface import (
    FileContent,
    FileRecord,
    JsonObject,
    Order,
    Page,
    StorageLimitError,
    ValidationError,
)
from reference_providers.base import checks, stamps
from reference_providers.base.conversations import Conversations
from reference_providers.base.lifecycle import not_found
from reference_providers.base.messages import Messages
from reference_providers.base.queries import UNBOUNDED, ListQuery, Rows, page_of

MAX_FILE_PAGE = 1000
MAX_PURGE = 5000


class Files(Conversations, Messages):
    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        """Hook: store the record and its content.

        Return false, keeping neither, if it names a conversation or a message that is not there.
        """
        raise self._missing("_insert_file")

    async def _get_file(self, id: str) -> FileRecord | None:
        """Hook: the file's record, or `None`."""
        raise self._missing("_get_file")

    async def _get_file_content(self, id: str) -> bytes | None:
        """Hook: the file's bytes, or `None`."""
        raise self._missing("_get_file_content")

    async def _delete_file(self, id: str) -> None:
        """Hook: delete the record and its content."""
        raise self._missing("_delete_file")

    async def _list_files(self, query: ListQuery) -> Rows[FileRecord]:
        """Hook (`file_index`): one page of the files that match, and how many match in all."""
        raise self._missing("_list_files")

    async def _purge_files(self, before: datetime, limit: int) -> int:
        """Hook (`file_index`): delete up to `limit` files that expire at or before `before`.

        Take the earliest first, then by insertion, each with its content. Return how many.
        """
        raise self._missing("_purge_files")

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
        expires_at: datetime | None = None,
        metadata: JsonObject | None = None,
    ) -> FileRecord:
        self._require_connection()
        name = checks.required_text("name", name, checks.FILE_NAME)
        if not isinstance(content, bytes | bytearray | memoryview):
            raise checks.wrong_type("content", content, "bytes, bytearray or memoryview")
        file = FileRecord(
            id=stamps.new_id("file_"),
            name=name,
            mime_type=checks.required_text("mime_type", mime_type, checks.LABEL),
            size=memoryview(content).nbytes,
            storage_key=stamps.new_storage_key(name),
            conversation_id=checks.optional_string("conversation_id", conversation_id),
            message_id=checks.optional_string("message_id", message_id),
            user_id=checks.optional_text("user_id", user_id, checks.LABEL),
            agent_id=checks.optional_text("agent_id", agent_id, checks.LABEL),
            expires_at=checks.optional_instant("expires_at", expires_at),
            metadata=checks.json_object("metadata", metadata),
            created_at=stamps.now(),
        )
        limit = self.capabilities().max_file_bytes
        if file.size > limit:
            raise StorageLimitError(f"the file has {file.size} bytes; the limit is {limit}")
        content = bytes(content)
        if file.message_id is not None:
            file.conversation_id = await self._conversation_of(
                file.message_id, file.conversation_id
            )
        parent = file.conversation_id
        if (parent is None or checks.can_match(parent)) and await self._insert_file(file, content):
            return file
        if file.message_id is not None:
            raise not_found("message", file.message_id)
        raise not_found("conversation", str(parent))

    async def get_file(self, id: str) -> FileRecord | None:
        self._require_connection()
        id = checks.string("id", id)
        return await self._get_file(id) if checks.can_match(id) else None

    async def get_file_content(self, id: str) -> bytes | None:
        self._require_connection()
        id = checks.string("id", id)
        return await self._get_file_content(id) if checks.can_match(id) else None

    async def delete_file(self, id: str) -> None:
        self._require_connection()
        id = checks.string("id", id)
        if checks.can_match(id):
            await self._delete_file(id)

    async def list_files(
        self, conversation_id: str, *, limit: int = 100, offset: int = 0, order: Order = "asc"
    ) -> Page[FileRecord]:
        self._require_connection()
        conversation_id = checks.string("conversation_id", conversation_id)
        offset = checks.count("offset", offset)
        query = ListQuery(
            filters={"conversation_id": conversation_id},
            descending=checks.descending(order),
            limit=min(checks.count("limit", limit), MAX_FILE_PAGE),
            offset=min(offset, UNBOUNDED),
        )
        if not checks.can_match(conversation_id):
            return page_of(([], 0), query.limit, offset)
        return page_of(await self._list_files(query), query.limit, offset)

    async def purge_expired_files(self, *, before: datetime, limit: int = 500) -> int:
        self._require_connection()
        before = checks.instant("before", before)
        limit = min(checks.count("limit", limit), MAX_PURGE)
        return await self._purge_files(before, limit) if limit else 0

    async def _conversation_of(self, message_id: str, named: str | None) -> str:
        """A message never changes conversation, so this holds until `_insert_file` runs."""
        message = await self.get_message(message_id)
        if message is None:
            raise not_found("message", message_id)
        if named is None or named == message.conversation_id:
            return message.conversation_id
        if await self.get_conversation(named) is None:
            raise not_found("conversation", named)
        raise ValidationError(f"message {message_id!r} is not in conversation {named!r}")
