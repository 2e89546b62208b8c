"""Mistakes on a SQLite file that show only beside another provider object or process."""

import asyncio
import sqlite3
from collections import defaultdict
from contextlib import closing
from copy import deepcopy

from msgspec.structs import asdict

from reference_providers.base import decide_lease
from reference_providers.sql import statements
from tests.broken.bases import SQLite
from tests.broken.kinds import Kind
from tests.broken.registry import fault

_process_locks = defaultdict(asyncio.Lock)  # By store name.


@fault(
    Kind.LOCAL_LOCK,
    "concurrency.shared-reads",
    "processes.writes-are-seen",
)
class TaskCachedPerObject(SQLite):
    """A task is cached, and only this object's own writes clear the cache."""

    async def _get_task(self, id):
        if not self.notes.get(id):
            self.notes[id] = await super()._get_task(id)
        return deepcopy(self.notes[id])

    def _write(self, template, *arguments):
        self.notes.clear()
        return super()._write(template, *arguments)


@fault(
    Kind.LOCAL_LOCK,
    "leases.one-winner",
    "conversations.one-writer-wins",
    "events.appends-at-once",
    racy=True,
)
class LockPerObject(SQLite):
    """A read and the write that depends on it are guarded by a lock in the object."""

    async def _acquire_lease(self, wanted, now):
        leases = self._mappings.leases
        async with self.lock():
            attempt = decide_lease(await self._get(leases, wanted.key, "key"), wanted, now)
            if attempt:
                put = statements.insert(leases).replace("INSERT", "REPLACE")
                await self._write(put, *leases.dump(attempt.lease))
        return attempt

    async def _update_conversation(self, id, changes, version):
        async with self.lock():
            held = await self._get_conversation(id)
            if held and version in (None, held.version):
                return await super()._update_conversation(id, changes, None)
        return None

    async def _append_events(self, conversation_id, *batch):
        async with self.lock():
            summary = (await self._summarize_events([conversation_id])).get(conversation_id)
            first = await super()._append_events(conversation_id, *batch)
        return first and (summary.last_seq + 1 if summary else 1)


@fault(Kind.LOCAL_LOCK, "processes.leases", "processes.updates", "processes.events", racy=True)
class LockPerProcess(LockPerObject):
    """A read and the write that depends on it are guarded by a lock in the module."""

    def lock(self):
        return _process_locks[self.store.name]


@fault(Kind.LOCAL_LOCK, "processes.first-connects", racy=True, raises="OperationalError")
class SchemaCheckedThenCreated(SQLite):
    """A table is looked for and then created, with no lock between processes."""

    async def _open(self):
        with closing(sqlite3.connect(self.store.directory / "settings.db")) as db:
            if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                db.execute("CREATE TABLE settings (name, value)")
        await super()._open()


@fault(Kind.LOCAL_LOCK, "processes.creates", racy=True)
class IdsCountedPerObject(SQLite):
    """A message's id is the next row number, read under a lock in the object."""

    async def _insert_message(self, message):
        async with self.lock():
            [(count,)] = await self._read("SELECT coalesce(max(rowid), 0) FROM {messages}")
            message.id = f"msg_{count + 1}"
            return await super()._insert_message(message)


@fault(Kind.LOST_UPDATE, "concurrency.shared-updates")
class RememberedTaskWrittenBack(SQLite):
    """An update writes back the whole task as this object last wrote it."""

    async def _update_task(self, id, changes):
        if task := await super()._update_task(id, self.notes.get(id, {}) | changes):
            self.notes[id] = deepcopy(asdict(task))
        return task


@fault(Kind.TIES, "lists.ties-across-objects")
class OwnTiesFirst(SQLite):
    """Ties are broken by a counter in the object, which has no number for others' messages."""

    async def _insert_message(self, message):
        self.notes[message.id] = len(self.notes)
        return await super()._insert_message(message)

    async def _list_messages(self, query):
        def place(message):
            return message.created_at, self.notes.get(message.id, len(self.notes))

        if rows := await super()._list_messages(query):
            rows[0].sort(key=place, reverse=query.descending)
        return rows


@fault(Kind.LOCAL_LOCK, "concurrency.shared-leases")
class LeaseBelongsToTheObject(SQLite):
    """Only the object that acquired a lease can release it, as with an advisory lock."""

    async def _acquire_lease(self, wanted, now):
        self.notes[wanted.key, wanted.owner] = True
        return await super()._acquire_lease(wanted, now)

    async def _release_lease(self, key, owner):
        return (key, owner) in self.notes and await super()._release_lease(key, owner)


@fault(Kind.LIFECYCLE, "concurrency.come-and-go")
class DisconnectReleasesLeases(SQLite):
    """Disconnecting tidies the leases away."""

    async def _close(self):
        await self._write("DELETE FROM {leases}")
        await super()._close()


@fault(Kind.LOCAL_LOCK, "concurrency.first-connects", racy=True, raises="FileExistsError")
class FolderCheckedThenMade(SQLite):
    """A folder is looked for, and made once the database is open."""

    async def _open(self):
        folder = self.store.directory / "uploads"
        is_new = not folder.exists()
        await super()._open()
        self._connected = True  # So that a disconnect closes the file, whatever comes next.
        if is_new:
            folder.mkdir()


@fault(Kind.LATE_WRITE, "processes.deletes", racy=True)
class DeleteGuardedInOneProcess(SQLite):
    """Files are deleted before their conversation, under a lock that only one process sees."""

    async def _insert_file(self, file, content):
        async with _process_locks[self.store.name]:
            return await super()._insert_file(file, content)

    async def _delete_conversation(self, id):
        async with _process_locks[self.store.name]:
            for file in (await self.list_files(id)).data:
                await self._delete_file(file.id)
            await self._write("DELETE FROM {conversations} WHERE id = $1", id)
