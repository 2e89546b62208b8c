"""The event log, which no follower can skip and no dead appender can block.

An append takes three steps, and holds no lock:

1. Stage: insert the events under a key that no reader asks for, with negative numbers.
2. Reserve: in one update of the stream, raise `lastSeq` and add the batch to `pending`.
3. Publish: move every pending batch up to this one into the log, in order, and then raise
   `committedSeq` and take them off `pending`.

Whoever comes next publishes what a slow or dead appender left, so the log only grows at its end.
Publishing updates documents and never inserts, so doing it twice or late is harmless: it cannot
bring back an event that was pruned or deleted.
"""

from datetime import datetime, timedelta
from secrets import token_hex

from bson import ObjectId

from conformance.interface import UNSET, Event, EventSummary, NewEvent, UnsetType
from reference_providers.base import EventQuery, stamps
from reference_providers.mongodb import indexes, steps
from reference_providers.mongodb.database import Database, Ordering
from reference_providers.mongodb.layout import CONVERSATIONS, EVENT_STREAMS, EVENTS, read_event
from reference_providers.mongodb.publishing import Publisher, staging_key_of
from reference_providers.mongodb.steps import Step
from reference_providers.mongodb.storage import MongoStorage
from reference_providers.mongodb.values import Document, batches, encode

# Events staged this long ago were left by an appender that died before it reserved.
_ABANDONED_AFTER = timedelta(days=1)
_RESERVED = {"$ifNull": ["$lastSeq", 0]}


class MongoEvents(MongoStorage):
    _publisher: Publisher

    async def _append_events(
        self,
        conversation_id: str,
        events: list[NewEvent],
        created_at: datetime,
        stop_reason: str | UnsetType | None,
    ) -> int | None:
        batch: Document = {"token": token_hex(12), "count": len(events)}
        if stop_reason is not UNSET:
            batch["stopReason"] = stop_reason
        staging_key = staging_key_of(conversation_id, batch)
        documents = [
            encode(
                "an event",
                {
                    "_id": ObjectId(),
                    "conversationId": staging_key,
                    "seq": seq,
                    "type": event.type,
                    "data": event.data,
                    "runId": event.run_id,
                    "createdAt": created_at,
                },
            )
            for seq, event in enumerate(events, -len(events))
        ]
        # A large batch is staged and published in parts, each known by the number it ends at.
        parts = list(batches(documents, lambda document: len(document.raw)))
        batch["breaks"] = [part[-1]["seq"] for part in parts[:-1]]
        staging = [steps.insert(EVENTS, part) for part in parts]
        append = _append(self._db, self._publisher, conversation_id, batch, staging, created_at)
        return await self._db.finish(append)

    async def _list_events(self, query: EventQuery) -> list[Event]:
        where: Document = {
            "conversationId": query.conversation_id,
            "seq": {"$gt": query.after, "$lt": query.before},
        }
        if query.types:
            where["type"] = {"$in": query.types}
        ordering = Ordering({"seq": -1 if query.descending else 1}, indexes.BY_NUMBER)
        found = await self._db.find_in_order(EVENTS, where, ordering, limit=query.limit)
        return list(map(read_event, found))

    async def _summarize_events(self, conversation_ids: list[str]) -> dict[str, EventSummary]:
        summaries = {}
        for stream in await self._db.find_ids(EVENT_STREAMS, conversation_ids):
            if stream.get("pending"):
                stream = await self._caught_up(stream)
            committed = stream.get("committedSeq")
            if last_seq := int((stream.get("lastSeq") if committed is None else committed) or 0):
                stop_reason = stream.get("stopReason") or None
                summaries[stream["_id"]] = EventSummary(last_seq=last_seq, stop_reason=stop_reason)
        return summaries

    async def _caught_up(self, stream: Document) -> Document:
        """The stream once it covers each batch that `list` has begun to show."""
        db, id = self._db, stream["_id"]
        begun = []
        for batch in stream["pending"]:
            first = {"conversationId": staging_key_of(id, batch), "seq": -batch["count"]}
            if await db.has(EVENTS, first):
                break
            begun.append(batch)
        if not begun:
            return stream
        await db.finish(self._publisher.publish(id, begun))
        return await db.find_one(EVENT_STREAMS, {"_id": id}) or {}

    async def _prune_events(self, before: datetime) -> int:
        db = self._db

        async def prune() -> int:
            removed = await db.sweep(EVENTS, {"createdAt": {"$lt": before}, "seq": {"$gte": 0}})
            long_ago = min(before, stamps.now() - _ABANDONED_AFTER)
            await db.sweep(EVENTS, {"createdAt": {"$lt": long_ago}, "seq": {"$lt": 0}})
            return removed

        return await db.finish(prune())


async def remove_log(db: Database, conversation_id: str) -> None:
    # The range holds the conversation's id and its staging keys, and no other id.
    logged_or_staged = {"$gte": conversation_id, "$lt": conversation_id + "\x01"}
    await db.sweep(EVENTS, {"conversationId": logged_or_staged})
    await db.write(steps.delete(EVENT_STREAMS, {"_id": conversation_id}))


async def _append(
    db: Database, publisher: Publisher, id: str, batch: Document, staging: list[Step], now: datetime
) -> int | None:
    for part in staging:
        if not all(await db.write(part, steps.exists(CONVERSATIONS, id))):
            await db.sweep(EVENTS, {"conversationId": staging_key_of(id, batch)})
            return None
    pending = await _reserve(db, id, batch, now)
    if await publisher.publish(id, pending):
        return int(pending[-1]["last"] - batch["count"] + 1)
    await remove_log(db, id)
    return None


async def _reserve(db: Database, id: str, batch: Document, now: datetime) -> list[Document]:
    """Take the next numbers. Return the batches still to be published, this one last."""
    last = {"$add": [_RESERVED, batch["count"]]}
    entry = {field: {"$literal": value} for field, value in batch.items()} | {"last": last}
    reservation = {
        "lastSeq": last,
        "committedSeq": {"$ifNull": ["$committedSeq", _RESERVED]},
        "updatedAt": now,
        "pending": {"$concatArrays": [{"$ifNull": ["$pending", []]}, [entry]]},
    }
    stream = await db.modify(EVENT_STREAMS, {"_id": id}, [{"$set": reservation}], upsert=True)
    assert stream is not None
    return list(stream["pending"])
