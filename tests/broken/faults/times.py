"""Times that do not read back as they should, each in one field."""

from datetime import UTC, datetime, timedelta, timezone

from msgspec.structs import replace

from reference_providers.base import stamps
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.TIME, "times.utc-milliseconds", "generated.times")
class ZoneReplaced(Memory):
    """An expiry's zone is replaced by UTC, without converting it."""

    async def save_file(self, **fields):
        def relabelled(moment):
            return moment.replace(tzinfo=UTC) if moment.tzinfo else moment

        return await super().save_file(**changed(fields, "expires_at", relabelled, datetime))


@fault(Kind.TIME, "times.utc-milliseconds")
class ReadInTheServersZone(Memory):
    """A task's start reads back as the right instant, in another zone."""

    async def _get_task(self, id):
        task = await super()._get_task(id)
        if task and task.started_at:
            task.started_at = task.started_at.astimezone(timezone(timedelta(hours=-1)))
        return task


@fault(Kind.TIME, "times.now")
class CreatedTimeRounded(Memory):
    """The column rounds a time that the write returned cut."""

    async def _insert_file(self, file, content):
        moment = datetime.now(UTC) + timedelta(microseconds=500)
        rounded = moment.replace(microsecond=moment.microsecond // 1000 * 1000)
        return await super()._insert_file(replace(file, created_at=rounded), content)


@fault(Kind.TIME, "times.cut-offs")
class CutOffKeepsMicroseconds(Memory):
    """A prune's cut-off is not cut to milliseconds."""

    async def prune(self, before):
        return await super().prune(before) + await self._prune_events(before)


@fault(Kind.TIME, "times.utc-milliseconds")
class TimesEndIn2038(Memory):
    """A deadline is held in 32 bits of seconds."""

    async def _update_conversation(self, id, changes, version):
        last = datetime.fromtimestamp(2**31 - 1, UTC)
        changes = changed(changes, "action_due_at", lambda due: min(due, last))
        return await super()._update_conversation(id, changes, version)


@fault(Kind.TIME, "times.before-1970")
class EarlyTimesClamped(Memory):
    """A time before 1970 is stored as the epoch."""

    async def _update_task(self, id, changes):
        epoch = datetime.fromtimestamp(0, UTC)
        changes = changed(changes, "completed_at", lambda moment: max(moment, epoch))
        return await super()._update_task(id, changes)


@fault(Kind.TIME, "times.running-clock")
class ClockReadTwice(Memory):
    """The clock is read once for the task returned and again for its row."""

    async def _insert_task(self, task):
        await super()._insert_task(replace(task, updated_at=stamps.now()))
