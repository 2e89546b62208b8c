"""Calls as data, and a valid call of every method: rules spoil one argument at a time."""

from collections.abc import Awaitable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from msgspec import structs

from conformance.harness import samples
from conformance.harness.flags import ARGUMENT_FLAGS, FLAGS, METHOD_FLAGS
from conformance.harness.samples import LEASE_KEY, LEASE_OWNER, SOME_TIME, Family
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider

_BATCHES = ("events", "comments")


@dataclass(frozen=True)
class Invocation:
    """A parameter such as `events.type` means that field of the last record in `events`."""

    method: str
    positional: Mapping[str, Any] = field(default_factory=dict)
    named: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_read(self) -> bool:
        return any(word in self.method for word in ("get_", "list", "summary"))

    @property
    def is_removal(self) -> bool:
        return any(word in self.method for word in ("delete", "purge", "prune", "release"))

    def on(self, provider: Provider) -> Awaitable[Any]:
        call: Awaitable[Any] = provider.call(self.method, *self.positional.values(), **self.named)
        return call

    def parameters(self) -> Iterator[tuple[str, Any]]:
        for name, value in {**self.positional, **self.named}.items():
            if name in _BATCHES:
                for inner, item in structs.asdict(value[-1]).items():
                    yield f"{name}.{inner}", item
            else:
                yield name, value

    def but(self, parameter: str, value: object) -> Invocation:
        name, _, inner = parameter.partition(".")
        if inner:
            *others, last = {**self.positional, **self.named}[name]
            value = [*others, structs.replace(last, **{inner: value})]
        if name in self.positional:
            return Invocation(self.method, {**self.positional, name: value}, self.named)
        return Invocation(self.method, self.positional, {**self.named, name: value})


@dataclass(frozen=True)
class Area:
    """Calls that share a case: those on one kind of record, or those that one flag adds."""

    name: str

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name,) if self.name in FLAGS else ()

    @classmethod
    def of(cls, method: str, parameter: str = "") -> Area:
        kind = next((k for k in ("conversation", "message", "file") if k in method), "task")
        return cls(ARGUMENT_FLAGS.get(parameter) or METHOD_FLAGS.get(method) or f"{kind}s")


def valid_calls(ids: Family, claimed: Container[str], version: int = 0) -> list[Invocation]:
    """A call of each claimed method with all its arguments. Each write would change `ids`."""
    return [
        Invocation(
            method,
            positional,
            {k: v for k, v in named.items() if _is_claimed(ARGUMENT_FLAGS.get(k), claimed)},
        )
        for method, positional, named in _table(ids, version)
        if _is_claimed(METHOD_FLAGS.get(method), claimed)
    ]


async def valid_calls_on(t: Trial, ids: Family) -> list[Invocation]:
    """`valid_calls` for a stored family, at its conversation's present version."""
    stored = await t.provider.get_conversation(ids.conversation)
    return valid_calls(ids, t.claimed, stored.version if t.claims("atomic_update") else 0)


def _is_claimed(flag: str | None, claimed: Container[str]) -> bool:
    return flag is None or flag in claimed


def _table(ids: Family, version: int) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
    time, ttl = SOME_TIME + timedelta(days=1), timedelta(seconds=90)
    who = {"agent_id": "agent", "user_id": "user"}
    page = {"limit": 5, "offset": 0, "order": "asc"}
    sorted_page = {**page, "order_by": "updated_at"}
    metadata, files = {"metadata": {"new": 1}}, {"files": [{"new": 1}]}
    parent = {"conversation_id": ids.conversation}
    conversation = {"title": "new", **metadata, "state": {"new": 1}}
    changes = {**conversation, "action_due_at": time}
    message = {"role": "tool", "content": "new", "name": "new", "tool_call_id": "new"}
    file = {"name": "new.txt", "mime_type": "text/plain", "content": b"new", "expires_at": time}
    task = {"input": "new", "callback_url": "https://example.com/new"}
    progress = {"status": "running", "started_at": time, "completed_at": time, "error": "new"}
    comments = {"comments": [samples.comment(), samples.comment(id="c2")]}
    result = {"task_id": ids.task, "content": "new", "usage": {"new": 1}}
    events = {"events": [samples.event(), samples.event(run_id="new")]}
    holder = {"key": LEASE_KEY, "owner": LEASE_OWNER}
    return [
        ("create_conversation", {}, who | conversation),
        ("get_conversation", {"id": ids.conversation}, {}),
        ("get_conversations", {}, who | sorted_page | {"action_due_before": time}),
        ("update_conversation", {"id": ids.conversation}, changes),
        ("update_conversation_if", {"id": ids.conversation, "version": version}, changes),
        ("delete_conversation", {"id": ids.conversation}, {}),
        ("create_message", {}, parent | message | {"tool_calls": [{}]} | files | metadata),
        ("get_message", {"id": ids.message}, {}),
        ("get_messages", parent, page),
        ("get_messages", parent, page | {"before": ids.message}),
        ("get_messages", parent, page | {"after": ids.message}),
        ("update_message", {"id": ids.message}, {"content": "new"} | metadata),
        ("delete_message", {"id": ids.message}, {}),
        ("save_file", {}, file | parent | who | metadata),
        ("save_file", {}, file | parent | {"message_id": ids.message}),
        ("save_file", {}, file | {"message_id": ids.message}),
        ("get_file", {"id": ids.file}, {}),
        ("get_file_content", {"id": ids.file}, {}),
        ("delete_file", {"id": ids.file}, {}),
        ("list_files", parent, page),
        ("purge_expired_files", {}, {"before": time, "limit": 5}),
        ("create_task", {}, who | task | parent | files | metadata),
        ("get_task", {"id": ids.task}, {}),
        ("get_tasks", {}, who | parent | {"status": "failed"} | sorted_page),
        ("update_task", {"id": ids.task}, progress | parent | metadata | comments),
        ("delete_task", {"id": ids.task}, {}),
        ("create_task_result", {}, result | files | metadata),
        ("get_task_result", {"task_id": ids.task}, {}),
        ("events.append", parent | events, {}),
        ("events.list", parent, {"types": ["note", "a", "note"], "limit": 5, "order": "asc"}),
        ("events.summary", {"conversation_ids": [ids.conversation, "", ids.conversation]}, {}),
        ("events.prune", {"before": time}, {}),
        ("acquire_lease", {}, holder | {"ttl": ttl, "data": {"new": 1}}),
        ("renew_lease", {}, holder | {"ttl": ttl}),
        ("release_lease", {}, holder),
        ("get_leases", {"keys": [LEASE_KEY, "", LEASE_KEY]}, {}),
        ("mark_lease_cancel", {"key": LEASE_KEY}, {}),
        ("list_expired_leases", {}, {"prefix": "k", "limit": 5}),
    ]


NOBODY = Family(*(f"no such {kind}".ljust(65, ".") for kind in Family.__annotations__))
"""Ids one character too long to have been issued."""

EVERY_CALL = valid_calls(NOBODY, FLAGS)
AREAS = {area.name: area for area in (Area.of(call.method) for call in EVERY_CALL)}
