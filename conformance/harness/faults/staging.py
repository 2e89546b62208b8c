"""Each kind of write, staged on records of its own, with what reads show before and after it.

Cancels, kills and other processes all ask the same of a write: is it there whole, or not at all?
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count
from typing import Any

from conformance.harness import samples
from conformance.harness.copying import copied
from conformance.harness.racing.requests import Request, request
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider
from conformance.interface import NewEvent

type View = dict[str, Any]
"""What some reads show, by the name of the read."""

_labels = count(1)
_HOUR = timedelta(hours=1)
_IDLE = "session.status_idle"


@dataclass
class Write:
    request: Request
    look: Callable[[Provider], Awaitable[View]]
    changes: View
    partial: Callable[[View], bool] | None = None
    """Whether a view is a legal part of the write, where the contract allows parts."""
    before: View = field(default_factory=dict)
    result: Any = None
    """What the call returned, if it did."""

    @property
    def after(self) -> View:
        return self.before | self.changes


@dataclass(frozen=True)
class Kind:
    arrange: Callable[[Trial, str], Awaitable[Write]]
    needs: str | None = None
    is_delete: bool = False

    async def stage(self, t: Trial) -> Write:
        write = await self.arrange(t, f"staged-{next(_labels)}.")
        write.before = copied(await write.look(t.provider))
        t.clock.advance(ms=1)
        return write


def _picked(record: Any, names: Any) -> View | None:
    return None if record is None else {name: getattr(record, name) for name in names}


async def _rows(p: Provider, page: Any, getter: str, names: Any) -> View:
    """A list's rows, each as its own get shows it."""
    rows = [_picked(await p.call(getter, row.id), names) for row in page.data]
    return {"listed": rows, "total": page.total}


def _create(kind: str, **fields: Any) -> Kind:
    async def arrange(t: Trial, label: str) -> Write:
        async def look(p: Provider) -> View:
            return await _rows(
                p, await p.call(f"get_{kind}s", agent_id=label), f"get_{kind}", fields
            )

        call = request(f"create_{kind}", agent_id=label, **copied(fields))
        return Write(call, look, {"listed": [fields], "total": 1})

    return Kind(arrange)


async def _create_message(t: Trial, label: str) -> Write:
    parent = copied(await samples.conversation(t.provider))
    fields = {"role": "user", "content": label, "metadata": {"n": 1}, "tool_calls": [{"n": 2}]}
    touched = "the conversation's updated_at has moved"

    async def look(p: Provider) -> View:
        view = await _rows(p, await p.get_messages(parent.id), "get_message", fields)
        return view | {
            touched: (await p.get_conversation(parent.id)).updated_at > parent.updated_at
        }

    call = request("create_message", conversation_id=parent.id, **copied(fields))
    return Write(call, look, {"listed": [fields], "total": 1, touched: True})


def _update(kind: str, fields: View, *version: int) -> Kind:
    async def arrange(t: Trial, label: str) -> Write:
        record: Any = await (samples.task if kind == "task" else samples.conversation)(t.provider)
        if kind == "message":
            record = await samples.message(t.provider, record.id)
        id, created_at, given = record.id, record.created_at, dict(fields)
        if kind == "conversation" and t.claims("action_deadlines"):
            given["action_due_at"] = samples.SOME_TIME
        changes = given | (
            {"version": 1} if kind == "conversation" and t.claims("atomic_update") else {}
        )

        async def look(p: Provider) -> View:
            found = await p.call(f"get_{kind}", id)
            moved = found and found.updated_at > created_at
            return {f"get_{kind}": _picked(found, changes), "updated_at has moved": moved}

        call = request(f"update_{kind}{'_if' * len(version)}", id, *version, **copied(given))
        return Write(call, look, {f"get_{kind}": changes, "updated_at has moved": True})

    return Kind(arrange, "atomic_update" if version else None)


def _create_result(*, replacing: bool) -> Kind:
    async def arrange(t: Trial, label: str) -> Write:
        id = (await samples.task(t.provider)).id
        if replacing:
            await samples.result(t.provider, id)
        fields = {"content": label, "metadata": {"n": 1}, "usage": {"tokens": 2}, "files": [3]}

        async def look(p: Provider) -> View:
            return {"get_task_result": _picked(await p.get_task_result(id), fields)}

        call = request("create_task_result", task_id=id, **copied(fields))
        return Write(call, look, {"get_task_result": fields})

    return Kind(arrange)


