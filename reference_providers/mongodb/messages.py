"""Messages. Those that wait to be written at one time are sent together."""

import asyncio
import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from bson.raw_bson import RawBSONDocument

from conformance.interface import Message
from reference_providers.base import Changes, MessageQuery, Rows
from reference_providers.mongodb import layout, pages, steps
from reference_providers.mongodb.connection import server_code
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.indexes import IN_CONVERSATION
from reference_providers.mongodb.layout import CONVERSATIONS, FILES, MESSAGES, read_message
from reference_providers.mongodb.storage import MongoStorage
from reference_providers.mongodb.values import Document, batches, encode

# Counted for each message beside its own bytes, for the statements that go with it.
_STATEMENT_BYTES = 8192


class _Waiting(NamedTuple):
    message: Message
    document: RawBSONDocument
    stored: asyncio.Future[bool]


class MessageWriter:
    """Sends one batch at a time, so that all its messages share one wait for the journal."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._queue: deque[_Waiting] = deque()
        self._sender: asyncio.Task[None] | None = None

    def add(self, message: Message) -> asyncio.Future[bool]:
        document = encode("the message", layout.message_document(message))
        stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append(_Waiting(message, document, stored))
        if self._sender is None or self._sender.done():
            self._sender = self._db.connection.start(self._send_all())
        return stored

    async def _send_all(self) -> None:
        while self._queue:
            batch = next(batches(self._queue, lambda w: len(w.document.raw) + _STATEMENT_BYTES))
            for _ in batch:
                self._queue.popleft()
            try:
                parents = await self._send(batch)
            except asyncio.CancelledError:
                for waiting in self._with_all_queued(batch):
                    waiting.stored.cancel()
                raise
            except Exception as error:
                # With no answer from the server, those behind would only wait as long again.
                answered = server_code(error) is not None
                for waiting in _still_awaited(batch if answered else self._with_all_queued(batch)):
                    waiting.stored.set_exception(error)
            else:
                for waiting in _still_awaited(batch):
                    waiting.stored.set_result(waiting.message.conversation_id in parents)

    def _with_all_queued(self, batch: list[_Waiting]) -> list[_Waiting]:
        everyone = [*batch, *self._queue]
        self._queue.clear()
        return everyone

    async def _send(self, batch: list[_Waiting]) -> set[str]:
        """Store the messages, and return those of their conversations that exist."""
        latest = {message.conversation_id: message.created_at for message, _, _ in batch}
        _, touched = await self._db.write(
            steps.insert(MESSAGES, [waiting.document for waiting in batch]),
            steps.update_each(
                CONVERSATIONS,
                [({"_id": id}, {"$set": {"updatedAt": time}}) for id, time in latest.items()],
            ),
        )
        if touched == len(latest):
            return set(latest)
        named = {"_id": {"$in": list(latest)}}
        found = await self._db.find(CONVERSATIONS, named, projection={"_id": 1})
        parents = {document["_id"] for document in found}
        orphans = [message.id for message, _, _ in batch if message.conversation_id not in parents]
        await self._db.write(steps.delete_ids(MESSAGES, orphans))
        return parents


def _still_awaited(batch: Iterable[_Waiting]) -> list[_Waiting]:
    return [waiting for waiting in batch if not waiting.stored.done()]


class MongoMessages(MongoStorage):
    _message_writer: MessageWriter

    async def _insert_message(self, message: Message) -> bool:
        return await self._message_writer.add(message)

    async def _get_message(self, id: str) -> Message | None:
        return await self._db.get(MESSAGES, {"_id": id}, read_message)

    async def _list_messages(self, query: MessageQuery) -> Rows[Message] | None:
        if query.cursor is None:
            where = {"conversationId": query.conversation_id}
            rows = await self._message_page(query, where, query.offset, query.limit)
        elif (past_cursor := await self._page_past_cursor(query)) is None:
            return None
        else:
            rows = past_cursor
        return list(map(read_message, rows[0])), rows[1]

    async def _message_page(
        self, query: MessageQuery, where: Document, offset: int, limit: int
    ) -> Rows[Document]:
        ordering = pages.by_time("createdAt", query.descending, IN_CONVERSATION)
        return await pages.read_page(self._db, MESSAGES, where, ordering, offset, limit)

    async def _page_past_cursor(self, query: MessageQuery) -> Rows[Document] | None:
        cursor = await self._db.find_one(
            MESSAGES,
            {"_id": query.cursor},
            projection={"_id": 0, "conversationId": 1, "createdAt": 1, "seq": 1},
        )
        if cursor is None or cursor.get("conversationId") != query.conversation_id:
            return None
        place = {field: cursor.get(field) for field in IN_CONVERSATION}
        onward = _from_place(place, query.descending)
        if not query.offset:
            page, total = await self._message_page(query, onward, 0, query.limit + 1)
            if page and page[0]["_id"] == query.cursor:
                return page[1:], total - 1
        # Other messages may share the cursor's place; only the index knows which come first.
        ascending = pages.by_time("createdAt", False, IN_CONVERSATION)
        sharing = await self._db.find_in_order(MESSAGES, place, ascending, projection={"_id": 1})
        ids = [document["_id"] for document in (sharing[::-1] if query.descending else sharing)]
        if query.cursor not in ids:
            return None
        passed = ids.index(query.cursor) + 1
        page, total = await self._message_page(query, onward, passed + query.offset, query.limit)
        return page, max(0, total - passed)

    async def _update_message(self, id: str, changes: Changes) -> Message | None:
        change = {"$set": layout.fields(changes)}
        return await self._change(MESSAGES, {"_id": id}, change, read_message, changes)

    async def _delete_message(self, id: str) -> None:
        await self._apply(
            steps.delete(MESSAGES, {"_id": id}),
            steps.update(FILES, {"messageId": id}, {"$set": {"messageId": None}}, multi=True),
        )


def _from_place(place: Document, descending: bool) -> Document:
    """The messages at this place and beyond. A missing `seq` sorts below every number."""
    seq = place["seq"]
    later = {"conversationId": place["conversationId"]}
    same_time = later | {"createdAt": place["createdAt"]}
    later["createdAt"] = {"$lt" if descending else "$gt": place["createdAt"]}
    if descending:
        same_time["seq"] = {"$not": {"$gt": -math.inf if seq is None else seq}}
    elif seq is not None:
        same_time["seq"] = {"$gte": seq}
    return {"$or": [same_time, later]}
