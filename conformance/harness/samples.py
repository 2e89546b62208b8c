"""Valid records for rules to work with, and a snapshot of a store for "changes nothing" checks.

A builder fills in what its method requires, and keywords override. A `full_` one gives every
optional field a value too, as far as the claimed flags allow.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from conformance.harness.copying import copied
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import (
    Conversation,
    FileRecord,
    Message,
    NewEvent,
    Task,
    TaskComment,
    TaskResult,
)

SOME_TIME = datetime(2031, 2, 3, 4, 5, 6, 789000, UTC)
LEASE_KEY, LEASE_OWNER = "key", "owner"
# What each method requires, apart from a parent.
CONVERSATION = {"agent_id": "agent"}
MESSAGE = {"role": "user", "content": "hello"}
FILE = {"name": "notes.txt", "mime_type": "text/plain", "content": b"bytes"}
TASK = {"agent_id": "agent", "input": "do it"}
RESULT = {"content": "done"}
_AT_ONCE = 12
_EVERYTHING = 1000


async def conversation(p: Provider, **given: Any) -> Conversation:
    created: Conversation = await p.create_conversation(**CONVERSATION | given)
    return created


async def message(p: Provider, conversation_id: str, **given: Any) -> Message:
    required = {"conversation_id": conversation_id, **MESSAGE}
    created: Message = await p.create_message(**required | given)
    return created


async def file(p: Provider, **given: Any) -> FileRecord:
    saved: FileRecord = await p.save_file(**FILE | given)
    return saved


async def task(p: Provider, **given: Any) -> Task:
    created: Task = await p.create_task(**TASK | given)
    return created


async def result(p: Provider, task_id: str, **given: Any) -> TaskResult:
    required = {"task_id": task_id, **RESULT}
    created: TaskResult = await p.create_task_result(**required | given)
    return created


async def lease(p: Provider, **given: Any) -> Any:
    """The `LeaseAttempt`."""
    return await p.acquire_lease(**{"key": LEASE_KEY, "owner": LEASE_OWNER, **given})


def comment(**given: Any) -> TaskComment:
    required = {"id": "c1", "task_id": "t1", "role": "user", "content": "a remark"}
    return TaskComment(**{**required, "created_at": SOME_TIME, **given})


def event(**given: Any) -> NewEvent:
    return NewEvent(**{"type": "note", **given})


def nested(label: str) -> dict[str, Any]:
    """A JSON object with containers inside it, which says what field it was made for."""
    return {label: {"list": [1, {"deep": [label]}]}, "flag": True}


async def full_conversation(t: Trial, **given: Any) -> Conversation:
    optional = {"user_id": "user", "title": "a title"}
    optional_json = {"metadata": nested("metadata"), "state": nested("state")}
    created = await conversation(t.provider, **{**optional, **optional_json, **given})
    if t.claims("action_deadlines"):
        created = await t.provider.update_conversation(created.id, action_due_at=SOME_TIME)
    return created


async def full_message(t: Trial, conversation_id: str, **given: Any) -> Message:
    optional = {
        "content": [nested("content")],
        "name": "a name",
        "tool_calls": [nested("tool_calls")],
        "tool_call_id": "call_1",
        "files": [nested("files")],
        "metadata": nested("metadata"),
    }
    return await message(t.provider, conversation_id, **optional | given)


async def full_file(t: Trial, parent: Message, **given: Any) -> FileRecord:
    optional: dict[str, Any] = {
        "conversation_id": parent.conversation_id,
        "message_id": parent.id,
        "user_id": "user",
        "agent_id": "agent",
        "metadata": nested("metadata"),
    }
    if t.claims("file_index"):
        optional["expires_at"] = SOME_TIME
    return await file(t.provider, **optional | given)


async def full_task(t: Trial, **given: Any) -> Task:
    optional = {
        "user_id": "user",
        "conversation_id": "a label",
        "callback_url": "https://example.com/done",
        "files": [nested("files")],
        "metadata": nested("metadata"),
    }
    created = await task(t.provider, **optional | given)
    filled: Task = await t.provider.update_task(
        created.id,
        status="failed",
        started_at=SOME_TIME,
        completed_at=SOME_TIME + timedelta(minutes=1),
        error="an error",
        comments=[comment(task_id=created.id, metadata=nested("comment"))],
    )
    return filled


async def full_result(t: Trial, task_id: str, **given: Any) -> TaskResult:
    optional = {
        "files": [nested("files")],
        "metadata": nested("metadata"),
        "usage": nested("usage"),
    }
    return await result(t.provider, task_id, **optional | given)


@dataclass(frozen=True)
class Family:
    """The ids of one full record of each kind. The result and the events go by their parent's."""

    conversation: str
    message: str
    file: str
    task: str


async def family(t: Trial) -> Family:
    """Store one full record of each kind; where claimed, an event and a live lease as well."""
    parent = await full_conversation(t)
    child = await full_message(t, parent.id)
    attachment = await full_file(t, child)
    job = await full_task(t, conversation_id=parent.id)
    await full_result(t, job.id)
    if t.claims("events"):
        await t.provider.events.append(parent.id, [event(data=nested("data"), run_id="run")])
    if t.claims("leases"):
        await lease(t.provider, data=nested("data"))
    return Family(parent.id, child.id, attachment.id, job.id)


async def snapshot(
    t: Trial, *, files: Iterable[str] = (), leases: Iterable[str] = (LEASE_KEY,)
) -> dict[str, Any]:
    """A deep copy of all that the provider shows. Name the files and leases that no list has."""
    p = t.provider
    conversations = (await p.get_conversations(limit=_EVERYTHING)).data
    tasks = (await p.get_tasks(limit=_EVERYTHING)).data
    ids = [each.id for each in conversations]
    seen: dict[str, Any] = {
        "conversations": conversations,
        "messages": {id: await p.get_messages(id, limit=_EVERYTHING) for id in ids},
        "files": {id: (await p.get_file(id), await p.get_file_content(id)) for id in files},
        "tasks": tasks,
        "results": {each.id: await p.get_task_result(each.id) for each in tasks},
    }
    if t.counts_contents:
        seen["file contents held"] = await t.count_contents()
    if t.claims("file_index"):
        seen["listed files"] = {id: await p.list_files(id, limit=_EVERYTHING) for id in ids}
    if t.claims("events"):
        seen["events"] = {id: (await p.events.list(id, limit=_EVERYTHING)).events for id in ids}
    if t.claims("leases"):
        found = await p.get_leases(list(leases)) + await p.list_expired_leases(limit=_EVERYTHING)
        seen["leases"] = {each.key: each for each in found}
    return copied(seen)


@asynccontextmanager
async def changing_nothing(t: Trial, ids: Family, what: str) -> AsyncIterator[None]:
    """Fail if the calls in this block, which `what` describes, change the store."""
    before = await snapshot(t, files=[ids.file])
    t.clock.advance(ms=1)  # So that a touched `updated_at` shows.
    yield
    t.same(await snapshot(t, files=[ids.file]), before, f"the store changed after {what}")


async def in_bulk[T](count: int, create: Callable[[int], Awaitable[T]]) -> list[T]:
    """`create(0)`, `create(1)` and so on, twelve at a time: for when their order is no matter."""
    made: list[T] = []
    for first in range(0, count, _AT_ONCE):
        calls = [create(n) for n in range(first, min(first + _AT_ONCE, count))]
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            made.append(outcome)
    return made
