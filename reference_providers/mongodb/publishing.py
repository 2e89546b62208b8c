"""The last step of an append: moving batches that have their numbers into the log."""

import asyncio
from dataclasses import dataclass

from conformance.interface import UnavailableError
from reference_providers.mongodb import steps
from reference_providers.mongodb.connection import DUPLICATE_KEY, server_code
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.layout import CONVERSATIONS, EVENT_STREAMS, EVENTS
from reference_providers.mongodb.steps import Step
from reference_providers.mongodb.values import Document

_EVENTS_A_COMMAND = 2000  # Far from a command's deadline, however many batches wait.


def staging_key_of(conversation_id: str, batch: Document) -> str:
    return f"{conversation_id}\x00{batch['token']}"


@dataclass
class _Round:
    tokens: set[str]
    task: asyncio.Task[bool]
    next_pending: list[Document] | None = None


class Publisher:
    """Publishes to each log one round at a time, and appenders that wait share the next round.

    Each would otherwise move all the batches before its own, and fight the others for them.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._rounds: dict[str, _Round] = {}

    async def publish(self, id: str, pending: list[Document]) -> bool:
        """See the last of `pending` into the log, and say whether the conversation exists."""
        own, newest = pending[-1], pending
        while True:
            current = self._rounds.get(id)
            if current is None or current.task.done():
                covers_own = any(batch["token"] == own["token"] for batch in newest)
                current = self._start(id, newest if covers_own else pending)
            if not current.next_pending or current.next_pending[-1]["last"] < own["last"]:
                current.next_pending = pending
            # A failure is every waiter's, so that none sits out a deadline of its own after it.
            exists = await asyncio.shield(current.task)
            if own["token"] in current.tokens:
                return exists
            newest = current.next_pending

    def _start(self, id: str, pending: list[Document]) -> _Round:
        def forget(task: object) -> None:
            if self._rounds.get(id) is started:
                del self._rounds[id]

        task = self._db.connection.start(_publish(self._db, id, pending))
        started = self._rounds[id] = _Round({batch["token"] for batch in pending}, task)
        task.add_done_callback(forget)
        return started


async def _publish(db: Database, id: str, pending: list[Document]) -> bool:
    """Move the batches into the log, and say whether the conversation still exists."""
    moves: list[tuple[Document, Document]] = []
    events = 0
    try:
        for batch in pending:
            if events >= _EVENTS_A_COMMAND:
                await db.write(steps.update_each(EVENTS, moves, multi=True))
                moves, events = [], 0
            events += batch["count"]
            staged = {"conversationId": staging_key_of(id, batch)}
            move = {"$set": {"conversationId": id}, "$inc": {"seq": batch["last"] + 1}}
            for end in batch["breaks"]:
                moves.append((staged | {"seq": {"$lte": end}}, move))
                await db.write(steps.update_each(EVENTS, moves, multi=True))
                moves = []
            moves.append((staged, move))
        *_, exists = await db.write(
            steps.update_each(EVENTS, moves, multi=True),
            _commit(id, pending),
            steps.exists(CONVERSATIONS, id),
        )
    except UnavailableError as error:
        # Numbers collide only if a delete took the stream away and counting began again.
        if server_code(error) != DUPLICATE_KEY or await db.has(CONVERSATIONS, {"_id": id}):
            raise
        return False
    return bool(exists)


def _commit(id: str, published: list[Document]) -> Step:
    """Does nothing once a later commit has covered these, so stop reasons follow the numbers."""
    newest = published[-1]
    later = {"$filter": {"input": "$pending", "cond": {"$gt": ["$$this.last", newest["last"]]}}}
    fields: Document = {
        "committedSeq": {"$max": ["$committedSeq", newest["last"]]},
        "pending": {"$cond": [{"$eq": [later, []]}, "$$REMOVE", later]},
    }
    for batch in published:
        if "stopReason" in batch:
            fields["stopReason"] = {"$literal": batch["stopReason"]}
    where = {"_id": id, "pending.token": newest["token"]}
    return steps.update(EVENT_STREAMS, where, [{"$set": fields}])
