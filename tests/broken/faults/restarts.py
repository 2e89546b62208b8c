"""Mistakes on a SQLite file, most of which show only after a restart or a kill."""

import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC

from msgspec.structs import replace

from conformance import UNSET
from tests.broken.bases import SQLite
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.NOT_DURABLE, "restarts.leases", "restarts.everything")
class LeasesClearedAtConnect(SQLite):
    """Connecting clears the leases, as left over from the last run."""

    async def _open(self):
        await super()._open()
        await self._write("DELETE FROM {leases}")


@fault(Kind.NOT_DURABLE, "restarts.every-write")
class RunningTasksFailAtConnect(SQLite):
    """Connecting marks the tasks that were running as failed."""

    async def _open(self):
        await super()._open()
        await self._write("UPDATE {tasks} SET status = 'failed' WHERE status = 'running'")


@fault(Kind.NOT_DURABLE, "concurrency.shared-log", "restarts.event-numbers")
class StopReasonKeptInMemory(SQLite):
    """The stop reason is known only to the object that appended it."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        if stop_reason is not UNSET:
            self.notes[conversation_id] = stop_reason
        return await super()._append_events(conversation_id, events, created_at, stop_reason)

    async def _summarize_events(self, conversation_ids):
        found = await super()._summarize_events(conversation_ids)
        return {id: replace(each, stop_reason=self.notes.get(id)) for id, each in found.items()}


@fault(Kind.NUMBERS, "restarts.exact-values", "restarts.every-field")
class CacheHidesLossyColumn(SQLite):
    """A state's integers are stored as doubles, which a cache hides until the restart."""

    async def _insert_conversation(self, conversation):
        self.notes[conversation.id] = text = json.dumps(conversation.state)
        stored = replace(conversation, state=json.loads(text, parse_int=float))
        await super()._insert_conversation(stored)

    async def _close(self):
        self.notes.clear()
        await super()._close()

    async def _get_conversation(self, id):
        found = await super()._get_conversation(id)
        if found and not found.version and id in self.notes:
            found.state = json.loads(self.notes[id])
        return found


@fault(Kind.NUMBER_REUSED, "restarts.event-numbers")
class CounterRebuiltAtConnect(SQLite):
    """Connecting sets each counter to the highest number still stored."""

    async def _open(self):
        await super()._open()
        await self._write(
            """UPDATE {event_streams} AS stream SET last_seq = (
                SELECT coalesce(max(seq), 0) FROM {events}
                WHERE conversation_id = stream.conversation_id)"""
        )


@fault(Kind.TIES, "restarts.tie-order")
class TiesLostAtConnect(SQLite):
    """Connecting rebuilds the table of tasks in the order of its key."""

    async def _open(self):
        await super()._open()
        await self._write("UPDATE {tasks} SET rowid = random()")


@fault(Kind.ORPHANS, "restarts.relations", "concurrency.shared-deletes")
class ForeignKeysOnlyAtCreation(SQLite):
    """`PRAGMA foreign_keys` is part of the script that creates the tables."""

    async def _open(self):
        existed = os.path.exists(self._filename)
        await super()._open()
        if existed:
            await self._database.writer.run(
                lambda db: db.execute("PRAGMA foreign_keys = OFF").close()
            )


@fault(Kind.TIME, "times.process-zone", "processes.another-time-zone")
class TimesStoredInLocalZone(SQLite):
    """A task's time is stored as the process's wall clock shows it."""

    async def _insert_task(self, task):
        local = task.created_at.astimezone().replace(tzinfo=UTC)
        await super()._insert_task(replace(task, created_at=local))


@fault(Kind.BOUND_VARIABLES, "leases.get-many", raises="OperationalError")
class OneVariablePerKey(SQLite):
    """Each key is a bound variable, and SQLite takes 32,766 unless it was built for more."""

    async def _get_leases(self, keys, now):
        with closing(sqlite3.connect(":memory:")) as db:
            db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)
            db.execute(f"SELECT 1 WHERE '' IN ({','.join('?' * len(keys))})", keys)
        return await super()._get_leases(keys, now)


@fault(Kind.NOT_DURABLE, "faults.returned-writes-survive", racy=True)
class WritesBehind(SQLite):
    """A result is acknowledged at once, and written at the next read or the disconnect."""

    async def _put_task_result(self, result):
        if await self._get_task(result.task_id) is None:
            return None
        result.id = (await self._get_task_result(result.task_id) or result).id
        self.notes[result.task_id] = replace(result)
        return result.id

    async def _get_task_result(self, task_id):
        if task_id in self.notes:
            await super()._put_task_result(self.notes.pop(task_id))
        return await super()._get_task_result(task_id)

    async def _close(self):
        for task_id in list(self.notes):
            await self._get_task_result(task_id)
        await super()._close()


@fault(
    Kind.NOT_DURABLE, "faults.killed-at-an-await", "processes.no-file-without-content", racy=True
)
class RecordBeforeContent(SQLite):
    """A file's record is committed before its content, and a kill can part them."""

    async def _insert_file(self, file, content):
        if stored := await super()._insert_file(file, b""):
            fill = "UPDATE {file_contents} SET content = $2 WHERE storage_key = $1"
            await self._write(fill, file.storage_key, content)
        return stored


@fault(Kind.NOT_DURABLE, "faults.killed-midway", racy=True)
class BatchCommittedEventByEvent(SQLite):
    """Each event of a batch is a transaction of its own, though no gaps are claimed."""

    async def _append_events(self, conversation_id, events, *rest):
        append = super()._append_events
        async with self.lock():
            numbers = [await append(conversation_id, [event], *rest) for event in events]
        return numbers[0]


@fault(Kind.NOT_DURABLE, "restarts.new-ids")
class IdsCountedFromOneAgain(SQLite):
    """Ids come from a counter in the object, which starts over."""

    async def _insert_task(self, task):
        self.notes["tasks"] = number = self.notes.get("tasks", 0) + 1
        task.id = f"task_{number}"
        await super()._insert_task(task)


@fault(Kind.NOT_DURABLE, "restarts.version")
class VersionsResetAtConnect(SQLite):
    """The migration that adds `version` and fills it with 0 runs at every connect."""

    async def _open(self):
        await super()._open()
        await self._write("UPDATE {conversations} SET version = 0")
