"""One run per conversation."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import time_machine
from msgspec.structs import replace

from conformance import NotFoundError, UnavailableError, ValidationError
from reference_providers.base import stamps
from reference_providers.hosting import (
    ConversationBusyError,
    hold_conversation,
    is_running,
    lease_keeper,
    request_cancel,
)
from tests.hosting.doubles import Flagless, Intercepted
from tests.hosting.marks import on, with_leases

SHORT = timedelta(seconds=0.3)
LONG = timedelta(minutes=10)


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    monkeypatch.setattr(lease_keeper, "_LONGEST_BEAT", 0.02)


@pytest.fixture
def clock(monkeypatch):
    """The clock that times a lease. Skipping ahead allows a ttl that no stall can use up."""
    clock = SimpleNamespace(skipped=0, monotonic=lambda: time.monotonic() + clock.skipped)
    monkeypatch.setattr(lease_keeper, "time", clock)
    monkeypatch.setattr("reference_providers.hosting.run.time", clock)
    return clock


async def until_stopped(run):
    await asyncio.wait_for(run.until_stopped(), 20)


async def hold_forever(provider, conversation):
    async with hold_conversation(provider, conversation):
        await asyncio.Future()


async def unavailable(call):
    raise UnavailableError("down")


async def hang(call):
    await asyncio.Future()


async def test_of_twelve_runs_in_one_process_one_gets_the_conversation(provider, conversation):
    runs = [asyncio.create_task(hold_forever(provider, conversation)) for _ in range(12)]
    finished = asyncio.as_completed(runs, timeout=20)
    for _ in range(11):
        with pytest.raises(ConversationBusyError) as busy:
            await next(finished)
    assert (busy.value.status_code, busy.value.code) == (409, "conversation_busy")
    assert await is_running(provider, conversation)

    [winner] = [run for run in runs if not run.done()]
    winner.cancel()
    await asyncio.wait([winner])
    assert not await is_running(provider, conversation)


async def test_a_run_holds_only_its_conversation_and_only_for_its_body(provider, conversation):
    other = (await provider.create_conversation(agent_id="agent")).id
    with pytest.raises(KeyError):
        async with hold_conversation(provider, conversation), hold_conversation(provider, other):
            raise KeyError
    async with hold_conversation(provider, conversation) as run:
        assert run.taken_over is None
        assert not run.should_stop
    assert not await is_running(provider, conversation)
    assert not lease_keeper._background


async def test_a_cancel_request_reaches_this_run_and_not_the_next(provider, conversation):
    assert not await request_cancel(provider, conversation)
    async with hold_conversation(provider, conversation) as run:
        assert await request_cancel(provider, conversation)
        await until_stopped(run)
        assert (run.cancel_requested, run.lease_lost, run.should_stop) == (True, False, True)
        assert await is_running(provider, conversation)
    async with hold_conversation(provider, conversation) as run:
        await asyncio.sleep(0.05)
        assert not run.should_stop


async def test_an_id_that_names_nothing_is_not_found(provider):
    for id in ("gone", "", "x" * 200, "a\x00"):
        with pytest.raises(NotFoundError):
            await hold_forever(provider, id)
        assert not await is_running(provider, id)
        assert not await request_cancel(provider, id)
    with pytest.raises(ValidationError):
        await request_cancel(provider, None)


async def test_ids_of_64_characters_that_differ_in_the_last_are_held_apart(provider, monkeypatch):
    ids = ["é" * 63 + last for last in "ab"]
    for id in ids:
        with monkeypatch.context() as patch:
            patch.setattr(stamps, "new_id", lambda prefix, id=id: id)
            await provider.create_conversation(agent_id="agent")
    async with hold_conversation(provider, ids[0]):
        assert [await is_running(provider, id) for id in ids] == [True, False]


async def test_the_same_id_in_two_stores_is_two_conversations(monkeypatch):
    monkeypatch.setattr(stamps, "new_id", lambda prefix: "1")
    first, second = Flagless(), Flagless()
    for provider in (first, second):
        await provider.connect()
        await provider.create_conversation(agent_id="agent")
    async with hold_conversation(first, "1"):
        assert not await is_running(second, "1")


async def test_objects_that_may_share_a_store_share_their_runs():
    class Shared(Intercepted):
        def capabilities(self):
            return replace(self._provider.capabilities(), multi_instance=True)

    store = Flagless()
    await store.connect()
    conversation = (await store.create_conversation(agent_id="agent")).id
    first, second = Shared(store), Shared(store)
    async with hold_conversation(first, conversation):
        assert await is_running(second, conversation)


@with_leases
async def test_an_expired_holder_is_taken_over_and_told(provider, conversation):
    stalled = hold_conversation(provider, conversation, data={"step": 3})
    old = await stalled.__aenter__()
    with time_machine.travel(datetime.now(UTC) + timedelta(seconds=61)):
        async with hold_conversation(provider, conversation) as new:
            assert (new.taken_over.owner, new.taken_over.data) == (old.id, {"step": 3})
            await until_stopped(old)
            assert (old.lease_lost, old.cancel_requested) == (True, False)
            await stalled.__aexit__(None, None, None)
            assert await is_running(provider, conversation)


@with_leases
async def test_the_lease_is_renewed_through_a_brief_outage(provider, conversation, clock):
    failures, renewed = [unavailable, unavailable], asyncio.Event()

    async def renew(call):
        if failures:
            await failures.pop()(call)
        lease = await call()
        renewed.set()
        return lease

    flaky = Intercepted(provider, renew_lease=renew, get_leases=unavailable)
    async with hold_conversation(flaky, conversation, ttl=LONG) as run:
        [first] = await provider.get_leases([f"conversation:{conversation}"])
        clock.skipped += LONG.total_seconds() / 3
        await asyncio.wait_for(renewed.wait(), 20)
        with time_machine.travel(first.expires_at, tick=False):
            assert await is_running(provider, conversation)
        assert not run.should_stop


@on("memory")
async def test_a_renewal_that_hangs_is_tried_again(provider, conversation, clock, monkeypatch):
    monkeypatch.setattr(asyncio.get_running_loop(), "time", clock.monotonic)
    attempts = iter([hang])
    flaky = Intercepted(provider, renew_lease=lambda call: next(attempts, lambda c: c())(call))
    with time_machine.travel(datetime.now(UTC)) as wall_clock:
        async with hold_conversation(flaky, conversation, ttl=LONG) as run:
            while clock.skipped <= LONG.total_seconds():
                clock.skipped += 1
                wall_clock.shift(1)
                await asyncio.sleep(0)
            assert not run.should_stop
            assert await is_running(provider, conversation)


@on("memory")
@pytest.mark.parametrize("failure", [unavailable, hang])
async def test_a_lease_that_cannot_be_renewed_in_time_is_lost(provider, conversation, failure):
    cut_off = Intercepted(provider, renew_lease=failure, get_leases=failure)
    async with hold_conversation(cut_off, conversation, ttl=SHORT) as run:
        await until_stopped(run)
        assert run.lease_lost


@on("memory")
async def test_a_body_that_blocked_the_loop_learns_of_its_loss_at_once(provider, conversation):
    async with hold_conversation(provider, conversation, ttl=SHORT) as run:
        time.sleep(SHORT.total_seconds() * 0.9)
        assert run.lease_lost
        await asyncio.sleep(0.05)
        assert run.lease_lost


@with_leases
async def test_a_run_cancelled_during_acquire_leaves_no_lease(provider, conversation):
    asked, landed = asyncio.Event(), asyncio.Event()

    async def land_late(call):
        await asyncio.sleep(0.02)
        attempt = await call()
        landed.set()
        return attempt

    async def acquire(call):
        asked.set()
        return await asyncio.shield(land_late(call))  # As a driver that works in a thread.

    run = asyncio.create_task(
        hold_forever(Intercepted(provider, acquire_lease=acquire), conversation)
    )
    await asked.wait()
    run.cancel()
    await asyncio.wait([run])
    await landed.wait()
    assert run.cancelled()
    assert not await is_running(provider, conversation)


@on("memory", "sqlite")
async def test_a_run_cancelled_again_and_again_from_any_point_leaves_no_lease(
    provider, conversation
):
    for turns in range(12):
        run = asyncio.create_task(hold_forever(provider, conversation))
        for _ in range(turns):
            await asyncio.sleep(0)
        while run.cancel():
            await asyncio.sleep(0)
        await asyncio.gather(*lease_keeper._background, return_exceptions=True)
        assert run.cancelled()
        assert not await is_running(provider, conversation)


@on("memory")
async def test_a_lease_whose_answer_was_lost_is_released(provider, conversation):
    async def lose_the_answer(call):
        await call()
        await unavailable(call)

    with pytest.raises(UnavailableError):
        await hold_forever(Intercepted(provider, acquire_lease=lose_the_answer), conversation)
    await asyncio.gather(*lease_keeper._background)
    assert not await is_running(provider, conversation)


@on("memory")
@pytest.mark.parametrize(("failures", "still_held"), [(2, False), (3, True)])
async def test_a_failed_release_is_retried_and_never_hides_the_outcome(
    provider, conversation, monkeypatch, caplog, failures, still_held
):
    monkeypatch.setattr(lease_keeper, "_RELEASE_RETRY_DELAYS", (0, 0))
    attempts = iter([unavailable] * failures)
    flaky = Intercepted(provider, release_lease=lambda call: next(attempts, lambda c: c())(call))
    with pytest.raises(KeyError):
        async with hold_conversation(flaky, conversation):
            raise KeyError
    assert await is_running(provider, conversation) is still_held
    assert ("Could not release" in caplog.text) is still_held


@on("memory")
async def test_a_slow_release_goes_on_after_the_run_has_ended(provider, conversation, monkeypatch):
    monkeypatch.setattr(lease_keeper, "_WAIT_FOR_RELEASE", 0.01)
    is_back = asyncio.Event()

    async def release(call):
        await is_back.wait()
        return await call()

    async with hold_conversation(Intercepted(provider, release_lease=release), conversation):
        pass
    is_back.set()
    await asyncio.gather(*lease_keeper._background)
    assert not await is_running(provider, conversation)
