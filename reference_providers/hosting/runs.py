"""One run per conversation: across instances with `leases`, and within the process without."""

from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import cast

from conformance.interface import JsonObject, LeasesProvider, StorageError, StorageProvider
from conformance.interface.protocols import DEFAULT_TTL
from reference_providers.base import checks, stamps
from reference_providers.hosting.lease_keeper import LeaseKeeper
from reference_providers.hosting.lookup import require_conversation
from reference_providers.hosting.run import Run

_local_runs: dict[Hashable, Run] = {}


class ConversationBusyError(StorageError):
    """Another run holds the conversation."""

    status_code = 409
    code = "conversation_busy"


@asynccontextmanager
async def hold_conversation(
    provider: StorageProvider,
    conversation_id: str,
    *,
    ttl: timedelta = DEFAULT_TTL,
    data: JsonObject | None = None,
) -> AsyncIterator[Run]:
    """Hold the conversation for the body, or raise `ConversationBusyError` without waiting.

    If this process dies, the next run after `ttl` finds `data` in its `taken_over`.
    """
    await require_conversation(provider, conversation_id)
    run = Run(stamps.new_id("run_"))
    if (leases := _leases_of(provider)) is not None:
        keeper = LeaseKeeper(leases, _lease_key(conversation_id), ttl, run)
        attempt = await keeper.acquire(data)
        if not attempt:
            raise _busy(conversation_id)
        run.taken_over = attempt.taken_over
        renewing = keeper.start_renewing()
        try:
            yield run
        finally:
            renewing.cancel()
            await keeper.release(after=renewing)
    else:
        key = _local_key(provider, conversation_id)
        if _local_runs.setdefault(key, run) is not run:
            raise _busy(conversation_id)
        try:
            yield run
        finally:
            del _local_runs[key]


async def request_cancel(provider: StorageProvider, conversation_id: str) -> bool:
    """Tell the conversation's run to stop, and say whether there is one."""
    if (leases := _leases_of(provider)) is not None:
        return await leases.mark_lease_cancel(_lease_key(conversation_id))
    if run := _local_runs.get(_local_key(provider, conversation_id)):
        run._cancel()
    return run is not None


async def is_running(provider: StorageProvider, conversation_id: str) -> bool:
    if (leases := _leases_of(provider)) is not None:
        return bool(await leases.get_leases([_lease_key(conversation_id)]))
    return _local_key(provider, conversation_id) in _local_runs


def _leases_of(provider: StorageProvider) -> LeasesProvider | None:
    return cast(LeasesProvider, provider) if provider.capabilities().leases else None


def _lease_key(conversation_id: str) -> str:
    """An id has at most 64 characters, and a key may have 128."""
    return "conversation:" + checks.string("conversation_id", conversation_id)


def _local_key(provider: StorageProvider, conversation_id: str) -> Hashable:
    # Ids are unique only within a store, and only `multi_instance` lets objects share one.
    store = type(provider) if provider.capabilities().multi_instance else id(provider)
    return store, checks.string("conversation_id", conversation_id)


def _busy(conversation_id: str) -> ConversationBusyError:
    return ConversationBusyError(f"conversation {conversation_id!r} is busy with another run")
