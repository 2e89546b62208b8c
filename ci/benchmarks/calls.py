"""A call of every public method, with tiny values and with large ones."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any

from ci.benchmarks.timing import Work
from conformance import NewEvent

TINY = {"key": "value"}
NESTED = {
    "steps": [
        {
            "id": n,
            "tool": "search",
            "score": n / 7,
            "args": {"query": "weather " * 8, "top": [1, 2]},
        }
        for n in range(670)
    ]
}
"""About 100 KB of JSON, in 6,700 items."""
PROSE = {
    "turns": [
        {"id": n, "role": "user", "parts": [{"text": 'She said "café at 10".\nIt rained. ' * 25}]}
        for n in range(100)
    ]
}
"""As much, in 600 items."""

_PAST = datetime(2000, 1, 1, tzinfo=UTC)
_PAGE = 10
_numbers = count()


@dataclass
class Call:
    name: str
    prepare: Callable[[], Awaitable[Work]]
    """Writes what one call needs, and returns that call."""
    writes: int = 0
    reads: int = 0
    """How many values any client would have to encode, and to decode."""
    repeats: int = 20


def _same(work: Work) -> Callable[[], Awaitable[Work]]:
    async def prepare() -> Work:
        return work

    return prepare


def _after(setup: Callable[[], Awaitable[Any]], work: Callable[[Any], Awaitable[object]]) -> Any:
    async def prepare() -> Work:
        return partial(work, await setup())

    return prepare


async def record_calls(p: Any, value: dict[str, Any]) -> list[Call]:
    """Every record that they write or read holds `value`. A page has ten."""
    agent, key = f"agent{next(_numbers)}", f"key{next(_numbers)}"
    conversation = partial(p.create_conversation, agent_id=agent, state=value)
    id = (await conversation()).id
    message = partial(p.create_message, conversation_id=id, role="user", content=[value])
    file = partial(
        p.save_file, name="f", mime_type="a/b", content=b"x", conversation_id=id, metadata=value
    )
    task = partial(p.create_task, agent_id=agent, input="work", metadata=value)
    append = partial(p.events.append, id, [NewEvent(type="delta", data=value)])
    lease = partial(p.acquire_lease, key=key, owner="me", data=value)
    for _ in range(_PAGE):
        await conversation(), await append()
        message_id, file_id, task_id = [(await make()).id for make in (message, file, task)]
    result = partial(p.create_task_result, task_id=task_id, content="done", metadata=value)
    await result(), await lease()
    await lease(key=f"{key}-old", ttl=timedelta(milliseconds=1))

    def reading(method: str, *args: object, reads: int = 1, **kwargs: object) -> Call:
        owner = p.events if method.startswith("events.") else p
        work = partial(getattr(owner, method.removeprefix("events.")), *args, **kwargs)
        return Call(method, _same(work), reads=reads)

    def updating(method: str, *args: object, **kwargs: object) -> Call:
        return Call(method, _same(partial(getattr(p, method), *args, **kwargs)), 1, 1)

    def deleting(method: str, make: Work) -> Call:
        return Call(method, _after(make, lambda record: getattr(p, method)(record.id)))

    async def take_lease() -> str:
        await lease(key=(name := f"key{next(_numbers)}"))
        return name

    page = {"limit": _PAGE, "reads": _PAGE}
    return [
        reading("get_conversation", id),
        reading("get_conversations", agent_id=agent, **page),
        reading("get_message", message_id),
        reading("get_messages", id, **page),
        reading("get_file", file_id),
        reading("list_files", id, **page),
        reading("get_task", task_id),
        reading("get_tasks", agent_id=agent, **page),
        reading("get_task_result", task_id),
        reading("events.list", id, **page),
        reading("events.summary", [id], reads=0),
        reading("get_leases", [key]),
        reading("list_expired_leases", prefix=f"{key}-"),
        Call("create_conversation", _same(conversation), writes=1),
        updating("update_conversation", id, state=value),
        Call(
            "update_conversation_if",
            _after(conversation, lambda c: p.update_conversation_if(c.id, 0, state=value)),
            writes=1,
            reads=1,
        ),
        deleting("delete_conversation", conversation),
        Call("create_message", _same(message), writes=1),
        updating("update_message", message_id, content=[value]),
        deleting("delete_message", message),
        Call("save_file", _same(file), writes=1),
        deleting("delete_file", file),
        Call(
            "purge_expired_files",
            _after(
                partial(file, expires_at=_PAST),
                lambda _: p.purge_expired_files(before=_PAST, limit=1),
            ),
        ),
        Call("create_task", _same(task), writes=1),
        updating("update_task", task_id, metadata=value),
        deleting("delete_task", task),
        Call("create_task_result", _same(result), writes=1),
        Call("events.append", _same(append), writes=1),
        reading("events.prune", _PAST, reads=0),
        Call("acquire_lease", _same(lease), writes=1, reads=1),
        reading("renew_lease", key=key, owner="me"),
        reading("mark_lease_cancel", key, reads=0),
        Call("release_lease", _after(take_lease, lambda k: p.release_lease(key=k, owner="me"))),
    ]


async def bulk_calls(p: Any) -> list[Call]:
    """The events hold `TINY`."""
    id = (await p.create_conversation(agent_id="bulk")).id
    batch = [NewEvent(type="delta", data=TINY)] * 1000
    calls = [
        Call("append 1,000 events", _same(partial(p.events.append, id, batch)), 1000, repeats=2),
        Call("list 1,000 events", _same(partial(p.events.list, id, limit=1000)), 0, 1000, 2),
    ]
    for label, size, repeats in (("1 KB", 1000, 20), ("100 MB", 10**8, 1)):
        save = partial(
            p.save_file, name="f", mime_type="a/b", content=bytes(range(250)) * (size // 250)
        )
        read = partial(p.get_file_content, (await save()).id)
        calls.append(Call(f"save {label}", _same(save), repeats=repeats))
        calls.append(Call(f"read {label}", _same(read), repeats=repeats))
    return calls
