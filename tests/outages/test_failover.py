"""The MongoDB provider while a replica set changes its primary, or has no majority."""

import asyncio

import pytest

from conformance import UnavailableError
from tests.outages.audit import audit, bad_endings
from tests.outages.backends import BACKENDS
from tests.outages.crew import Crew
from tests.outages.replica_set import ReplicaSet, frozen
from tests.outages.workload import UNAVAILABLE, Targets, Writer

PROVIDERS = BACKENDS["replica-set"].providers


def handover(servers, crew):
    servers.elect_another()


def crash(servers, crew):
    old = servers.primary
    old.kill()
    servers.elect_another()
    crew.wait_for_writes()
    old.start()


def freeze(servers, crew):
    """The old primary wakes with calls in hand, not knowing that it has been replaced."""
    with frozen(servers.primary):
        servers.elect_another()


@pytest.mark.parametrize("failover", [handover, crash, freeze])
def test_writers_follow_the_primary(failover):
    async def directly(action, *arguments):
        async with PROVIDERS[0](servers.url) as provider:
            return await action(provider, *arguments)

    with ReplicaSet() as servers:
        targets = asyncio.run(directly(Targets.create))
        with Crew(PROVIDERS, servers.url, targets) as crew:
            crew.wait_for_writes(idle_too=True)
            crew.rest_idle_process()
            failover(servers, crew)
            crew.wake_idle_process()
            crew.wait_for_writes(idle_too=True)
            crew.finish()

        assert asyncio.run(directly(audit, targets, crew.calls)) == []


async def test_connect_fails_if_no_majority_confirms_its_indexes():
    """An arbiter can keep a primary in office for good with no member to confirm its writes."""
    with ReplicaSet() as servers, frozen(*servers.secondaries):
        for who_gives_up in ("timeoutMS=1000", "wTimeoutMS=100"):
            provider = PROVIDERS[0](f"{servers.url}&{who_gives_up}")
            with pytest.raises(UnavailableError):
                await asyncio.wait_for(provider.connect(), 60)


async def test_no_caller_waits_twice_for_a_majority():
    with ReplicaSet() as servers:
        # The server then answers that its time is up, just before the provider would give up.
        async with PROVIDERS[0](f"{servers.url}&wTimeoutMS=5500") as provider:
            targets, calls = await Targets.create(provider), []

            async def call(operation, late):
                await asyncio.sleep(0.1 * late)
                await Writer(f"{operation}{late}", provider, targets, calls.append).call(operation)

            with frozen(*servers.secondaries):
                await asyncio.gather(*(call(each, n) for each in Writer.WRITES for n in (0, 1)))

    assert {call.outcome for call in calls} == {UNAVAILABLE}
    assert list(bad_endings(calls)) == []
