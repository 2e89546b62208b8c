"""Conversations."""

from bson.raw_bson import RawBSONDocument

from conformance.interface import Conversation, JsonObject, StorageLimitError
from reference_providers.base import Changes, ConversationQuery, Rows
from reference_providers.mongodb import indexes, layout, pages, steps
from reference_providers.mongodb.events import remove_log
from reference_providers.mongodb.files import remove_files
from reference_providers.mongodb.indexes import CONVERSATION_FILTERS
from reference_providers.mongodb.layout import CONVERSATIONS, MESSAGES, read_conversation
from reference_providers.mongodb.storage import MongoStorage
from reference_providers.mongodb.values import Document, encode

# Equality alone would also match a list that holds `true`.
_IS_PINNED = {indexes.PINNED: {"$eq": True, "$not": {"$type": "array"}}}
# The limit is on a document that holds only the state, as in the TypeScript package.
_STATE_WRAPPING = len(encode("state", {"state": {}}).raw) - len(encode("state", {}).raw)


class MongoConversations(MongoStorage):
    async def _insert_conversation(self, conversation: Conversation) -> None:
        document = layout.conversation_document(conversation)
        if conversation.state:
            document["state"] = self._encoded_state(conversation.state)
        await self._insert(CONVERSATIONS, "the conversation", document)

    async def _get_conversation(self, id: str) -> Conversation | None:
        return await self._db.get(CONVERSATIONS, {"_id": id}, read_conversation)

    async def _list_conversations(self, query: ConversationQuery) -> Rows[Conversation]:
        where = layout.fields(query.filters)
        if query.due_before is None:
            ordering = pages.ordering_of(query, CONVERSATION_FILTERS)
        else:
            where["actionDueAt"] = {**indexes.IS_DATE, "$lte": query.due_before}
            ordering = pages.by_time("actionDueAt", False, indexes.BY_DUE_TIME)
        window = query.offset, query.limit
        if query.pinned_first:
            finding = self._find_pinned_first(query, where)
            page, total = await pages.with_total(self._db, CONVERSATIONS, where, finding, *window)
        else:
            page, total = await pages.read_page(self._db, CONVERSATIONS, where, ordering, *window)
        return list(map(read_conversation, page)), total

    async def _find_pinned_first(self, query: ConversationQuery, where: Document) -> list[Document]:
        wanted = query.limit + 1
        pinned = await self._db.find_in_order(
            CONVERSATIONS,
            where | _IS_PINNED,
            pages.ordering_of(query, CONVERSATION_FILTERS, pinned=True),
            skip=query.offset,
            limit=wanted,
        )
        if len(pinned) == wanted:
            return pinned
        skip = 0
        if query.offset and not pinned:
            skip = max(0, query.offset - await self._db.count(CONVERSATIONS, where | _IS_PINNED))
        # One that was unpinned since the first query must not be listed twice.
        listed = {"_id": {"$in": [document["_id"] for document in pinned]}}
        return pinned + await self._db.find_in_order(
            CONVERSATIONS,
            where | {"$nor": [_IS_PINNED, listed]},
            pages.ordering_of(query, CONVERSATION_FILTERS),
            skip=skip,
            limit=wanted - len(pinned),
        )

    async def _update_conversation(
        self, id: str, changes: Changes, version: int | None
    ) -> Conversation | None:
        fields = layout.fields(changes)
        change = {"$set": fields, "$inc": {"version": 1}}
        if "state" in fields:
            fields["state"] = self._encoded_state(fields["state"])
        if "actionDueAt" in fields and fields["actionDueAt"] is None:
            change["$unset"] = {"actionDueAt": fields.pop("actionDueAt")}
        where: Document = {"_id": id}
        if version is not None:
            where["version"] = version or {"$in": [0, None]}  # Old documents have none.
        return await self._change(CONVERSATIONS, where, change, read_conversation, changes)

    async def _delete_conversation(self, id: str) -> None:
        db = self._db

        async def delete() -> None:
            await db.write(steps.delete(CONVERSATIONS, {"_id": id}))
            await db.sweep(MESSAGES, {"conversationId": id})
            await remove_files(db, {"conversationId": id})
            await remove_log(db, id)

        await db.finish(delete())

    def _encoded_state(self, state: JsonObject) -> RawBSONDocument:
        encoded = encode("state", state)
        size, limit = len(encoded.raw) + _STATE_WRAPPING, self.capabilities().max_state_bytes
        if size > limit:
            raise StorageLimitError(f"state is {size} bytes of BSON; the limit is {limit}")
        return encoded
