"""Objects shared between the provider and its caller."""

from copy import deepcopy

from msgspec.structs import replace

from tests.broken.bases import Memory
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.SHARED, "copies.arguments")
class ShallowCopyOfArgument(Memory):
    """A task's metadata is copied one level deep."""

    async def create_task(self, **fields):
        task = await super().create_task(**fields)
        if fields.get("metadata") == task.metadata:
            self.notes[task.id] = dict(fields["metadata"])
        return task

    async def _get_task(self, id):
        task = await super()._get_task(id)
        return task and replace(task, metadata=deepcopy(self.notes.get(id, task.metadata)))

    async def _update_task(self, id, changes):
        self.notes.pop(id, None)
        return await super()._update_task(id, changes)


@fault(Kind.SHARED, "copies.results")
class CacheHandsOutItsRecord(Memory):
    """A file's record is cached, and every read gets the cached object."""

    async def _get_file(self, id):
        file = await super()._get_file(id)
        return file and replace(file, metadata=self.notes.setdefault(id, file.metadata))


@fault(Kind.SHARED, "copies.results")
class OneEmptyDictForAll(Memory):
    """Every message without metadata gets the same `{}`."""

    async def _insert_message(self, message):
        message.metadata = message.metadata or self.notes
        return await super()._insert_message(message)


@fault(Kind.SHARED, "copies.file-content")
class BufferKept(Memory):
    """A bytearray is kept and not copied."""

    async def save_file(self, **fields):
        file = await super().save_file(**fields)
        if isinstance(fields["content"], bytearray):
            self._contents[file.id] = fields["content"]
        return file

    async def _get_file_content(self, id):
        return bytes(self._contents[id]) if id in self._contents else None


@fault(Kind.SHARED, "copies.arguments")
class ArgumentNormalisedInPlace(Memory):
    """The caller's state is normalised in place."""

    def _checked_state(self, state):
        checked = super()._checked_state(state)
        if state:
            state.clear()
            state.update(deepcopy(checked))
        return checked


@fault(Kind.SHARED, "copies.every-call")
class SummaryIsTheStoredObject(Memory):
    """A summary is the very object that the log counts in."""

    async def _summarize_events(self, conversation_ids):
        return {id: self._summaries[id] for id in conversation_ids if id in self._summaries}


@fault(Kind.SHARED, "json.conversions", "copies.arguments")
class WriteEchoesItsArgument(Memory):
    """An update returns the metadata that it was given, not what it stored."""

    async def update_message(self, id, **fields):
        message = await super().update_message(id, **fields)
        return replace(message, metadata=fields.get("metadata") or message.metadata)
