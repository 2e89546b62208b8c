"""Files: a record in `files`, and its content in the GridFS bucket of the same name.

The bucket's documents are written here and not by the drivers' GridFS classes, which differ,
create indexes unasked, and wait for the journal once for each part of even a small file.

A delete first marks the record `deleting`, which hides it, and removes it last. So no reader
meets a file without its content, and a delete that was killed can still find what is left.
"""

import asyncio
import io
from collections.abc import Iterator
from datetime import datetime
from time import monotonic

from bson import Int64

from conformance.interface import FileRecord, UnavailableError
from reference_providers.base import UNBOUNDED, ListQuery, Rows
from reference_providers.mongodb import indexes, layout, pages, steps
from reference_providers.mongodb.connection import server_code, wait_for
from reference_providers.mongodb.database import Database, Ordering
from reference_providers.mongodb.layout import (
    CONVERSATIONS,
    FILES,
    GRIDFS_CHUNKS,
    GRIDFS_FILES,
    MESSAGES,
    OLD_CONTENTS,
    read_file,
)
from reference_providers.mongodb.steps import Step
from reference_providers.mongodb.storage import MongoStorage
from reference_providers.mongodb.values import BATCH_BYTES, MIB, Document, batches, encode

CHUNK_BYTES = 261_120
_CHUNKS_PER_COMMAND = BATCH_BYTES // CHUNK_BYTES
_BYTES_PER_DELETE = 64 * MIB
_FILES_PER_DELETE = 1000
_WAIT_ON_A_SILENT_SERVER = 0.5

_VISIBLE = {"deleting": {"$exists": False}}
_HIDE = {"$set": {"deleting": True}}
_CONTENT_FIELDS = {"storageKey": 1, "size": 1}


class MongoFiles(MongoStorage):
    async def _insert_file(self, file: FileRecord, content: bytes) -> bool:
        upload = _Upload(self._db, file, content)
        try:
            return await self._db.finish(upload.run())
        except asyncio.CancelledError:
            upload.wanted = False
            raise

    async def _get_file(self, id: str) -> FileRecord | None:
        return await self._db.get(FILES, {"_id": id, **_VISIBLE}, read_file)

    async def _get_file_content(self, id: str) -> bytes | None:
        db = self._db
        record = await db.find_one(FILES, {"_id": id, **_VISIBLE}, projection=_CONTENT_FIELDS)
        if record is None:
            return None
        key, size = record.get("storageKey"), record.get("size")
        content = await _read_chunks(db, key, size)
        if content and len(content) == size:
            return content
        # It is empty, old or being deleted, or the record's size is not the content's.
        if await db.has(GRIDFS_FILES, {"_id": key, "length": len(content)}):
            return content
        old = await db.find_one(OLD_CONTENTS, {"_id": key})
        return bytes(old["content"]) if old and isinstance(old.get("content"), bytes) else None

    async def _delete_file(self, id: str) -> None:
        await self._db.finish(remove_files(self._db, {"_id": id}))

    async def _list_files(self, query: ListQuery) -> Rows[FileRecord]:
        where = layout.fields(query.filters) | _VISIBLE
        ordering = pages.by_time("createdAt", query.descending, indexes.IN_CONVERSATION)
        page, total = await pages.read_page(
            self._db, FILES, where, ordering, query.offset, query.limit
        )
        return list(map(read_file, page)), total

    async def _purge_files(self, before: datetime, limit: int) -> int:
        expired = {"expiresAt": {**indexes.IS_DATE, "$lte": before}}
        ordering = pages.by_time("expiresAt", False, indexes.BY_EXPIRY)
        return await self._db.finish(remove_files(self._db, expired, ordering, limit))


