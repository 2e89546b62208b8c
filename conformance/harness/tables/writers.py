"""The table of every way to write a field: on the create path and on each update path."""

from collections.abc import AsyncIterator, Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from conformance.harness import samples
from conformance.harness.tables import fields as table
from conformance.harness.tables.fields import Field
from conformance.harness.tables.invocations import Invocation
from conformance.harness.tables.writer import Reader, Values, Writer

_CREATE_STAMPS: tuple[str, ...] = ("created_at", "updated_at")
_UPDATE_STAMPS: tuple[str, ...] = ("updated_at",)


async def _listed(list_them: Callable[..., Any], id: str) -> Any:
    """The record as a list shows it. It is the newest, unless the order is wrong too."""
    for limit in (1, 1000):
        for record in (await list_them(limit=limit, order="desc")).data:
            if record.id == id:
                return record
    return None


class CreateConversation(Writer):
    label = "create_conversation"
    fields = table.CONVERSATION
    stamps = _CREATE_STAMPS

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, named={**samples.CONVERSATION, **values})

    def readers(self, record: Any) -> dict[str, Reader]:
        return {
            "get_conversation": partial(self.p.get_conversation, record.id),
            "get_conversations": partial(_listed, self.p.get_conversations, record.id),
        }

    async def surroundings(self) -> dict[str, Any]:
        return {"get_conversations": await self.p.get_conversations(limit=1)}


class UpdateConversation(CreateConversation):
    label = "update_conversation"
    fields = table.CONVERSATION_CHANGES
    stamps = _UPDATE_STAMPS
    keeps_fields = True

    async def start(self) -> None:
        self.id = (await samples.conversation(self.p)).id

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, {"id": self.id}, values)

    async def surroundings(self) -> dict[str, Any]:
        return {"get_conversation": await self.p.get_conversation(self.id)}


class UpdateConversationIf(UpdateConversation):
    label = "update_conversation_if"
    needs = ("atomic_update",)
    version = 0

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, {"id": self.id, "version": self.version}, values)

    def record_in(self, returned: Any) -> Any:
        self.version += 1
        return returned


class _ChildWriter(Writer):
    async def start(self) -> None:
        self.parent = (await samples.conversation(self.p)).id

    async def surroundings(self) -> dict[str, Any]:
        return {"get_conversation": await self.p.get_conversation(self.parent)}


class CreateMessage(_ChildWriter):
    label = "create_message"
    fields = table.MESSAGE
    stamps = _CREATE_STAMPS

    def invocation(self, values: Values) -> Invocation:
        required = {"conversation_id": self.parent, **samples.MESSAGE}
        return Invocation(self.label, named={**required, **values})

    def readers(self, record: Any) -> dict[str, Reader]:
        return {
            "get_message": partial(self.p.get_message, record.id),
            "get_messages": partial(_listed, partial(self.p.get_messages, self.parent), record.id),
        }

    async def surroundings(self) -> dict[str, Any]:
        newest = await self.p.get_messages(self.parent, limit=1, order="desc")
        return await super().surroundings() | {"get_messages": newest}


class UpdateMessage(CreateMessage):
    label = "update_message"
    fields = table.MESSAGE_CHANGES
    stamps = _UPDATE_STAMPS
    keeps_fields = True

    async def start(self) -> None:
        await super().start()
        self.id = (await samples.message(self.p, self.parent)).id

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, {"id": self.id}, values)


class SaveFile(_ChildWriter):
    label = "save_file"
    fields = table.FILE
    stamps = ("created_at",)

    def invocation(self, values: Values) -> Invocation:
        required = {"conversation_id": self.parent, **samples.FILE}
        return Invocation(self.label, named={**required, **values})

    def readers(self, record: Any) -> dict[str, Reader]:
        readers: dict[str, Reader] = {"get_file": partial(self.p.get_file, record.id)}
        if self.t.claims("file_index"):
            list_files = partial(self.p.list_files, self.parent)
            readers["list_files"] = partial(_listed, list_files, record.id)
        return readers

    async def surroundings(self) -> dict[str, Any]:
        seen = await super().surroundings()
        if self.t.claims("file_index"):
            seen["list_files"] = await self.p.list_files(self.parent, limit=1, order="desc")
        if self.t.counts_contents:
            seen["the count of file contents"] = await self.t.count_contents()
        return seen


