"""Conversations: the public methods, and the hooks they store through."""

from datetime import datetime

from conformance.interface import (
    UNSET,
    Conversation,
    JsonObject,
    Order,
    OrderBy,
    Page,
    StorageLimitError,
    UnsetType,
)
from reference_providers.base import checks, stamps
from reference_providers.base.lifecycle import Lifecycle, not_found
from reference_providers.base.queries import UNBOUNDED, Changes, ConversationQuery, Rows, page_of


class Conversations(Lifecycle):
    async def _insert_conversation(self, conversation: Conversation) -> None:
        """Hook: store a new conversation."""
        raise self._missing("_insert_conversation")

    async def _get_conversation(self, id: str) -> Conversation | None:
        """Hook: the conversation, or `None`."""
        raise self._missing("_get_conversation")

    async def _list_conversations(self, query: ConversationQuery) -> Rows[Conversation]:
        """Hook: one page of the conversations that match, and how many match in all."""
        raise self._missing("_list_conversations")

    async def _update_conversation(
        self, id: str, changes: Changes, version: int | None
    ) -> Conversation | None:
        """Hook: in one step apply `changes`, add 1 to the version and return the result.

        Return `None` if there is no such conversation, or if `version` is given and differs.
        """
        raise self._missing("_update_conversation")

    async def _delete_conversation(self, id: str) -> None:
        """Hook: delete it, its messages, its files with their content, and its event log."""
        raise self._missing("_delete_conversation")

    async def create_conversation(
        self,
        *,
        agent_id: str,
        user_id: str | None = None,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
    ) -> Conversation:
        self._require_connection()
        now = stamps.now()
        conversation = Conversation(
            id=stamps.new_id("conv_"),
            agent_id=checks.required_text("agent_id", agent_id, checks.LABEL),
            user_id=checks.optional_text("user_id", user_id, checks.LABEL),
            title=checks.optional_text("title", title, checks.TITLE),
            metadata=checks.json_object("metadata", metadata),
            state={} if state is None else self._checked_state(state),
            created_at=now,
            updated_at=now,
        )
        await self._insert_conversation(conversation)
        return conversation

    async def get_conversation(self, id: str) -> Conversation | None:
        self._require_connection()
        id = checks.string("id", id)
        return await self._get_conversation(id) if checks.can_match(id) else None

    async def get_conversations(
        self,
        *,
        agent_id: str | None = None,
        user_id: str | None = None,
        limit: int = 20,
        offset: int = 0,
        order_by: OrderBy = "created_at",
        order: Order = "desc",
        pinned_first: bool = False,
        action_due_before: datetime | None = None,
    ) -> Page[Conversation]:
        self._require_connection()
        limit, offset = checks.count("limit", limit), checks.count("offset", offset)
        due_before = checks.optional_instant("action_due_before", action_due_before)
        query = ConversationQuery(
            filters=checks.filters(agent_id=agent_id, user_id=user_id),
            order_by=checks.order_by(order_by),
            descending=checks.descending(order) and due_before is None,
            pinned_first=checks.flag("pinned_first", pinned_first) and due_before is None,
            due_before=due_before,
            limit=min(limit, UNBOUNDED),
            offset=min(offset, UNBOUNDED),
        )
        if not all(map(checks.can_match, query.filters.values())):
            return page_of(([], 0), limit, offset)
        return page_of(await self._list_conversations(query), limit, offset)

    async def update_conversation(
        self,
        id: str,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
        action_due_at: datetime | UnsetType | None = UNSET,
    ) -> Conversation:
        self._require_connection()
        id = checks.string("id", id)
        changes = self._conversation_changes(title, metadata, state, action_due_at)
        if checks.can_match(id) and (updated := await self._update_conversation(id, changes, None)):
            return updated
        raise not_found("conversation", id)

    async def update_conversation_if(
        self,
        id: str,
        version: int,
        *,
        title: str | None = None,
        metadata: JsonObject | None = None,
        state: JsonObject | None = None,
        action_due_at: datetime | UnsetType | None = UNSET,
    ) -> Conversation | None:
        self._require_connection()
        id = checks.string("id", id)
        version = min(checks.count("version", version), UNBOUNDED)
        changes = self._conversation_changes(title, metadata, state, action_due_at)
        if checks.can_match(id):
            updated = await self._update_conversation(id, changes, version)
            # Ids never come back, so one that exists now existed then, at another version.
            if updated or await self._get_conversation(id):
                return updated
        raise not_found("conversation", id)

    async def delete_conversation(self, id: str) -> None:
        self._require_connection()
        id = checks.string("id", id)
        if checks.can_match(id):
            await self._delete_conversation(id)

    def _conversation_changes(
        self, title: object, metadata: object, state: object, action_due_at: object
    ) -> Changes:
        changes: Changes = {"updated_at": stamps.now()}
        if title is not None:
            changes["title"] = checks.optional_text("title", title, checks.TITLE)
        if metadata is not None:
            changes["metadata"] = checks.json_object("metadata", metadata)
        if action_due_at is not UNSET:
            changes["action_due_at"] = checks.optional_instant("action_due_at", action_due_at)
        if state is not None:
            changes["state"] = self._checked_state(state)
        return changes

    def _checked_state(self, state: object) -> JsonObject:
        normalized, size = checks.measured_object("state", state)
        if size > (limit := self.capabilities().max_state_bytes):
            raise StorageLimitError(f"state is {size} bytes of JSON; the limit is {limit}")
        return normalized
