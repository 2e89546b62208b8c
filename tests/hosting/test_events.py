"""Following a log, and the bounded log of a provider that has none."""

import asyncio
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest

from conformance import EventSummary, NewEvent, NotConnectedError, NotFoundError, ValidationError
from reference_providers.hosting import (
    bounded_log,
    event_log,
    events,
    follow_events,
    hold_conversation,
)
from tests.hosting.doubles import Intercepted
from tests.hosting.marks import on, with_leases


@pytest.fixture
def log(provider):
    return event_log(provider)


def batch(count, size=0):
    return [NewEvent(type="word", data={"text": "x" * size})] * count


async def seqs(follower):
    async with asyncio.timeout(20):
        return [event.seq async for event in follower]


async def kept(log, conversation):
    return [event.seq for event in (await log.list(conversation)).events]


@with_leases
async def test_a_provider_with_events_keeps_them_itself(provider, conversation, log):
    appended = await log.append(conversation, batch(2))
    assert (await provider.events.list(conversation)).events == appended


async def test_a_client_that_reattaches_gets_the_rest_of_the_run(provider, conversation, log):
    async with hold_conversation(provider, conversation):
        await log.append(conversation, batch(600))
        follower = follow_events(provider, log, conversation, after=7, until_idle=True)
        following = asyncio.create_task(seqs(follower))
        await asyncio.sleep(0.05)
        assert not following.done()
        await asyncio.gather(*(log.append(conversation, batch(5)) for _ in range(4)))
    assert await following == list(range(8, 621))


@on("flagless")
async def test_the_last_event_of_a_run_that_ends_during_a_read_is_given(
    provider, conversation, log
):
    run = hold_conversation(provider, conversation)
    await run.__aenter__()

    async def end_the_run_after_reading(call):
        page = await call()
        if not page.events:
            await log.append(conversation, batch(1))
            await run.__aexit__(None, None, None)
        return page

    racing = Intercepted(log, list=end_the_run_after_reading)
    assert await seqs(follow_events(provider, racing, conversation, until_idle=True)) == [1]


async def test_a_follower_goes_on_across_a_prune(provider, conversation, log):
    await log.append(conversation, batch(1))
    follower = follow_events(provider, log, conversation)
    assert (await anext(follower)).seq == 1
    await log.append(conversation, batch(2))
    assert await log.prune(datetime.now(UTC) + timedelta(seconds=1)) >= 3
    assert await seqs(follow_events(provider, log, conversation, after=3, until_idle=True)) == []
    await log.append(conversation, batch(1))
    assert (await asyncio.wait_for(anext(follower), 20)).seq == 4
    await follower.aclose()


async def test_a_follower_and_the_log_end_with_the_conversation(
    provider, conversation, log, monkeypatch
):
    monkeypatch.setattr(events, "_SECONDS_BETWEEN_LOOKUPS", 0)
    await log.append(conversation, batch(1))
    follower = follow_events(provider, log, conversation)
    await anext(follower)
    await provider.delete_conversation(conversation)
    with pytest.raises(NotFoundError):
        await seqs(follower)
    assert await kept(log, conversation) == []
    assert await log.summary([conversation]) == {}
    with pytest.raises(NotFoundError):
        await log.append(conversation, batch(1))


@on("flagless")
class TestTheLogInMemory:
    async def test_it_makes_the_checks_of_a_provider(self, provider, conversation, log):
        with pytest.raises(ValidationError):
            await log.append(conversation, [NewEvent(type="")])
        with pytest.raises(ValidationError):
            await seqs(follow_events(provider, log, conversation, after=-1))
        await provider.disconnect()
        with pytest.raises(NotConnectedError):
            await log.list(conversation)

    async def test_it_keeps_the_newest_events_of_a_conversation(self, provider, conversation):
        log = event_log(provider, max_events=3)
        idle = NewEvent(type="session.status_idle", data={"stop_reason": "done"})
        await log.append(conversation, [idle, *batch(4)])
        assert await kept(log, conversation) == [3, 4, 5]
        assert await log.summary([conversation]) == {
            conversation: EventSummary(last_seq=5, stop_reason="done")
        }

    async def test_it_stays_near_its_bytes_and_keeps_counting(self, provider, conversation):
        log = event_log(provider, max_bytes=200_000)
        busy = (await provider.create_conversation(agent_id="agent")).id
        await log.append(conversation, batch(2))
        tracemalloc.start()
        for size in [10_000] * 50 + [0] * 200:
            await log.append(busy, batch(10, size))
        used, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert used < 400_000
        await log.append(conversation, batch(1, 300_000))
        assert await kept(log, conversation) == [3]

    async def test_it_forgets_the_conversation_that_was_quiet_longest(
        self, provider, log, monkeypatch
    ):
        monkeypatch.setattr(bounded_log, "_MOST_CONVERSATIONS", 2)
        a, b, c = [(await provider.create_conversation(agent_id="agent")).id for _ in range(3)]
        for id in (a, b, a, c):
            await log.append(id, batch(1))
        assert [await kept(log, id) for id in (a, b, c)] == [[1, 2], [], [1]]
        assert (await log.summary([a, b, c])).keys() == {a, c}

    async def test_a_number_from_before_a_restart_replays_it(self, provider, conversation, log):
        await log.append(conversation, batch(2))
        follower = follow_events(provider, log, conversation, after=50, until_idle=True)
        assert await seqs(follower) == [1, 2]