class CreateTask(Writer):
    label = "create_task"
    fields = table.TASK
    stamps = _CREATE_STAMPS

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, named={**samples.TASK, **values})

    def readers(self, record: Any) -> dict[str, Reader]:
        return self._task_readers(record.id)

    def _task_readers(self, id: str) -> dict[str, Reader]:
        return {
            "get_task": partial(self.p.get_task, id),
            "get_tasks": partial(_listed, self.p.get_tasks, id),
        }

    async def surroundings(self) -> dict[str, Any]:
        return {"get_tasks": await self.p.get_tasks(limit=1)}


class UpdateTask(CreateTask):
    label = "update_task"
    fields = table.TASK_CHANGES
    stamps = _UPDATE_STAMPS
    keeps_fields = True

    async def start(self) -> None:
        self.id = (await samples.task(self.p)).id

    def invocation(self, values: Values) -> Invocation:
        return Invocation(self.label, {"id": self.id}, values)

    async def surroundings(self) -> dict[str, Any]:
        return {"get_task": await self.p.get_task(self.id)}


class UpdateComments(UpdateTask):
    """The record is the second of a task's two comments."""

    label = "update_task.comments"
    fields = table.COMMENT
    stamps = ()
    keeps_fields = False
    always_given = frozenset({"id", "task_id", "role", "content", "created_at"})

    def invocation(self, values: Values) -> Invocation:
        comments = [samples.comment(id="c0"), samples.comment(**values)]
        return Invocation("update_task", {"id": self.id}, {"comments": comments})

    def record_in(self, returned: Any) -> Any:
        return returned.comments[1] if returned and len(returned.comments) == 2 else None

    def readers(self, record: Any) -> dict[str, Reader]:
        async def comment_in(read_task: Reader) -> Any:
            return self.record_in(await read_task())

        return {c: partial(comment_in, read) for c, read in self._task_readers(self.id).items()}


class CreateResult(Writer):
    label = "create_task_result"
    fields = table.RESULT
    stamps = ("created_at",)

    async def prepare(self) -> None:
        self.task = (await samples.task(self.p)).id

    def invocation(self, values: Values) -> Invocation:
        required = {"task_id": self.task, **samples.RESULT}
        return Invocation("create_task_result", named={**required, **values})

    def readers(self, record: Any) -> dict[str, Reader]:
        return {"get_task_result": partial(self.p.get_task_result, self.task)}

    async def surroundings(self) -> dict[str, Any]:
        return {
            "get_task": await self.p.get_task(self.task),
            "get_task_result": await self.p.get_task_result(self.task),
        }


class ReplaceResult(CreateResult):
    label = "create_task_result.again"

    async def start(self) -> None:
        await super().prepare()
        await samples.full_result(self.t, self.task)

    async def prepare(self) -> None:
        """Every write replaces the same task's result."""


class AppendEvents(_ChildWriter):
    """Every other write puts the record second in a batch, since a lone event may go its own
    way."""

    label = "events.append"
    fields = table.EVENT
    stamps = ("created_at",)
    needs = ("events",)
    always_given = frozenset({"type"})
    _is_alone = True

    def invocation(self, values: Values) -> Invocation:
        self._is_alone = not self._is_alone
        batch = [*([] if self._is_alone else [samples.event()]), samples.event(**values)]
        return Invocation(self.label, {"conversation_id": self.parent, "events": batch})

    def record_in(self, returned: Any) -> Any:
        return returned[-1] if returned else None

    def readers(self, record: Any) -> dict[str, Reader]:
        async def listed() -> Any:
            page = await self.p.events.list(self.parent, after=record.seq - 1)
            return self.record_in(page.events)

        return {"events.list": listed}

    async def surroundings(self) -> dict[str, Any]:
        newest = await self.p.events.list(self.parent, limit=1, order="desc")
        return await super().surroundings() | {"events.list": newest.events}


