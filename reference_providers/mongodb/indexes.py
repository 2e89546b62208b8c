"""The indexes: the TypeScript package's, ours beside them, and bringing a database in line."""

from itertools import product
from typing import NamedTuple

from conformance.interface import UnavailableError
from reference_providers.base.configuration import SchemaError
from reference_providers.mongodb import layout
from reference_providers.mongodb.connection import DUPLICATE_KEY, server_code
from reference_providers.mongodb.database import Database
from reference_providers.mongodb.values import Document

PINNED = "metadata.pinned"
# The filters that lead an index, the most selective first.
CONVERSATION_FILTERS = ("userId", "agentId")
TASK_FILTERS = ("conversationId", "userId", "agentId", "status")

IN_CONVERSATION = {"conversationId": 1, "createdAt": 1, "seq": 1}
BY_DUE_TIME = {"actionDueAt": -1, "seq": -1}
BY_EXPIRY = {"expiresAt": 1, "seq": 1}
BY_NUMBER = {"conversationId": 1, "seq": 1}
IS_DATE = {"$type": "date"}

_NO_COLLECTION = 26
_NO_INDEX = 27
_BUILD_IN_PROGRESS = (12586, 12587)
_CONFLICTS = (85, 86, DUPLICATE_KEY)


class Index(NamedTuple):
    key: dict[str, int]
    unique: bool = False
    only: Document | None = None

    @property
    def name(self) -> str:
        return "_".join(f"{field}_{direction}" for field, direction in self.key.items())

    def specification(self) -> Document:
        options = {"unique": self.unique, "partialFilterExpression": self.only}
        return {"key": self.key, "name": self.name} | {k: v for k, v in options.items() if v}

    def is_served_by(self, found: Document) -> bool:
        same_key = list(found["key"].items()) == list(self.key.items())
        is_complete = found.get("partialFilterExpression") in (None, self.only)
        return same_key and is_complete and bool(found.get("unique") or not self.unique)


def newest_first(lead: str | None, time: str, *, pinned: bool = False) -> dict[str, int]:
    leads = filter(None, (lead, PINNED if pinned else None))
    return dict.fromkeys(leads, 1) | {time: -1, "seq": -1}


def _for_pages(filters: tuple[str, ...], *, pinned: bool = False) -> list[Index]:
    return [
        Index(newest_first(lead, time, pinned=pinned), only={PINNED: True} if pinned else None)
        for lead, time in product((None, *filters), ("createdAt", "updatedAt"))
    ]


INDEXES = {
    layout.CONVERSATIONS: [
        *_for_pages(CONVERSATION_FILTERS),
        *_for_pages(CONVERSATION_FILTERS, pinned=True),
        Index({"actionDueAt": 1}, only={"actionDueAt": IS_DATE}),
        Index(BY_DUE_TIME, only={"actionDueAt": IS_DATE}),
    ],
    layout.MESSAGES: [Index(IN_CONVERSATION)],
    layout.FILES: [
        Index(IN_CONVERSATION),
        Index({"messageId": 1}),
        Index({"storageKey": 1}, unique=True),
        Index({"expiresAt": 1}, only={"expiresAt": IS_DATE}),
        Index(BY_EXPIRY, only={"expiresAt": IS_DATE}),
    ],
    layout.GRIDFS_FILES: [Index({"filename": 1, "uploadDate": 1})],
    layout.GRIDFS_CHUNKS: [Index({"files_id": 1, "n": 1}, unique=True)],
    layout.TASKS: [*_for_pages(TASK_FILTERS), Index({"conversationId": 1})],
    layout.TASK_RESULTS: [Index({"taskId": 1}, unique=True)],
    layout.EVENTS: [Index(BY_NUMBER, unique=True), Index({"createdAt": 1})],
    layout.LEASES: [Index({"expiresAt": 1})],
}

_SUPERSEDED = {
    layout.CONVERSATIONS: {"agentId_1", "userId_1", "createdAt_-1"},
    layout.MESSAGES: {"conversationId_1", "conversationId_1_createdAt_1"},
    layout.FILES: {"conversationId_1"},
    layout.TASKS: {"agentId_1", "userId_1", "status_1", "createdAt_-1"},
}


async def reconcile(db: Database, *, replicated: bool) -> None:
    """Create the indexes that are missing, and only then drop those of 0.1.x that they cover."""
    superseded: list[tuple[str, str]] = []
    for collection, wanted in INDEXES.items():
        name = db.prefix + collection
        present = await _present(db, name)
        missing = [index for index in wanted if not any(map(index.is_served_by, present))]
        if missing:
            await _create(db, name, missing, replicated)
        old = _SUPERSEDED.get(collection, ())
        superseded += [(name, found["name"]) for found in present if found["name"] in old]
    for name, index in superseded:
        try:
            await db.change_indexes({"dropIndexes": name, "index": index})
        except UnavailableError as error:
            # Another instance is connecting too, and has dropped it or will.
            if server_code(error) not in (_NO_COLLECTION, _NO_INDEX, *_BUILD_IN_PROGRESS):
                raise


async def _present(db: Database, name: str) -> list[Document]:
    try:
        reply = await db.connection.ask({"listIndexes": name})
    except UnavailableError as error:
        if server_code(error) != _NO_COLLECTION:
            raise
        return []
    return list(reply["cursor"]["firstBatch"])


async def _create(db: Database, name: str, missing: list[Index], replicated: bool) -> None:
    command: Document = {
        "createIndexes": name,
        "indexes": [index.specification() for index in missing],
    }
    if replicated:
        command["commitQuorum"] = "majority"  # The default waits for members that are down.
    try:
        await db.change_indexes(command)
    except UnavailableError as error:
        if server_code(error) not in _CONFLICTS:
            raise
        raise SchemaError(
            f"collection {name} has an index or duplicate documents that conflict with the "
            f"indexes it needs; remove them and connect again. {error}"
        ) from error
