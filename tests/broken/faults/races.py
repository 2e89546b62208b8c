"""Mistakes that show only when calls overlap. Each window is one turn of the loop."""

from msgspec.structs import asdict, replace

from conformance import UNSET, EventSummary
from reference_providers.base import decide_lease
from reference_providers.base.events import numbered
from tests.broken.bases import Memory, round_trip
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(
    Kind.CHECK_THEN_WRITE,
    "leases.one-winner",
    "leases.extend-or-take-over",
    "concurrency.lease-history",
    racy=True,
)
class AcquireChecksThenWrites(Memory):
    """Acquire reads the key, decides, and then writes."""

    async def _acquire_lease(self, wanted, now):
        attempt = decide_lease(self._leases.get(wanted.key), wanted, now)
        await round_trip()
        if attempt:
            self._leases.put(wanted.key, attempt.lease)
        return attempt


@fault(Kind.CHECK_THEN_WRITE, "leases.one-winner", racy=True)
class LosersNameTheExpiredHolder(Memory):
    """One asker wins, but the losers report the lease that they read before the race."""

    async def _acquire_lease(self, wanted, now):
        seen = self._leases.get(wanted.key)
        await round_trip()
        attempt = await super()._acquire_lease(wanted, now)
        return attempt or replace(attempt, lease=seen or attempt.lease)


@fault(Kind.LOST_UPDATE, "leases.pairs-at-once", racy=True)
class RenewalOverwritesCancel(Memory):
    """A renewal writes back the whole lease, over a request to cancel."""

    async def _renew_lease(self, key, owner, now, expires_at):
        seen = self._leases.get(key)
        await round_trip()
        renewed = await super()._renew_lease(key, owner, now, expires_at)
        if renewed and seen:
            return self._leases.update(key, {"cancel_requested": seen.cancel_requested})
        return renewed


@fault(Kind.FORMER_HOLDER, "leases.takeover-stands", racy=True)
class ReleaseChecksThenDeletes(Memory):
    """A release checks the owner and then deletes by key, perhaps a taker's lease."""

    async def _release_lease(self, key, owner):
        held = self._leases.get(key)
        await round_trip()
        return bool(held and held.owner == owner and self._leases.remove(key))


@fault(
    Kind.LOST_UPDATE, "conversations.one-writer-wins", "concurrency.conversation-history", racy=True
)
class VersionCheckedThenWritten(Memory):
    """A conditional update compares the version and then updates without it."""

    async def _update_conversation(self, id, changes, version):
        held = self._conversations.get(id)
        await round_trip()
        if held and version in (None, held.version):
            return await super()._update_conversation(id, changes, None)
        return None


@fault(Kind.LOST_UPDATE, "concurrency.conversation-pairs", racy=True)
class VersionCountedInTheClient(Memory):
    """A plain update writes the version that it read, plus one."""

    async def _update_conversation(self, id, changes, version):
        held = self._conversations.get(id)
        await round_trip()
        updated = await super()._update_conversation(id, changes, version)
        return updated and self._conversations.update(id, {"version": held.version + 1})


@fault(Kind.LOST_UPDATE, "concurrency.different-fields", racy=True)
class TaskWrittenBackWhole(Memory):
    """An update reads the task, changes it, and writes every field back."""

    async def _update_task(self, id, changes):
        held = self._tasks.get(id)
        await round_trip()
        return held and await super()._update_task(id, asdict(held) | changes)


@fault(Kind.LOST_UPDATE, "concurrency.child-beside-update", racy=True)
class MessageWritesParentBack(Memory):
    """A new message writes its whole conversation back, over an update."""

    async def _insert_message(self, message):
        parent = self._conversations.get(message.conversation_id)
        await round_trip()
        if parent:
            self._conversations.update(parent.id, asdict(parent))
        return await super()._insert_message(message)


@fault(Kind.LOST_UPDATE, "concurrency.own-update", racy=True)
class UpdateReadsBack(Memory):
    """An update returns a read made afterwards, which may be a later writer's."""

    async def _update_message(self, id, changes):
        await super()._update_message(id, changes)
        await round_trip()
        return self._messages.get(id)


@fault(
    Kind.LOST_UPDATE,
    "concurrency.own-conditional-update[same-fields]",
    "concurrency.own-conditional-update[other-fields]",
    racy=True,
)
class ConditionalUpdateReadsItsDeadlineBack(Memory):
    """A conditional update fetches the deadline afterwards, as from a table of its own."""

    async def _update_conversation(self, id, changes, version):
        updated = await super()._update_conversation(id, changes, version)
        if updated and version is not None:
            await round_trip()
            updated.action_due_at = (self._conversations.get(id) or updated).action_due_at
        return updated


@fault(Kind.LOST_UPDATE, "tasks.one-result-at-once", racy=True)
class FirstResultsRace(Memory):
    """A result is looked for and then inserted, so racing first results keep their own ids."""

    async def _put_task_result(self, result):
        is_first = result.task_id not in self._results.rows
        await round_trip()
        if is_first:
            self._results.remove(result.task_id)
        return await super()._put_task_result(result)


