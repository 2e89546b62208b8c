"""A provider as rules see it: every call is logged, timed and checked for its return type."""

import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from types import NoneType
from typing import Any

from conformance.harness.calls import CallLog
from conformance.harness.flags import ARGUMENT_FLAGS, METHOD_FLAGS
from conformance.harness.outcomes import KitError, RuleFailure
from conformance.harness.showing import show
from conformance.interface import (
    Conversation,
    Event,
    EventPage,
    EventSummary,
    FileRecord,
    Lease,
    LeaseAttempt,
    Message,
    Page,
    Task,
    TaskResult,
)

type Provider = Any
"""A `Watched` provider. Rules pass wrong types on purpose, so its calls are not typed."""

RETURN_TYPES: dict[str, tuple[type, ...]] = {
    "connect": (object,),
    "disconnect": (object,),
    "create_conversation": (Conversation,),
    "get_conversation": (Conversation, NoneType),
    "get_conversations": (Page,),
    "update_conversation": (Conversation,),
    "update_conversation_if": (Conversation, NoneType),
    "delete_conversation": (NoneType,),
    "create_message": (Message,),
    "get_message": (Message, NoneType),
    "get_messages": (Page,),
    "update_message": (Message,),
    "delete_message": (NoneType,),
    "save_file": (FileRecord,),
    "get_file": (FileRecord, NoneType),
    "get_file_content": (bytes, NoneType),
    "delete_file": (NoneType,),
    "list_files": (Page,),
    "purge_expired_files": (int,),
    "create_task": (Task,),
    "get_task": (Task, NoneType),
    "get_tasks": (Page,),
    "update_task": (Task,),
    "delete_task": (NoneType,),
    "create_task_result": (TaskResult,),
    "get_task_result": (TaskResult, NoneType),
    "events.append": (list,),
    "events.list": (EventPage,),
    "events.summary": (dict,),
    "events.prune": (int,),
    "acquire_lease": (LeaseAttempt,),
    "renew_lease": (Lease, NoneType),
    "release_lease": (bool,),
    "get_leases": (list,),
    "mark_lease_cancel": (bool,),
    "list_expired_leases": (list,),
}
"""Every coroutine of the contract."""

_ITEM_TYPES: dict[str, tuple[type, Callable[[Any], Any]]] = {
    "get_conversations": (Conversation, lambda page: page.data),
    "get_messages": (Message, lambda page: page.data),
    "list_files": (FileRecord, lambda page: page.data),
    "get_tasks": (Task, lambda page: page.data),
    "events.append": (Event, lambda events: events),
    "events.list": (Event, lambda page: page.events),
    "events.summary": (EventSummary, lambda summaries: list(summaries.values())),
    "get_leases": (Lease, lambda leases: leases),
    "list_expired_leases": (Lease, lambda leases: leases),
}

_STORE_WIDE_DELETES = ("events.prune", "purge_expired_files")


def find_method(provider: object, method: str) -> Any:
    """The provider's method for a name such as `events.list`, or `None`."""
    for name in method.split("."):
        provider = getattr(provider, name, None)
    return provider


class Watched:
    def __init__(self, raw: Any, log: CallLog, claimed: frozenset[str], label: str = "") -> None:
        self.raw = raw
        self.events = _WatchedEvents(self)
        self.may_hold_real_data = False
        self._log, self._label = log, label
        flags = METHOD_FLAGS | ARGUMENT_FLAGS
        self._barred = {name: flag for name, flag in flags.items() if flag not in claimed}

    def capabilities(self) -> Any:
        return self._call_plain("capabilities")

    def is_connected(self) -> Any:
        return self._call_plain("is_connected")

    def __getattr__(self, method: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if method not in RETURN_TYPES:
            raise AttributeError(method)
        bound = vars(self)[method] = partial(self.call, method)
        return bound

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        """Call a method by its name, such as `get_task` or `events.list`."""
        self._check_allowed(method, kwargs)
        call = self._log.call(method, args, kwargs, self._label)
        try:
            with call:
                pending = self._method(method)(*args, **kwargs)
                if not inspect.isawaitable(pending):
                    raise RuleFailure(
                        f"`{method}` must be a coroutine: define it with `async def`",
                        cause=f"`{method}` is not async",
                    )
                call.result = result = await pending
        finally:
            del call  # It holds its error, whose traceback holds this frame: a cycle to collect.
        _check_returned(method, result)
        return result

    def _call_plain(self, method: str) -> Any:
        with self._log.call(method, label=self._label) as call:
            call.result = self._method(method)()
        return call.result

    def _method(self, method: str) -> Any:
        found = find_method(self.raw, method)
        if found is None:
            raise NotImplementedError(f"{type(self.raw).__name__} has no method {method}")
        return found

    def _check_allowed(self, method: str, kwargs: dict[str, object]) -> None:
        if method in self._barred or not self._barred.keys().isdisjoint(kwargs):
            flag = next(filter(None, map(self._barred.get, (method, *kwargs))))
            raise KitError(f"a rule's call of {method} needs {flag}, which is not claimed")
        if self.may_hold_real_data and method in _STORE_WIDE_DELETES:
            cause = "`get_conversations` fails on a new store"
            raise RuleFailure(
                f"{cause}, so the store may hold real data and `{method}` was not tried",
                cause=cause,
            )


class _WatchedEvents:
    def __init__(self, provider: Watched) -> None:
        self._provider = provider

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, f"events.{name}")


def _check_returned(method: str, result: object) -> None:
    allowed = RETURN_TYPES[method]
    if type(result) not in allowed and object not in allowed:
        names = ["None" if kind is NoneType else _qualified(kind) for kind in allowed]
        raise _wrong_type(method, " or ".join(names), result)
    if method in _ITEM_TYPES:
        kind, items_of = _ITEM_TYPES[method]
        items = items_of(result)
        if type(items) is not list:
            raise _wrong_type(method, f"a list of {_qualified(kind)}", items)
        for item in items:
            if type(item) is not kind:
                raise _wrong_type(method, f"items of type {_qualified(kind)}", item)


def _qualified(kind: type) -> str:
    return kind.__name__ if kind.__module__ == "builtins" else f"conformance.{kind.__name__}"


def _wrong_type(method: str, expected: str, actual: object) -> RuleFailure:
    cause = f"`{method}` returned the wrong type"
    return RuleFailure(
        cause, expected=expected, actual=f"{type(actual).__name__}: {show(actual)}", cause=cause
    )
