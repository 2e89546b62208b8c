"""Appenders that wait for one log share the work of publishing."""

import asyncio

from conformance import NewEvent
from reference_providers.mongodb import steps


async def test_the_work_grows_with_the_appenders_and_not_with_their_square(
    provider, conversation, monkeypatch
):
    moves, update_each = [], steps.update_each

    def counting(collection, changes, **options):
        moves.append(len(changes))
        return update_each(collection, changes, **options)

    monkeypatch.setattr(steps, "update_each", counting)
    appenders, batch = 48, [NewEvent(type="t")] * 100
    appended = await asyncio.gather(
        *(provider.events.append(conversation, batch) for _ in range(appenders))
    )

    assert sorted(events[0].seq for events in appended) == list(range(1, appenders * 100, 100))
    newest = await provider.events.list(conversation, order="desc", limit=1)
    assert newest.last_seq == appenders * 100
    assert sum(moves) <= 4 * appenders
    assert max(moves) <= 20  # No command moves much more than 2,000 events.