@fault(Kind.LOST_UPDATE, "concurrency.conversation-history", racy=True)
class ReadFillsAStaleCache(Memory):
    """A read that began before an update puts the old conversation in the cache."""

    async def _get_conversation(self, id):
        found = await super()._get_conversation(id)
        if found and id not in self.notes:
            await round_trip()
            self.notes[id] = {"title": found.title, "version": found.version}
        return found and replace(found, **self.notes[id])

    async def _update_conversation(self, id, changes, version):
        self.notes.pop(id, None)
        return await super()._update_conversation(id, changes, version)


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class MessageLandsAfterDelete(Memory):
    """The conversation is looked for, and the message inserted afterwards."""

    async def _insert_message(self, message):
        exists = self._has_conversation(message.conversation_id)
        await round_trip()
        if exists and not await super()._insert_message(message):
            self._messages.put(message.id, message)
        return exists


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class FileLandsAfterItsMessageIsDeleted(Memory):
    """The message is looked for, and the file inserted afterwards."""

    async def _insert_file(self, file, content):
        await round_trip()
        return await super()._insert_file(file, content)


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class ResultDeletedBeforeTask(Memory):
    """The result is deleted first and the task afterwards, so a new result slips between."""

    async def _delete_task(self, id):
        self._results.remove(id)
        await round_trip()
        self._tasks.remove(id)


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-update", racy=True)
class UpdateRevivesMessage(Memory):
    """An update is a read and an upsert, which brings a deleted message back."""

    async def _update_message(self, id, changes):
        held = self._messages.get(id)
        await round_trip()
        if held and id not in self._messages.rows:
            self._messages.put(id, held)
        return await super()._update_message(id, changes)


@fault(Kind.NUMBER_SHARED, "events.appends-at-once", "concurrency.event-history", racy=True)
class FirstAppendsShareNumbers(Memory):
    """A log that does not exist yet is created by each appender, starting at 0."""

    async def _append_events(self, conversation_id, *batch):
        if conversation_id not in self._summaries:
            await round_trip()
            self._summaries.pop(conversation_id, None)
        return await super()._append_events(conversation_id, *batch)


@fault(Kind.OUT_OF_ORDER, "events.follower-misses-nothing", "events.summary-never-ahead", racy=True)
class ReserveThenInsertEach(Memory):
    """Numbers are reserved, and the events inserted one at a time afterwards."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        if not await super()._append_events(conversation_id, [], created_at, stop_reason):
            return None
        summary = self._summaries[conversation_id]
        first, summary.last_seq = summary.last_seq + 1, summary.last_seq + len(events)
        for event in numbered(conversation_id, events, first, created_at):
            await round_trip()
            self._events.put((conversation_id, event.seq), event)
        return first


@fault(Kind.STOP_REASON, "events.stop-reason-in-a-race", racy=True)
class StopReasonSetAfterwards(Memory):
    """An idle event's reason is stored by a second statement, perhaps after a later event."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        at_once = UNSET if isinstance(stop_reason, str) else stop_reason
        first = await super()._append_events(conversation_id, events, created_at, at_once)
        if isinstance(stop_reason, str):
            await round_trip()
            self._summaries.get(conversation_id, EventSummary(last_seq=0)).stop_reason = stop_reason
        return first


@fault(Kind.WRONG_ANSWER, "files.purges-at-once", racy=True)
class PurgesCountTheSameFiles(Memory):
    """A purge counts the files that it found, though another purge removed them."""

    async def _purge_files(self, before, limit):
        expiries = [row.keys["expires_at"] for row in self._files.rows.values()]
        await round_trip()
        await super()._purge_files(before, limit)
        return min(sum(expiry <= before for expiry in expiries if expiry), limit)


@fault(Kind.WRONG_ANSWER, "events.prunes-at-once", racy=True)
class PruneCountsFirst(Memory):
    """A prune counts the old events, and then deletes them."""

    async def _prune_events(self, before):
        count = sum(row.keys["created_at"] < before for row in self._events.rows.values())
        await round_trip()
        await super()._prune_events(before)
        return count


@fault(Kind.SIDE_EFFECT, "files.purge-beside-writes", racy=True)
class PurgeSweepsUploads(Memory):
    """A purge removes all content with no record, and so that of a save under way."""

    async def _insert_file(self, file, content):
        self.notes[file.id] = content
        await round_trip()
        return await super()._insert_file(file, self.notes.pop(file.id, b""))

    async def _purge_files(self, before, limit):
        self.notes.clear()
        return await super()._purge_files(before, limit)


@fault(Kind.STRAY_CONTENT, "concurrency.delete-leaves-no-content", racy=True)
class LoserOfTheRaceKeepsItsContent(Memory):
    """A save that finds its conversation gone at the last step does not remove its content."""

    async def _insert_file(self, file, content):
        if self._has_conversation(file.conversation_id):
            self._contents[file.id] = content
            await round_trip()
        return await super()._insert_file(file, content)


@fault(Kind.LIFECYCLE, "concurrency.connect-beside-writes", racy=True)
class SecondConnectDropsTheConnection(Memory):
    """Connecting again closes the connection first, under the calls that are using it."""

    async def connect(self):
        await self.disconnect()
        await round_trip()
        await super().connect()
