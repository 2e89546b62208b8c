"""Mistakes on a real MongoDB, where the server or its driver does the damage."""

from msgspec.structs import asdict, replace

from conformance import UNSET
from reference_providers.base.events import numbered
from reference_providers.mongodb import MongoDBProvider, factory, layout, steps
from reference_providers.mongodb.events import remove_log
from reference_providers.mongodb.files import remove_files
from reference_providers.mongodb.values import encode
from tests.broken.bases import Breakable
from tests.broken.kinds import Kind
from tests.broken.registry import fault


class MongoDB(Breakable, MongoDBProvider):
    reference = factory

    def collection(self, name):
        """The driver's own collection, with its default settings."""
        return self._client[self._database_name][self._prefix + name]


@fault(Kind.SPECIAL_KEYS, "json.keys")
class RefBecomesDBRef(MongoDB):
    """The driver decodes `$ref` with `$id` as a DBRef."""

    async def _get_task(self, id):
        task = await super()._get_task(id)
        stored = await self.collection(layout.TASKS).find_one({"_id": id})
        return task and replace(task, metadata=stored["metadata"])


@fault(Kind.LIMIT, "lists.pages")
class ZeroLimitIsNoLimit(MongoDB):
    """The limit goes to the server, where 0 means none."""

    async def _list_tasks(self, query):
        found = self.collection(layout.TASKS).find(layout.fields(query.filters), limit=query.limit)
        return await super()._list_tasks(replace(query, limit=len(await found.to_list())))


@fault(Kind.UNCHECKED, "arguments.not-a-str")
class OperatorAsId(MongoDB):
    """An id goes into the query unchecked, so `{"$ne": None}` finds somebody's message."""

    async def get_message(self, id):
        if isinstance(id, dict) and self.is_connected():
            found = await self.collection(layout.MESSAGES).find_one({"_id": id})
            return found and layout.read_message(found)
        return await super().get_message(id)


@fault(Kind.FILTERS, "leases.list-prefix")
class PrefixAsRegex(MongoDB):
    """The prefix goes into a regular expression unescaped."""

    async def _list_expired_leases(self, prefix, now, limit):
        where = {"expiresAt": {"$lte": now}, "_id": {"$regex": f"^{prefix}"}}
        found = await self._db.find(layout.LEASES, where, sort={"expiresAt": 1}, limit=limit)
        return list(map(layout.read_lease, found))


@fault(Kind.TIME, "files.save")
class NaiveDatetimes(MongoDB):
    """The client is not `tz_aware`, so a file's time comes back without a zone."""

    async def _get_file(self, id):
        file = await super()._get_file(id)
        stored = await self.collection(layout.FILES).find_one({"_id": id})
        return file and replace(file, created_at=stored["createdAt"])


@fault(Kind.SIZE_GUARD, "size.growing-record", raises="OperationFailure")
class GuardSeesOnlyTheState(MongoDB):
    """Each field is measured alone, and together they pass the 16 MiB of a document."""

    async def _update_conversation(self, id, changes, version):
        if "metadata" in changes and version is None:
            change = {"$set": {"metadata": encode("metadata", changes["metadata"])}}
            await self.collection(layout.CONVERSATIONS).find_one_and_update({"_id": id}, change)
        return await super()._update_conversation(id, changes, version)


@fault(Kind.OUT_OF_ORDER, "events.follower-misses-nothing", racy=True)
class ReserveThenInsert(MongoDB):
    """Numbers are reserved with `$inc`, and the events inserted afterwards."""

    async def _append_events(self, conversation_id, events, created_at, stop_reason):
        if await self._get_conversation(conversation_id) is None:
            return None
        change = {"$inc": {"lastSeq": len(events)}}
        if stop_reason is not UNSET:
            change["$set"] = {"stopReason": stop_reason}
        stream = await self._db.modify(
            layout.EVENT_STREAMS, {"_id": conversation_id}, change, upsert=True
        )
        first = stream["lastSeq"] - len(events) + 1
        stored = numbered(conversation_id, events, first, created_at)
        await self.collection(layout.EVENTS).insert_many(layout.fields(asdict(e)) for e in stored)
        return first


@fault(Kind.LATE_WRITE, "concurrency.delete-beside-child-write", racy=True)
class ChildrenDeletedFirst(MongoDB):
    """Messages are swept before the conversation goes, so one written between them stays."""

    async def _delete_conversation(self, id):
        await self._db.sweep(layout.MESSAGES, {"conversationId": id})
        await remove_files(self._db, {"conversationId": id})
        await remove_log(self._db, id)
        await self._apply(steps.delete(layout.CONVERSATIONS, {"_id": id}))


@fault(Kind.STRAY_CONTENT, "files.no-orphaned-content")
class DeleteLeavesChunks(MongoDB):
    """A delete removes the record and the GridFS document, and leaves the chunks."""

    async def _delete_file(self, id):
        if file := await self._get_file(id):
            await self.collection(layout.FILES).delete_one({"_id": id})
            await self.collection(layout.GRIDFS_FILES).delete_one({"_id": file.storage_key})