def save_file(size: int) -> Kind:
    async def arrange(t: Trial, label: str) -> Write:
        id = (await samples.conversation(t.provider)).id
        content = label.encode().ljust(size, b".")

        async def look(p: Provider) -> View:
            records = (await p.list_files(id)).data if t.claims("file_index") else []
            # Without the index, a file can be found only if its save has returned.
            found = {each.id for each in (*records, write.result) if each}
            return {
                "files": [
                    (_picked(await p.get_file(each), ["size"]), await p.get_file_content(each))
                    for each in found
                ]
            }

        fields = {"name": label, "mime_type": "text/plain", "content": content}
        call = request("save_file", conversation_id=id, **fields)
        write = Write(call, look, {"files": [({"size": size}, content)]})
        return write

    return Kind(arrange)


async def log_view(p: Provider, id: str) -> View:
    events = (await p.events.list(id, limit=1000)).events
    summary = (await p.events.summary([id])).get(id)
    return {
        "events.list": [(event.seq, event.type) for event in events],
        "events.summary": _picked(summary, ("last_seq", "stop_reason")),
    }


def _log_of(events: list[tuple[int, str]]) -> View:
    reason = "done" if any(type == _IDLE for _, type in events) else None
    summary = {"last_seq": events[-1][0], "stop_reason": reason} if events else None
    return {"events.list": events, "events.summary": summary}


def append(size: int, *, is_first: bool) -> Kind:
    async def arrange(t: Trial, label: str) -> Write:
        id = (await samples.conversation(t.provider)).id
        earlier = [] if is_first else ["earlier"]
        if earlier:
            await t.provider.events.append(id, [NewEvent(type="earlier")])
        batch = [NewEvent(type=f"event-{n}") for n in range(1, size)]
        batch.append(NewEvent(type=_IDLE, data={"stop_reason": "done"}))
        whole = list(enumerate(earlier + [event.type for event in batch], 1))

        def is_part(view: View) -> bool:
            kept = {*view["events.list"], *whole[: len(earlier)]}
            return t.equal(view, _log_of([event for event in whole if event in kept]))

        return Write(
            request("events.append", id, batch),
            lambda p: log_view(p, id),
            _log_of(whole),
            None if t.claims("gapless_events") else is_part,
        )

    return Kind(arrange, "events")


def _lease(method: str, held_for: timedelta | None, **changed: Any) -> Kind:
    """`changed` is how the lease differs afterwards. With nothing changed, it is gone."""

    async def arrange(t: Trial, key: str) -> Write:
        staged_at = t.clock.now
        if held_for:
            await samples.lease(t.provider, key=key, owner="holder", ttl=held_for)
            t.clock.advance(ms=1)
        held = {"owner": "holder", "data": {}, "cancel_requested": False, "hours": 1}

        async def look(p: Provider) -> View:
            leases = await p.get_leases([key]) + await p.list_expired_leases(prefix=key)
            return {
                "leases, live or expired": [
                    {
                        "owner": each.owner,
                        "data": each.data,
                        "cancel_requested": each.cancel_requested,
                        "hours": round((each.expires_at - staged_at) / _HOUR),
                    }
                    for each in leases
                ]
            }

        call = {
            "acquire_lease": request(method, key=key, owner="asker", ttl=2 * _HOUR, data={"n": 1}),
            "renew_lease": request(method, key=key, owner="holder", ttl=2 * _HOUR),
            "release_lease": request(method, key=key, owner="holder"),
            "mark_lease_cancel": request(method, key),
        }[method]
        return Write(call, look, {"leases, live or expired": [held | changed] if changed else []})

    return Kind(arrange, "leases")


_ACQUIRED: View = {"owner": "asker", "data": {"n": 1}, "hours": 2}
_CONVERSATION = {"title": "new", "metadata": {"n": 1}, "state": {"step": 2}}
_TASK = {
    "status": "failed",
    "conversation_id": "new",
    "started_at": samples.SOME_TIME,
    "completed_at": samples.SOME_TIME + _HOUR,
    "error": "new",
    "metadata": {"n": 1},
    "comments": [samples.comment()],
}

WRITES = {
    "save_file": save_file(100),
    "first-append": append(3, is_first=True),
    "append": append(3, is_first=False),
    "create_message": Kind(_create_message),
    "create_conversation": _create("conversation", **_CONVERSATION),
    "update_conversation": _update("conversation", _CONVERSATION),
    "update_conversation_if": _update("conversation", _CONVERSATION, 0),
    "update_message": _update("message", {"content": "new", "metadata": {"n": 1}}),
    "create_task": _create("task", input="new", metadata={"n": 1}, files=[2]),
    "update_task": _update("task", _TASK),
    "first-result": _create_result(replacing=False),
    "next-result": _create_result(replacing=True),
    "acquire_lease": _lease("acquire_lease", None, **_ACQUIRED),
    "takeover": _lease("acquire_lease", timedelta(milliseconds=1), **_ACQUIRED),
    "renew_lease": _lease("renew_lease", _HOUR, hours=2),
    "release_lease": _lease("release_lease", _HOUR),
    "mark_lease_cancel": _lease("mark_lease_cancel", _HOUR, cancel_requested=True),
}
