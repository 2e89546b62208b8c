"""PostgreSQL and MongoDB providers through restarts, crashes and broken connections."""

import asyncio
import time
from itertools import product

import pytest

from tests.outages.audit import LONGEST_WAIT_SECONDS, audit, bad_endings
from tests.outages.backends import BACKENDS
from tests.outages.crew import Crew
from tests.outages.proxy import Proxy
from tests.outages.workload import DONE, UNAVAILABLE, Targets, Writer


def restart(server, proxy, crew):
    server.stop()
    server.start()


def crashes(server, proxy, crew):
    """Twice back at once, while calls may still be retried; then down until every writer knows."""
    for _ in range(2):
        server.kill()
        server.start()
        crew.wait_for_writes()
    server.kill()
    crew.wait_for_failures()
    server.start()


def cuts(server, proxy, crew):
    for _ in range(5):
        proxy.cut()
        crew.wait_for_writes()


def black_hole(server, proxy, crew):
    proxy.black_hole()
    crew.wait_for_failures()
    proxy.restore()


@pytest.fixture
def backend(request):
    return BACKENDS[request.param]


@pytest.fixture
def server(backend):
    with backend.server() as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.url) as proxy:
        yield proxy


# Through a proxy a replica set's member is reached as a standalone server is.
@pytest.mark.parametrize(
    ("backend", "outage"),
    [
        *product(["postgres", "mongodb"], [restart, crashes, cuts, black_hole]),
        *product(["replica-set"], [restart, crashes]),
    ],
    indirect=["backend"],
)
def test_busy_and_idle_writers_come_through(backend, server, proxy, outage):
    async def directly(action, *arguments):
        async with backend.providers[0](server.url) as provider:
            return await action(provider, *arguments)

    targets = asyncio.run(directly(Targets.create))
    url = proxy.url if outage in (cuts, black_hole) else server.url

    with Crew(backend.providers, url, targets) as crew:
        crew.wait_for_writes(idle_too=True)
        crew.rest_idle_process()
        outage(server, proxy, crew)
        crew.wake_idle_process()
        crew.wait_for_writes(idle_too=True)
        crew.finish()

    assert asyncio.run(directly(audit, targets, crew.calls)) == []


@pytest.mark.parametrize("backend", BACKENDS, indirect=True)
async def test_a_write_whose_reply_is_lost_is_not_stored_twice(backend, proxy):
    async with backend.providers[0](proxy.url) as provider:
        targets, calls = await Targets.create(provider), []
        writer = Writer("only", provider, targets, calls.append)

        for operation in Writer.WRITES:
            proxy.lose_reply_to(writer.next_token().encode())
            await writer.call(operation)
            assert (await writer.call(operation)).outcome == DONE, calls[-2:]

        assert proxy.lost_replies == len(Writer.WRITES)
        assert await audit(provider, targets, calls) == []


@pytest.mark.parametrize("backend", ["postgres", "mongodb"], indirect=True)
async def test_more_callers_than_connections_all_give_up_on_a_silent_server(backend, proxy):
    providers = [make_provider(proxy.url) for make_provider in backend.providers]
    uploaders = [make_provider(proxy.url) for make_provider in backend.providers]
    for provider in providers + uploaders:
        await provider.connect()
    targets, calls = await Targets.create(providers[0]), []
    proxy.black_hole()

    callers = asyncio.gather(
        *(
            Writer(f"{providers.index(provider)}-{n}", provider, targets, calls.append).call(
                operation
            )
            for provider, operation, n in product(providers, Writer.WRITES, range(5))
        ),
        *(
            Writer(f"uploader-{n}", provider, targets, calls.append).call("large_file")
            for n, provider in enumerate(uploaders)
        ),
    )
    await asyncio.wait([callers], timeout=2 * LONGEST_WAIT_SECONDS)
    proxy.cut()  # frees any call that would wait for ever
    await callers
    gave_up = time.monotonic()
    await asyncio.gather(*(provider.disconnect() for provider in providers + uploaders))

    assert {call.outcome for call in calls} == {UNAVAILABLE}
    assert list(bad_endings(calls)) == []
    assert time.monotonic() - gave_up < LONGEST_WAIT_SECONDS
