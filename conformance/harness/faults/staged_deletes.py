"""Each kind of delete, staged on records of its own like the writes of `staging`."""

from datetime import timedelta
from typing import Any

from conformance.harness import samples
from conformance.harness.faults.staging import WRITES, Kind, View, Write, log_view
from conformance.harness.racing.requests import request
from conformance.harness.trial import Trial
from conformance.harness.watching import Provider

_LONG_AGO = timedelta(minutes=1)


async def _files(p: Provider, ids: list[str]) -> View:
    """For each file that has a record or content: whether it has each."""
    pairs = [(await p.get_file(id), await p.get_file_content(id)) for id in ids]
    return {
        "files": [
            {"record": record is not None, "content": content is not None}
            for record, content in pairs
            if record is not None or content is not None
        ]
    }


def has_file_without_content(view: View) -> bool:
    return {"record": True, "content": False} in view.get("files", ())


async def _two_files(t: Trial, label: str, **fields: Any) -> list[str]:
    contents = [f"{label} {n}".encode() for n in (1, 2)]
    return [(await samples.file(t.provider, content=each, **fields)).id for each in contents]


async def _delete_conversation(t: Trial, label: str) -> Write:
    id = (await samples.conversation(t.provider, agent_id=label)).id
    message = (await samples.message(t.provider, id)).id
    files = await _two_files(t, label, conversation_id=id)
    gone: View = {"get_conversation": False, "get_message": False, "files": []}
    gone |= {"get_conversations": 0, "get_messages": 0}
    if t.claims("events"):
        await t.provider.events.append(id, [samples.event()])
        gone |= {"events.list": [], "events.summary": None}

    async def look(p: Provider) -> View:
        return {
            "get_conversation": await p.get_conversation(id) is not None,
            "get_conversations": (await p.get_conversations(agent_id=label)).total,
            "get_message": await p.get_message(message) is not None,
            "get_messages": (await p.get_messages(id)).total,
            **await _files(p, files),
            **(await log_view(p, id) if t.claims("events") else {}),
        }

    return Write(request("delete_conversation", id), look, gone)


async def _delete_message(t: Trial, label: str) -> Write:
    parent = (await samples.conversation(t.provider)).id
    id = (await samples.message(t.provider, parent)).id
    file = (await samples.file(t.provider, message_id=id, content=label.encode())).id

    async def look(p: Provider) -> View:
        record = await p.get_file(file)
        return {
            "get_message": await p.get_message(id) is not None,
            "get_messages": (await p.get_messages(parent)).total,
            "its file's message_id": record.message_id if record else "the file is gone",
        }

    gone = {"get_message": False, "get_messages": 0, "its file's message_id": None}
    return Write(request("delete_message", id), look, gone)


async def _delete_file(t: Trial, label: str) -> Write:
    id = (await samples.file(t.provider, content=label.encode())).id
    return Write(request("delete_file", id), lambda p: _files(p, [id]), {"files": []})


async def _delete_task(t: Trial, label: str) -> Write:
    id = (await samples.task(t.provider, agent_id=label)).id
    await samples.result(t.provider, id)

    async def look(p: Provider) -> View:
        return {
            "get_task": await p.get_task(id) is not None,
            "get_tasks": (await p.get_tasks(agent_id=label)).total,
            "get_task_result": await p.get_task_result(id) is not None,
        }

    gone = {"get_task": False, "get_tasks": 0, "get_task_result": False}
    return Write(request("delete_task", id), look, gone)


async def _purge(t: Trial, label: str) -> Write:
    files = await _two_files(t, label, expires_at=t.clock.now - _LONG_AGO)
    call = request("purge_expired_files", before=t.clock.now)
    return Write(call, lambda p: _files(p, files), {"files": []})


async def _prune(t: Trial, label: str) -> Write:
    # In the past, so that the prune spares the events of the other staged writes.
    now = t.clock.now
    then = t.clock.move_to(t.clock.start - _LONG_AGO)
    id = (await samples.conversation(t.provider)).id
    await t.provider.events.append(id, [samples.event(), samples.event()])
    t.clock.move_to(now)
    call = request("events.prune", then + timedelta(seconds=1))
    return Write(call, lambda p: log_view(p, id), {"events.list": []})


DELETES = {
    "delete_conversation": Kind(_delete_conversation, is_delete=True),
    "delete_file": Kind(_delete_file, is_delete=True),
    "purge_expired_files": Kind(_purge, "file_index", is_delete=True),
    "delete_message": Kind(_delete_message, is_delete=True),
    "delete_task": Kind(_delete_task, is_delete=True),
    "prune": Kind(_prune, "events", is_delete=True),
}


def claimed_kinds(t: Trial) -> dict[str, Kind]:
    """Every write and delete that the provider has."""
    kinds = WRITES | DELETES
    return {name: kind for name, kind in kinds.items() if not kind.needs or t.claims(kind.needs)}
