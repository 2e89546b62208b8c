"""Messages: the public methods, and the hooks they store through."""

from conformance.interface import (
    JsonArray,
    JsonObject,
    Message,
    NotFoundError,
    Order,
    Page,
    ValidationError,
)
from reference_providers.base import checks, stamps
from reference_providers.base.lifecycle import Lifecycle, not_found
from reference_providers.base.queries import UNBOUNDED, Changes, MessageQuery, Rows, page_of


class Messages(Lifecycle):
    async def _insert_message(self, message: Message) -> bool:
        """Hook: store it, and set its conversation's `updated_at` to its `created_at`.

        Return false, storing nothing, if there is no such conversation.
        """
        raise self._missing("_insert_message")

    async def _get_message(self, id: str) -> Message | None:
        """Hook: the message, or `None`."""
        raise self._missing("_get_message")

    async def _list_messages(self, query: MessageQuery) -> Rows[Message] | None:
        """Hook: one page in the query's direction, and how many lie past the cursor in all.

        Return `None` if the cursor is not a message of this conversation.
        """
        raise self._missing("_list_messages")

    async def _update_message(self, id: str, changes: Changes) -> Message | None:
        """Hook: in one step apply `changes` and return the result; `None` if it is unknown."""
        raise self._missing("_update_message")

    async def _delete_message(self, id: str) -> None:
        """Hook: delete it, and clear `message_id` on its files."""
        raise self._missing("_delete_message")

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
    ) -> Message:
        self._require_connection()
        now = stamps.now()
        message = Message(
            id=stamps.new_id("msg_"),
            conversation_id=checks.string("conversation_id", conversation_id),
            role=checks.required_text("role", role, checks.ROLE),
            content=checks.message_content(content),
            name=checks.optional_text("name", name, checks.MESSAGE_NAME),
            tool_calls=checks.json_array("tool_calls", tool_calls),
            tool_call_id=checks.optional_text("tool_call_id", tool_call_id, checks.LABEL),
            files=checks.json_array("files", files) or None,
            metadata=checks.json_object("metadata", metadata),
            created_at=now,
            updated_at=now,
        )
        if checks.can_match(message.conversation_id) and await self._insert_message(message):
            return message
        raise not_found("conversation", message.conversation_id)

    async def get_message(self, id: str) -> Message | None:
        self._require_connection()
        id = checks.string("id", id)
        return await self._get_message(id) if checks.can_match(id) else None

    async def get_messages(
        self,
        conversation_id: str,
        *,
        limit: int = 100,
        offset: int = 0,
        order: Order = "asc",
        before: str | None = None,
        after: str | None = None,
    ) -> Page[Message]:
        self._require_connection()
        limit, offset = checks.count("limit", limit), checks.count("offset", offset)
        newest_first = checks.descending(order)
        before = checks.optional_string("before", before)
        after = checks.optional_string("after", after)
        if before is not None and after is not None:
            raise ValidationError("give either before or after, not both")
        cursor = after if before is None else before
        query = MessageQuery(
            conversation_id=checks.string("conversation_id", conversation_id),
            # A cursor sets the direction, so that the page holds the nearest messages.
            descending=newest_first if cursor is None else before is not None,
            cursor=cursor,
            limit=min(limit, UNBOUNDED),
            offset=min(offset, UNBOUNDED),
        )
        rows = None
        if checks.can_match(query.conversation_id) and (cursor is None or checks.can_match(cursor)):
            rows = await self._list_messages(query)
        if rows is None and cursor is not None:
            raise NotFoundError(f"the cursor {cursor[:80]!r} is not a message of this conversation")
        page = page_of(rows or ([], 0), limit, offset)
        if query.descending != newest_first:
            page.data.reverse()
        return page

    async def update_message(
        self, id: str, *, content: str | JsonArray | None = None, metadata: JsonObject | None = None
    ) -> Message:
        self._require_connection()
        id = checks.string("id", id)
        changes: Changes = {"updated_at": stamps.now()}
        if content is not None:
            changes["content"] = checks.message_content(content)
        if metadata is not None:
            changes["metadata"] = checks.json_object("metadata", metadata)
        if checks.can_match(id) and (updated := await self._update_message(id, changes)):
            return updated
        raise not_found("message", id)

    async def delete_message(self, id: str) -> None:
        self._require_connection()
        id = checks.string("id", id)
        if checks.can_match(id):
            await self._delete_message(id)
