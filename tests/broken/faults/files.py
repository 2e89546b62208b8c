"""Mistakes in saving, listing and purging files."""

from datetime import timedelta
from hashlib import sha256
from pathlib import PurePosixPath

from msgspec.structs import replace

from reference_providers.base import stamps
from tests.broken.bases import Memory
from tests.broken.kinds import Kind
from tests.broken.registry import fault


@fault(Kind.ALTERED, "files.content", "generated.bytes")
class EmptyContentIsMissing(Memory):
    """Empty content reads as `None`."""

    async def _get_file_content(self, id):
        return self._contents.get(id) or None


@fault(Kind.ALTERED, "files.content")
class SizeCountsItems(Memory):
    """The size of a memoryview is its `len`, which counts items and not bytes."""

    async def save_file(self, **fields):
        file = await super().save_file(**fields)
        return self._files.update(file.id, {"size": len(fields["content"])})


@fault(Kind.ALTERED, "files.save")
class AgentOfFileNotStored(Memory):
    """A column is missing from the INSERT of a file."""

    async def _insert_file(self, file, content):
        return await super()._insert_file(replace(file, agent_id=None), content)


@fault(Kind.ORPHANS, "files.message-gives-conversation")
class MessageGivesNoConversation(Memory):
    """A file that names only a message belongs to no conversation."""

    async def _conversation_of(self, message_id, named):
        await super()._conversation_of(message_id, named)
        return named


@fault(Kind.UNCHECKED, "files.other-conversation")
class MessageOverridesConversation(Memory):
    """A file that names a message and another conversation goes to the message's."""

    async def _conversation_of(self, message_id, named):
        unknown = None if self._has_conversation(named) else named
        return await super()._conversation_of(message_id, unknown)


@fault(Kind.STRAY_CONTENT, "files.no-orphaned-content")
class ContentBeforeParentCheck(Memory):
    """The content is stored before the conversation is looked for."""

    async def _insert_file(self, file, content):
        self._contents[file.id] = content
        return await super()._insert_file(file, content)


@fault(Kind.STRAY_CONTENT, "files.no-orphaned-content", "files.purge-frees-content")
class DeleteLeavesContent(Memory):
    """Removing a file's record leaves its content."""

    def _remove_file(self, id):
        self._files.remove(id)

    async def _get_file_content(self, id):
        return self._contents[id] if id in self._files.rows else None


@fault(Kind.SIDE_EFFECT, "files.delete")
class EqualContentShared(Memory):
    """Equal content is stored once, and goes with the first of its files to be deleted."""

    async def _delete_file(self, id):
        content = self._contents.get(id)
        for twin in [each for each, held in self._contents.items() if held == content]:
            self._remove_file(twin)


@fault(Kind.WRONG_ANSWER, "files.storage-key")
class AnySuffixInStorageKey(Memory):
    """Whatever follows the last dot of the name goes into the storage key."""

    async def _insert_file(self, file, content):
        file.storage_key = file.storage_key[:32] + PurePosixPath(file.name).suffix
        return await super()._insert_file(file, content)


@fault(Kind.WRONG_ANSWER, "files.storage-key-random")
class StorageKeyIsAHash(Memory):
    """The storage key is a hash of the content, and so can be guessed."""

    async def _insert_file(self, file, content):
        file.storage_key = sha256(content).hexdigest()[:32] + file.storage_key[32:]
        return await super()._insert_file(file, content)


@fault(Kind.LIMIT, "files.list-cap")
class PageOfFilesEchoesTheLimit(Memory):
    """A capped page reports the limit that was asked for."""

    async def list_files(self, conversation_id, *, limit=100, **options):
        page = await super().list_files(conversation_id, limit=limit, **options)
        return replace(page, limit=limit)


@fault(Kind.WRONG_ANSWER, "files.expired-until-purged")
class ExpiredFileHidden(Memory):
    """An expired file cannot be read, though it has not been purged."""

    async def _get_file_content(self, id):
        file = self._files.get(id)
        if file and file.expires_at and file.expires_at <= stamps.now():
            return None
        return await super()._get_file_content(id)


@fault(Kind.CUT_OFF, "files.purge")
class PurgeStrictlyBefore(Memory):
    """A file that expires exactly at the cut-off stays."""

    async def _purge_files(self, before, limit):
        return await super()._purge_files(before - timedelta(milliseconds=1), limit)


@fault(Kind.WRONG_ANSWER, "files.purge-order")
class PurgeInOrderOfInsertion(Memory):
    """A limited purge takes the oldest rows, not the earliest to expire."""

    async def _purge_files(self, before, limit):
        files = self._files.records(self._files.rows.values())
        expired = [file for file in files if file.expires_at and file.expires_at <= before][:limit]
        for file in expired:
            self._remove_file(file.id)
        return len(expired)


@fault(Kind.LIMIT, "files.purge-limits")
class PurgeCappedAtAThousand(Memory):
    """A purge shares the cap of the list."""

    async def _purge_files(self, before, limit):
        return await super()._purge_files(before, min(limit, 1000))


@fault(Kind.LIMIT, "files.purge-limits")
class PurgeDefaultsToAHundred(Memory):
    """A purge shares the default limit of the list."""

    async def purge_expired_files(self, *, before, limit=100):
        return await super().purge_expired_files(before=before, limit=limit)


@fault(Kind.WRONG_ANSWER, "files.list")
class ListJoinsThroughMessages(Memory):
    """Files are found by way of their messages, so those with none are not listed."""

    async def _list_files(self, query):
        files, total = await super()._list_files(query)
        return [file for file in files if file.message_id], total
