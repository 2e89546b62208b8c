"""Reads and durable writes on the collections of one prefix."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pymongo.errors import OperationFailure

from conformance.interface import UnavailableError
from reference_providers.mongodb import layout, steps
from reference_providers.mongodb.connection import DUPLICATE_KEY, Connection, server_code, typed
from reference_providers.mongodb.steps import Step
from reference_providers.mongodb.values import UNDECODED, Document, batches, decode

_NO_INDEX_OR_SEVERAL = frozenset({2, 27})
_UNKNOWN_COMMAND = frozenset({59, 115})
_WHOLE_RESULT = 2**31 - 1
_SWEEP_BATCH = 5000


class Ordering(NamedTuple):
    """A sort, and the index that yields it.

    Documents that tie on every sorted field (old ones have no `seq`, and two processes may give
    the same) keep their place in an index, so naming it makes their order the same on each read.
    """

    sort: dict[str, int]
    hint: dict[str, int]


class Database:
    def __init__(self, connection: Connection, prefix: str, write_concern: Document) -> None:
        self.connection = connection
        self.prefix = prefix
        self.write_concern = write_concern
        self.finish = connection.finish
        self.last_counted: set[str] = set()  # Collections whose latest page needed a count.
        self._namespace_prefix = f"{connection.database.name}.{prefix}"
        self._has_bulk_write = True

    async def find_one(self, collection: str, where: Document, **options: Any) -> Document | None:
        found = await self.find(collection, where, limit=1, **options)
        return found[0] if found else None

    async def get[Record](
        self, collection: str, where: Document, read: Callable[[Document], Record]
    ) -> Record | None:
        found = await self.find(collection, where, limit=1)
        return read(found[0]) if found else None

    async def has(self, collection: str, where: Document) -> bool:
        return bool(await self.find(collection, where, limit=1, projection={"_id": 1}))

    async def find(self, collection: str, where: Document, **options: Any) -> list[Document]:
        """Every match. A `limit` must be positive: to the server, 0 means none."""
        name = self.prefix + collection
        command = {"find": name, "filter": where, "batchSize": _WHOLE_RESULT, **options}
        cursor = (await self.connection.ask(command, UNDECODED))["cursor"]
        reply = decode(cursor)
        if not reply["id"]:
            documents: list[Document] = reply["firstBatch"]
            return documents
        # Past 16 MiB. Only the session that opened a cursor may go on, so the driver starts over.
        await self.connection.ask({"killCursors": name, "cursors": [reply["id"]]})
        per_reply = len(reply["firstBatch"])
        del cursor, reply
        return await self._find_with_cursor(name, where, options, per_reply)

    async def _find_with_cursor(
        self, name: str, where: Document, options: Document, per_reply: int
    ) -> list[Document]:
        for option in options.keys() & {"sort", "hint"}:
            options[option] = list(options[option].items())
        cursor = self.connection.database[name].find(where, **options)
        documents: list[Document] = []
        while batch := await self.connection.call(lambda: cursor.to_list(per_reply)):
            documents += map(decode, batch)
        return documents

    async def find_in_order(
        self, collection: str, where: Document, ordering: Ordering, **options: Any
    ) -> list[Document]:
        sort, hint = ordering
        try:
            return await self.find(collection, where, sort=sort, hint=hint, **options)
        except UnavailableError as error:
            if server_code(error) not in _NO_INDEX_OR_SEVERAL:
                raise
        # The index is missing, as it may be with `auto_index` off, so ties go by id.
        return await self.find(collection, where, sort=sort | {"_id": sort["seq"]}, **options)

    async def find_ids(self, collection: str, ids: Iterable[str]) -> list[Document]:
        found = []
        for batch in batches(ids, lambda id: 4 * len(id) + 256):
            found += await self.find(collection, {"_id": {"$in": batch}})
        return found

    async def count(self, collection: str, where: Document) -> int:
        # With no filter the server gives an estimate, which a crash can leave wrong.
        command = {"count": self.prefix + collection, "query": where or {"_id": {"$gte": ""}}}
        return int((await self.connection.ask(command))["n"])

    async def write(self, *plan: Step) -> list[int]:
        """Take the steps in order, up to 16 MiB in all. Return how many documents each matched.

        In one command they share one wait for the journal. As separate commands each waits for
        itself, since a server that restarted between two would have lost the first.
        """
        if len(plan) > 1 and self._has_bulk_write:
            try:
                return await self._write_at_once(plan)
            except UnavailableError as error:
                if server_code(error) not in _UNKNOWN_COMMAND:
                    raise
                self._has_bulk_write = False
        return [await self._write_step(step) for step in plan]

    async def _write_step(self, step: Step) -> int:
        command = steps.command_for(step, self.prefix)
        command["writeConcern"] = self.write_concern
        reply = await self.connection.send(command)
        _raise_failure(reply, reply.get("writeErrors"))
        return int(reply["n"])

    async def _write_at_once(self, plan: tuple[Step, ...]) -> list[int]:
        command = steps.bulk_command_for(plan, self._namespace_prefix)
        command["writeConcern"] = self.write_concern
        reply: Document = await self.connection.call(lambda: self.connection.admin.command(command))
        outcomes = reply["cursor"]["firstBatch"]
        _raise_failure(reply, outcomes[-1:] if reply["nErrors"] else None)
        return steps.counts_by_step(plan, outcomes)

    async def modify(
        self, collection: str, where: Document, change: Any, *, new: bool = True, **options: Any
    ) -> Document | None:
        """Change one document, and return it as this very change left it, or found it."""
        command = {
            "findAndModify": self.prefix + collection,
            "query": where,
            "update": change,
            "new": new,
            "writeConcern": self.write_concern,
            **options,
        }
        try:
            reply = await self.connection.send(dict(command), UNDECODED)
        except UnavailableError as error:
            if server_code(error) != DUPLICATE_KEY:
                raise
            # Another upsert made the document first, so now there is one to change.
            reply = await self.connection.send(command, UNDECODED)
        _raise_failure(reply, None)
        return None if reply["value"] is None else decode(reply["value"])

    async def change_indexes(self, command: Document) -> None:
        """Wait while writes are confirmed. With no majority a primary answers, but never ends."""
        write_of_nothing = steps.delete_ids(layout.OLD_CONTENTS, [])  # No build locks that one.
        reply = await self.connection.send_patiently(
            command | {"writeConcern": self.write_concern}, lambda: self.write(write_of_nothing)
        )
        _raise_failure(reply, None)

    async def sweep(self, collection: str, where: Document) -> int:
        """Delete every match, a batch at a time so that none nears the deadline. Count them."""
        removed = 0
        while True:
            found = await self.find(collection, where, projection={"_id": 1}, limit=_SWEEP_BATCH)
            if found:
                ids = [document["_id"] for document in found]
                removed += await self._write_step(steps.delete_ids(collection, ids))
            if len(found) < _SWEEP_BATCH:
                return removed


def _raise_failure(reply: Document, write_errors: list[Document] | None) -> None:
    """A write command answers `ok` even when a statement or the write concern failed."""
    failure = write_errors[0] if write_errors else reply.get("writeConcernError")
    if failure:
        raise typed(OperationFailure(failure.get("errmsg", ""), failure.get("code")))