class _LeaseWriter(Writer):
    needs = ("leases",)
    stamps = ("expires_at",)
    ttl = timedelta(milliseconds=5)

    async def prepare(self) -> None:
        self.key = f"key-{self.t.random.getrandbits(32):08x}"

    def invocation(self, values: Values) -> Invocation:
        required = {"key": self.key, "owner": samples.LEASE_OWNER, "ttl": self.ttl}
        return Invocation("acquire_lease", named={**required, **values})

    def record_in(self, returned: Any) -> Any:
        return returned.lease if returned.acquired else None

    def stamped(self, now: datetime) -> Values:
        return super().stamped(now + self.ttl)

    def readers(self, record: Any) -> dict[str, Reader]:
        async def live() -> Any:
            return next(iter(await self.p.get_leases([record.key])), None)

        return {"get_leases": live}

    async def surroundings(self) -> dict[str, Any]:
        return {
            "get_leases": await self.p.get_leases([self.key]),
            "list_expired_leases": await self.p.list_expired_leases(prefix=self.key),
        }


class AcquireLease(_LeaseWriter):
    """Reads in the ways that change the lease too; the other two paths need not repeat those."""

    label = "acquire_lease"
    fields = table.LEASE
    _rival = "the rival of every owner"

    def readers(self, record: Any) -> dict[str, Reader]:
        key = record.key

        async def lost_to() -> Any:
            return (await self.p.acquire_lease(key=key, owner=self._rival)).lease

        async def expired() -> Any:
            self.t.clock.advance(self.ttl.total_seconds())
            found = await self.p.list_expired_leases(prefix=key)
            return next((lease for lease in found if lease.key == key), None)

        return {
            **super().readers(record),
            "a loser's acquire_lease": lost_to,
            "renew_lease": partial(self.p.renew_lease, key=key, owner=record.owner, ttl=self.ttl),
            "list_expired_leases": expired,
        }

    async def reads(self, record: Any, times: int = 1) -> AsyncIterator[tuple[str, Any]]:
        async for read in super().reads(record, times):
            yield read
        attempt = await self.p.acquire_lease(key=record.key, owner=self._rival)
        yield "the next holder's taken_over", attempt.taken_over
        await self.p.release_lease(key=record.key, owner=self._rival)


class ReacquireLease(_LeaseWriter):
    label = "acquire_lease.again"
    fields = table.LEASE_AGAIN

    async def prepare(self) -> None:
        await super().prepare()
        await samples.lease(self.p, key=self.key, ttl=self.ttl, data={"old": 1})


class TakeOverLease(_LeaseWriter):
    label = "acquire_lease.takeover"
    fields = table.LEASE_TAKEN_OVER

    async def prepare(self) -> None:
        await super().prepare()
        await samples.lease(self.p, key=self.key, owner="former", ttl=self.ttl, data={"old": 1})
        self.t.clock.advance(self.ttl.total_seconds())


WRITERS: dict[str, type[Writer]] = {
    writer.label: writer
    for writer in (
        CreateConversation,
        UpdateConversation,
        UpdateConversationIf,
        CreateMessage,
        UpdateMessage,
        SaveFile,
        CreateTask,
        UpdateTask,
        UpdateComments,
        CreateResult,
        ReplaceResult,
        AppendEvents,
        AcquireLease,
        ReacquireLease,
        TakeOverLease,
    )
}


def writers_of(wanted: Callable[[Field], object]) -> dict[str, type[Writer]]:
    """The cases of a rule: each way to write that has such a field."""
    return {label: way for label, way in WRITERS.items() if any(map(wanted, way.fields))}
