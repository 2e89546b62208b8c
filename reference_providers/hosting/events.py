"""An event log on any provider, and following it for a client that reattaches."""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import cast

from conformance.interface import Event, EventLog, EventsProvider, StorageProvider
from reference_providers.base import checks
from reference_providers.base.configuration import whole_number
from reference_providers.hosting.bounded_log import BoundedEvents
from reference_providers.hosting.lookup import require_conversation
from reference_providers.hosting.runs import is_running

_PAGE = 500
_SHORTEST_WAIT, _LONGEST_WAIT = 0.02, 0.5
_SECONDS_BETWEEN_LOOKUPS = 5.0  # Looking a conversation up reads its whole state.


def event_log(
    provider: StorageProvider, *, max_events: int = 10_000, max_bytes: int = 64 * 1024 * 1024
) -> EventLog:
    """The provider's log or, without `events`, a new one in memory. Call it once, at startup.

    The one in memory keeps `max_events` of each conversation, and about `max_bytes` in all.
    """
    whole_number("max_events", max_events, minimum=1)
    whole_number("max_bytes", max_bytes, minimum=1)
    if provider.capabilities().events:
        return cast(EventsProvider, provider).events
    return BoundedEvents(provider, max_events, max_bytes).events


async def follow_events(
    provider: StorageProvider,
    log: EventLog,
    conversation_id: str,
    *,
    after: int = 0,
    until_idle: bool = False,
) -> AsyncGenerator[Event]:
    """The events numbered above `after`, then new ones as they come. Pruned ones are passed over.

    With `until_idle` it ends once it has caught up and no run holds the conversation. It raises
    `NotFoundError` for a conversation that does not exist, or no longer does.
    """
    after = checks.count("after", after)
    if after and not provider.capabilities().events:
        summary = (await log.summary([conversation_id])).get(conversation_id)
        if summary is None or summary.last_seq < after:
            after = 0  # The number is from before a restart, after which the log began again.
    wait, next_lookup = _SHORTEST_WAIT, 0.0
    while True:
        if time.monotonic() >= next_lookup:
            await require_conversation(provider, conversation_id)
            next_lookup = time.monotonic() + _SECONDS_BETWEEN_LOOKUPS
        # Asked before the read, so that the read holds the last events of a run that is over.
        idle = until_idle and not await is_running(provider, conversation_id)
        page = await log.list(conversation_id, after=after, limit=_PAGE)
        for event in page.events:
            yield event
        after = page.last_seq
        if page.has_more:
            continue
        if idle:
            return
        wait = _SHORTEST_WAIT if page.events else min(wait * 2, _LONGEST_WAIT)
        await asyncio.sleep(wait)
