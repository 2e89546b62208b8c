"""The calls that a script can make, and what each argument is chosen from.

The choices are few, so that calls keep meeting the same records, keys and instants.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, get_args

from conformance.harness.model.provider import Model
from conformance.harness.model.steps import START, Ref
from conformance.interface import NewEvent, TaskComment, TaskStatus

type Choices = Sequence[Any] | Callable[[Model], Sequence[Any]]

MILLISECOND = timedelta(milliseconds=1)
LEASE_KEYS = ["run:1", "run:2", "Run:1"]


@dataclass(frozen=True)
class Signature:
    args: tuple[Choices, ...] = ()
    required: dict[str, Choices] = field(default_factory=dict)
    optional: dict[str, Choices] = field(default_factory=dict)
    creates: str | None = None
    weight: int = 1


def ids_of(model: Model, kind: str) -> list[Ref]:
    return [id for id in model.created if id.name.startswith(kind)]


def _ids(kind: str) -> Callable[[Model], list[Ref]]:
    """Mostly records that exist, and now and then the last that was deleted."""

    def choices(model: Model) -> list[Ref]:
        held = getattr(model, f"{kind}s")
        deleted = [id for id in ids_of(model, kind) if id not in held]
        return list(held)[-4:] * 3 + deleted[-1:] if held else []

    return choices


def instants(model: Model) -> list[datetime]:
    """Now and the times that are stored, each with a millisecond before and after."""
    stored = {
        *(conversation.action_due_at for conversation in model.conversations.values()),
        *(file.expires_at for file in model.files.values()),
        *(event.created_at for event in model.events),
        *(lease.expires_at for lease in model.leases.values()),
    }
    known = [model.now, *sorted(stored - {None, model.now})]
    return [instant + shift * MILLISECOND for shift in (0, 1, -1) for instant in known]


def _versions(model: Model) -> list[int]:
    return [*(conversation.version for conversation in model.conversations.values()), 0, 1]


def _idle(reason: object) -> NewEvent:
    return NewEvent(type="session.status_idle", data={"stop_reason": reason})


_CONVERSATION, _MESSAGE, _FILE, _TASK = map(_ids, ("conversation", "message", "file", "task"))
_AGENTS, _USERS, _OWNERS = ["agent", "Agent"], ["ann", "bob", ""], ["ann", "ann", "bob"]
_KEYS = LEASE_KEYS[:1] * 3 + LEASE_KEYS
_TEXTS = ["one", "two", ""]
_OBJECTS = [{"a": {"x": 1}}, {"a": {"y": [None]}}, {"b": True}, {}]
_PINS = [{"pinned": True}, {"pinned": True, "a": 1}, {"pinned": 1}, {}]
_LISTS = [[{"id": "x"}], ["y", 2], []]
_CONTENTS = [*_TEXTS, [{"type": "text", "text": "three"}]]
_STATUSES = get_args(TaskStatus)
_DEADLINES = [START + n * MILLISECOND for n in (0, 1, 2, 1000)]
_TTLS = [n * MILLISECOND for n in (1, 2, 1000)]
_NUMBERS = range(7)
_COMMENT = TaskComment(id="c", task_id="t", role="user", content="one", created_at=START)
_COMMENTS = [[_COMMENT], [_COMMENT, _COMMENT], []]
_NOTE = NewEvent(type="note", data={"a": 1}, run_id="run")
_RUNNING = NewEvent(type="session.status_running")
_BATCHES = [
    [_NOTE],
    [_idle("end_turn")],
    [_RUNNING],
    [_NOTE, NewEvent(type="other"), _NOTE],
    [_RUNNING, _idle("error"), _NOTE],
    [_idle("end_turn"), _RUNNING],
    [_idle(7)],
    [],
]

_PAGING: dict[str, Choices] = {"limit": [2, 1, 3, 0], "offset": [1, 0, 2], "order": ["asc", "desc"]}
_LISTING: dict[str, Choices] = {
    **_PAGING,
    "agent_id": _AGENTS,
    "user_id": _USERS,
    "order_by": ["updated_at", "updated_at", "created_at"],
}
_CONVERSATION_FIELDS: dict[str, Choices] = {"title": _TEXTS, "metadata": _PINS, "state": _OBJECTS}
_CONVERSATION_CHANGES = {**_CONVERSATION_FIELDS, "action_due_at": [*_DEADLINES, None]}
_ATTACHED: dict[str, Choices] = {"files": _LISTS, "metadata": _OBJECTS}
_CLAIM: dict[str, Choices] = {"key": _KEYS, "owner": _OWNERS}

AREAS: dict[str, dict[str, Signature]] = {
    "conversations": {
        "create_conversation": Signature(
            required={"agent_id": _AGENTS},
            optional={"user_id": _USERS, **_CONVERSATION_FIELDS},
            creates="conversation",
            weight=2,
        ),
        "update_conversation": Signature((_CONVERSATION,), {}, _CONVERSATION_CHANGES, weight=3),
        "update_conversation_if": Signature(
            (_CONVERSATION, _versions), {}, _CONVERSATION_CHANGES, weight=2
        ),
        "get_conversation": Signature((_CONVERSATION,)),
        "get_conversations": Signature(
            optional={**_LISTING, "pinned_first": [True], "action_due_before": instants}, weight=3
        ),
        "delete_conversation": Signature((_CONVERSATION,), weight=2),
    },
    "messages": {
        "create_message": Signature(
            required={
                "conversation_id": _CONVERSATION,
                "role": ["user", "tool"],
                "content": _CONTENTS,
            },
            optional={"name": _TEXTS, "tool_calls": _LISTS, "tool_call_id": ["call"], **_ATTACHED},
            creates="message",
            weight=4,
        ),
        "update_message": Signature(
            (_MESSAGE,), {}, {"content": _CONTENTS, "metadata": _OBJECTS}, weight=2
        ),
        "get_message": Signature((_MESSAGE,)),
        "get_messages": Signature(
            (_CONVERSATION,), {}, {**_PAGING, "before": _MESSAGE, "after": _MESSAGE}, weight=3
        ),
        "delete_message": Signature((_MESSAGE,)),
    },
    "files": {
        "save_file": Signature(
            required={
                "name": ["a.txt", "b"],
                "mime_type": ["text/plain"],
                "content": [b"one", b"\x00\xff", b""],
            },
            optional={
                "conversation_id": _CONVERSATION,
                "message_id": _MESSAGE,
                "user_id": _USERS,
                "agent_id": _AGENTS,
                "expires_at": _DEADLINES,
                "metadata": _OBJECTS,
            },
            creates="file",
            weight=5,
        ),
        "get_file": Signature((_FILE,)),
        "get_file_content": Signature((_FILE,)),
        "list_files": Signature((_CONVERSATION,), {}, _PAGING),
        "purge_expired_files": Signature((), {"before": instants}, {"limit": [1, 2, 0]}, weight=2),
        "delete_file": Signature((_FILE,)),
    },
    "tasks": {
        "create_task": Signature(
            required={"agent_id": _AGENTS, "input": _TEXTS},
            optional={
                "user_id": _USERS,
                "conversation_id": _CONVERSATION,
                "callback_url": ["https://example.com/done"],
                **_ATTACHED,
            },
            creates="task",
            weight=2,
        ),
        "update_task": Signature(
            (_TASK,),
            optional={
                "status": _STATUSES,
                "conversation_id": lambda model: [*_CONVERSATION(model), ""],
                "started_at": _DEADLINES,
                "completed_at": _DEADLINES,
                "error": _TEXTS,
                "metadata": _OBJECTS,
                "comments": _COMMENTS,
            },
            weight=3,
        ),
        "get_task": Signature((_TASK,)),
        "get_tasks": Signature(
            optional={**_LISTING, "conversation_id": _CONVERSATION, "status": _STATUSES}, weight=2
        ),
        "create_task_result": Signature(
            required={"task_id": _TASK, "content": _TEXTS},
            optional={"usage": _OBJECTS, **_ATTACHED},
            creates="result",
            weight=2,
        ),
        "get_task_result": Signature((_TASK,)),
        "delete_task": Signature((_TASK,)),
    },
    "events": {
        "events.append": Signature((_CONVERSATION, _BATCHES), weight=4),
        "events.list": Signature(
            (_CONVERSATION,),
            optional={
                "after": _NUMBERS,
                "before": _NUMBERS,
                "types": [["note"], ["other", "session.status_idle"], []],
                "limit": _PAGING["limit"],
                "order": _PAGING["order"],
            },
            weight=2,
        ),
        "events.summary": Signature((lambda model: [ids_of(model, "conversation")[-3:]],)),
        "events.prune": Signature((instants,), weight=3),
    },
    "leases": {
        "acquire_lease": Signature((), _CLAIM, {"ttl": _TTLS, "data": _OBJECTS}, weight=4),
        "renew_lease": Signature((), _CLAIM, {"ttl": _TTLS}, weight=2),
        "mark_lease_cancel": Signature((_KEYS,), weight=2),
        "get_leases": Signature(([LEASE_KEYS, LEASE_KEYS[:1] * 2],)),
        "list_expired_leases": Signature(optional={"prefix": ["run", "run:1"], "limit": [1, 0]}),
        "release_lease": Signature((), _CLAIM),
    },
}

SIGNATURES = {method: each for area in AREAS.values() for method, each in area.items()}