class _Upload:
    """Stores the content, then the record, and then looks for the parents."""

    def __init__(self, db: Database, file: FileRecord, content: bytes) -> None:
        self.wanted = True
        self._db = db
        self._file = file
        self._content = content
        self._record = encode("the file's record", layout.file_document(file))
        self._leftovers = {"_id": file.id, "storageKey": file.storage_key, "size": file.size}
        parents = (CONVERSATIONS, file.conversation_id), (MESSAGES, file.message_id)
        self._parent_checks = [steps.exists(collection, id) for collection, id in parents if id]

    async def run(self) -> bool:
        answer_by = monotonic() + self._db.connection.deadline
        try:
            if await self._store():
                return True
            await _remove(self._db, [self._leftovers])
        except UnavailableError as error:
            await self._clean_up(answer_by, may_be_running=server_code(error) is None)
            raise
        return False

    async def _store(self) -> bool:
        db, file, checks = self._db, self._file, self._parent_checks
        if file.size + len(self._record.raw) <= BATCH_BYTES:
            plan = list(self._chunk_steps())
        else:
            plan = []
            if not all(await db.write(*checks)):
                return False
            for step in self._chunk_steps():
                await db.write(step)
                if not self.wanted:
                    return False
        description = {
            "_id": file.storage_key,
            "length": Int64(file.size),
            "chunkSize": CHUNK_BYTES,
            "uploadDate": file.created_at,
            "filename": file.name,
        }
        plan += [steps.insert(GRIDFS_FILES, [description]), steps.insert(FILES, [self._record])]
        return all(await db.write(*plan, *checks))

    def _chunk_steps(self) -> Iterator[Step]:
        key, content = self._file.storage_key, self._content
        starts = range(0, len(content), CHUNK_BYTES)
        for first in range(0, len(starts), _CHUNKS_PER_COMMAND):
            chunks = [
                {"files_id": key, "n": n, "data": content[start : start + CHUNK_BYTES]}
                for n, start in enumerate(starts[first : first + _CHUNKS_PER_COMMAND], first)
            ]
            yield steps.insert(GRIDFS_CHUNKS, chunks)

    async def _clean_up(self, answer_by: float, *, may_be_running: bool) -> None:
        """Remove what a failed upload wrote: now if the server answers, else when it is back."""
        db, leftovers = self._db, self._leftovers
        emptied = asyncio.Event()

        async def fence_and_empty() -> None:
            # A hidden record in its place stops the upload from storing one without content.
            await db.write(steps.update(FILES, leftovers, _HIDE, upsert=True))
            await _remove_many_chunks(db, leftovers)
            await db.write(*_content_removal([leftovers]))

        async def clean_up() -> None:
            if may_be_running:
                await db.connection.insist(fence_and_empty)
                emptied.set()
                await db.connection.outwait_lost_commands()
            await db.connection.insist(lambda: _remove(db, [leftovers]))

        db.connection.start_chore(clean_up()).add_done_callback(lambda _: emptied.set())
        patience = 0 if may_be_running else answer_by - monotonic()
        await wait_for(emptied, max(patience, _WAIT_ON_A_SILENT_SERVER))


async def _read_chunks(db: Database, key: object, size: object) -> bytes:
    """The content up to its first missing chunk."""
    content = io.BytesIO()
    n = 0
    while content.tell() != size:
        command = {
            "find": db.prefix + GRIDFS_CHUNKS,
            "filter": {"files_id": key, "n": {"$gte": n}},
            "sort": {"n": 1},
            "limit": _CHUNKS_PER_COMMAND,
            "singleBatch": True,
        }
        chunks = (await db.connection.ask(command))["cursor"]["firstBatch"]
        if not chunks or chunks[-1]["n"] != n + len(chunks) - 1:
            break
        content.writelines(chunk["data"] for chunk in chunks)
        n += len(chunks)
    return content.getvalue()


async def remove_files(
    db: Database, where: Document, ordering: Ordering | None = None, limit: int = UNBOUNDED
) -> int:
    """Delete the first `limit` matches with their content. Count those that this call deleted."""
    removed = 0
    while removed < limit:
        wanted = min(limit - removed, _FILES_PER_DELETE)
        options = {"projection": _CONTENT_FIELDS, "limit": wanted}
        if ordering:
            records = await db.find_in_order(FILES, where, ordering, **options)
        else:
            records = await db.find(FILES, where, **options)
        for batch in batches(records, _size_of, _BYTES_PER_DELETE):
            removed += await _remove(db, batch)
        if len(records) < wanted:
            break
    return removed


async def _remove(db: Database, records: list[Document]) -> int:
    named = {"_id": {"$in": [record["_id"] for record in records]}}
    hide = steps.update(FILES, named, _HIDE, multi=True)
    if _size_of(records[0]) > _BYTES_PER_DELETE:  # Such a file comes alone.
        await db.write(hide)
        await _remove_many_chunks(db, records[0])
    counts = await db.write(hide, *_content_removal(records), steps.delete(FILES, named))
    return counts[-1]


async def _remove_many_chunks(db: Database, record: Document) -> None:
    """Delete a large file's chunks in parts, until one command can take the rest."""
    for end in range(_BYTES_PER_DELETE, _size_of(record), _BYTES_PER_DELETE):
        part = {"files_id": record.get("storageKey"), "n": {"$lt": end // CHUNK_BYTES}}
        await db.write(steps.delete(GRIDFS_CHUNKS, part))


def _content_removal(records: list[Document]) -> list[Step]:
    keys = [record.get("storageKey") for record in records]
    return [
        steps.delete_ids(GRIDFS_FILES, keys),
        steps.delete(GRIDFS_CHUNKS, {"files_id": {"$in": keys}}),
        steps.delete_ids(OLD_CONTENTS, keys),
    ]


def _size_of(record: Document) -> int:
    return int(record.get("size") or 0)
