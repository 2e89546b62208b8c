"""Mistakes that show when a write is cancelled or rolled back."""

import asyncio

from conformance import EventSummary
from tests.broken.bases import Memory, round_trip
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.STRAY_CONTENT, "faults.cancel-leaves-no-content", racy=True)
class CancelledSaveLeavesContent(Memory):
    """The content is written first, and nothing removes it if the save is cancelled."""

    async def _insert_file(self, file, content):
        self._contents[file.id] = content
        await round_trip()
        del self._contents[file.id]
        return await super()._insert_file(file, content)


@fault(Kind.CANCEL, "faults.cancelled-write", racy=True)
class CancelledMessageTouchesParent(Memory):
    """The conversation's time and the message are two writes, and a cancel can part them."""

    async def _insert_message(self, message):
        self._conversations.update(message.conversation_id, {"updated_at": message.created_at})
        await round_trip()
        return await super()._insert_message(message)


@fault(Kind.CANCEL, "faults.cancelled-write", racy=True, hangs=True)
class CancelKeepsTheLock(Memory):
    """A lock is released after the write and not in a `finally`."""

    async def _update_task(self, id, changes):
        await self.lock().acquire()
        await round_trip()
        self.lock().release()
        return await super()._update_task(id, changes)


@fault(Kind.CANCEL, "faults.cancelled-delete", racy=True)
class CancelledDeleteCannotBeRepeated(Memory):
    """The conversation goes first, and a delete that does not find it stops there."""

    async def _delete_conversation(self, id):
        if self._conversations.remove(id):
            self._last_activity.pop(id, None)
            await round_trip()
            await super()._delete_conversation(id)


@fault(Kind.ONE_TRANSACTION, "concurrency.refusals-stay-apart", racy=True)
class RollbackTakesOthersWrites(Memory):
    """Messages share one transaction, so the rollback for a refused one undoes the others."""

    async def _insert_message(self, message):
        uncommitted = self.notes.setdefault("uncommitted", [])
        if not await super()._insert_message(message):
            for id in uncommitted:
                self._messages.remove(id)
            return False
        uncommitted.append(message.id)
        await round_trip()
        uncommitted.clear()
        return True


@fault(Kind.ONE_TRANSACTION, "faults.cancel-spares-others", racy=True)
class CancelRollsBackOthers(Memory):
    """Messages share one transaction, which a cancelled one rolls back."""

    async def _insert_message(self, message):
        self.notes[message.id] = stored = await super()._insert_message(message)
        try:
            await round_trip()
        except asyncio.CancelledError:
            for id in self.notes:
                self._messages.remove(id)
            raise
        finally:
            del self.notes[message.id]
        return stored


@fault(Kind.CANCEL, "faults.numbers-after-cancel", racy=True)
class CancelledAppendLeavesAHole(Memory):
    """Numbers come from a sequence, which no rollback undoes, though no gaps are claimed."""

    async def _append_events(self, conversation_id, events, *rest):
        try:
            await round_trip()
        except asyncio.CancelledError:
            summary = self._summaries.setdefault(conversation_id, EventSummary(last_seq=0))
            summary.last_seq += len(events)
            raise
        return await super()._append_events(conversation_id, events, *rest)


@fault(Kind.CANCEL, "faults.cancelled-write[update_task]", racy=True)
class CompletionStampedSeparately(Memory):
    """A task's `completed_at` is set by a second statement, outside any transaction."""

    async def _update_task(self, id, changes):
        later = {"completed_at": changes.pop("completed_at")} if "completed_at" in changes else {}
        await super()._update_task(id, changes)
        await round_trip()
        return await super()._update_task(id, later)
