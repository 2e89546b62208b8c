"""Mistakes in connecting, in what is claimed, in ids, and in which error comes first."""

import threading

from msgspec.structs import replace

from conformance import NotFoundError, StorageError, ValidationError
from reference_providers.base import checks
from tests.broken.bases import Memory, changed
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.LIFECYCLE, "lifecycle.repeatable")
class SecondConnectWipes(Memory):
    """Connecting while connected starts with new tables."""

    async def connect(self):
        if self.is_connected():
            for id in list(self._conversations.rows):
                await self._delete_conversation(id)
        await super().connect()


@fault(Kind.LIFECYCLE, "lifecycle.repeatable")
class SecondDisconnectRaises(Memory):
    """Disconnecting twice closes a pool that is already gone."""

    async def disconnect(self):
        if not self.is_connected():
            raise StorageError("the pool is closed")
        await super().disconnect()


@fault(Kind.LIFECYCLE, "lifecycle.reconnect")
class CannotReconnect(Memory):
    """A flag set by the first disconnect makes later connects do nothing."""

    async def _close(self):
        self.notes["closed"] = True

    async def connect(self):
        if "closed" not in self.notes:
            await super().connect()


@fault(Kind.LIFECYCLE, "lifecycle.not-connected")
class ContentReadWhileDisconnected(Memory):
    """One method forgets to check the connection."""

    async def get_file_content(self, id):
        return self._contents.get(checks.string("id", id))


@fault(Kind.LIFECYCLE, "lifecycle.not-connected")
class EmptyBatchWhileDisconnected(Memory):
    """The short cut for an empty batch comes before the check of the connection."""

    async def append(self, conversation_id, events):
        if events == [] and isinstance(conversation_id, str):
            return []
        return await super().append(conversation_id, events)


@fault(Kind.LIFECYCLE, "lifecycle.capabilities-stable")
class CapabilitiesNeedConnection(Memory):
    """The limits are asked of the server, so they differ while disconnected."""

    def capabilities(self):
        claimed = super().capabilities()
        return claimed if self.is_connected() else replace(claimed, max_file_bytes=2**20)


@fault(Kind.WRONG_ANSWER, "lifecycle.capabilities")
class TinyStateLimit(Memory):
    """The limit on a state is 64 KiB, below the least allowed."""

    def capabilities(self):
        return replace(super().capabilities(), max_state_bytes=2**16)


@fault(Kind.LEAKED_THREAD, "lifecycle.process-exits")
class ConnectTwiceLeaksThread(Memory):
    """Each connect starts a thread, and a disconnect stops only the latest."""

    async def connect(self):
        await super().connect()
        self.notes["stop"] = stop = threading.Event()
        threading.Thread(target=stop.wait, args=(20,)).start()

    async def _close(self):
        self.notes["stop"].set()


@fault(Kind.WRONG_ERROR, "lifecycle.not-connected")
class ArgumentsBeforeConnection(Memory):
    """One method checks an argument before the connection."""

    async def create_task(self, **fields):
        checks.required_text("agent_id", fields["agent_id"], checks.LABEL)
        return await super().create_task(**fields)


@fault(Kind.WRONG_ERROR, "arguments.before-lookup")
class LookupBeforeArguments(Memory):
    """One update looks for the record before it checks the arguments."""

    async def update_message(self, id, **fields):
        if await self.get_message(id) is None:
            raise NotFoundError("no such message")
        return await super().update_message(id, **fields)


@fault(Kind.WRONG_ERROR, "arguments.before-version")
class VersionBeforeArguments(Memory):
    """A stale version is reported before a bad argument."""

    async def update_conversation_if(self, id, version, **fields):
        held = await self.get_conversation(id)
        if held and held.version != checks.count("version", version):
            return None
        return await super().update_conversation_if(id, version, **fields)


@fault(Kind.WRONG_ERROR, "ids.unknown")
class UnknownLooksStale(Memory):
    """A conditional update that matches no row is always taken for a stale version."""

    async def update_conversation_if(self, id, version, **fields):
        try:
            return await super().update_conversation_if(id, version, **fields)
        except NotFoundError:
            return None


@fault(Kind.WRONG_ERROR, "ids.unknown", "concurrency.deletes-at-once")
class DeleteOfUnknownRaises(Memory):
    """Deleting a task that is not there is an error."""

    async def _delete_task(self, id):
        if id not in self._tasks.rows:
            raise NotFoundError("no such task")
        await super()._delete_task(id)


@fault(Kind.WRONG_ERROR, "ids.unknown")
class OddIdIsInvalid(Memory):
    """An id with U+0000 is refused, where it is only unknown."""

    async def get_task_result(self, task_id):
        if self.is_connected() and "\x00" in checks.string("task_id", task_id):
            raise ValidationError("not an id")
        return await super().get_task_result(task_id)


@fault(Kind.FILTERS, "ids.unknown")
class IdsIgnoreTrailingSpaces(Memory):
    """The id column pads with spaces, so an id with one more finds the record."""

    async def _get_message(self, id):
        return await super()._get_message(id.rstrip(" "))


@fault(Kind.FILTERS, "ids.unknown")
class DeleteIgnoresCase(Memory):
    """One delete compares ids without regard to case."""

    async def _delete_task(self, id):
        for held in [each for each in self._tasks.rows if each.lower() == id.lower()]:
            await super()._delete_task(held)


@fault(Kind.WRONG_ANSWER, "ids.unique", "concurrency.creates")
class IdsFromTheClock(Memory):
    """A task's id is its millisecond, so two made at once are one."""

    async def _insert_task(self, task):
        task.id = f"task_{task.created_at.timestamp()}"
        await super()._insert_task(task)


@fault(Kind.WRONG_ANSWER, "ids.unique")
class IdsTooLong(Memory):
    """A message's id holds its conversation's id and the storage path."""

    async def _insert_message(self, message):
        message.id = f"conversations/{message.conversation_id}/messages/{message.id}"
        return await super()._insert_message(message)


@fault(Kind.WRONG_ERROR, "ids.unknown")
class EmptyParentIsNoParent(Memory):
    """A file whose conversation is `""` is saved without one."""

    async def save_file(self, **fields):
        return await super().save_file(**changed(fields, "conversation_id", _or_none, str))


@fault(Kind.WRONG_ERROR, "ids.unknown")
class EmptyCursorIsNoCursor(Memory):
    """The cursor `""` is ignored."""

    async def get_messages(self, conversation_id, **options):
        options = changed(options, "after", _or_none, str)
        return await super().get_messages(conversation_id, **options)


def _or_none(text):
    return text or None


@fault(Kind.WRONG_ANSWER, "lifecycle.methods")
class ClaimsWhatItLacks(Memory):
    """`file_index` is claimed, and one of its methods is missing."""

    purge_expired_files = None
