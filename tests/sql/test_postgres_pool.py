import asyncio

import pytest

from ci.support.pgbouncer import LocalPgBouncer
from ci.support.programs import require_from_debian
from conformance import NewEvent, NotFoundError, StorageLimitError, UnavailableError
from reference_providers.postgres import pool, watchdog
from reference_providers.postgres import provider as provider_module
from tests.outages.proxy import Proxy

LOCK = "SELECT FROM conversations FOR UPDATE"


@pytest.fixture
def fast_watchdog(monkeypatch):
    monkeypatch.setattr(watchdog, "TICK", 0.05)


@pytest.fixture(scope="module")
def pgbouncer_url(postgres_url):
    require_from_debian("pgbouncer")
    with LocalPgBouncer(postgres_url) as pooler:
        yield pooler.url


@pytest.fixture(params=["postgres_url", "pgbouncer_url"])
def url(request):
    return request.getfixturevalue(request.param)


def say(provider, conversation_id, content):
    message = provider.create_message(conversation_id=conversation_id, role="u", content=content)
    return asyncio.create_task(message)


async def test_clients_that_share_pgbouncers_backends_do_not_collide(postgres, pgbouncer_url):
    async def work(provider):
        id = (await provider.create_conversation(agent_id="agent")).id
        await asyncio.gather(*(provider.events.append(id, [NewEvent(type="t")]) for _ in range(4)))
        await provider.save_file(name="f", mime_type="a/b", content=b"x", conversation_id=id)
        listed = await provider.events.list(id, types=["t"])
        await provider.delete_conversation(id)
        return listed.last_seq

    async with postgres.provider(pgbouncer_url) as one, postgres.provider(pgbouncer_url) as two:
        assert await asyncio.gather(*map(work, [one, two] * 6)) == [4] * 12
        leaked = "SELECT name FROM pg_prepared_statements UNION SELECT current_setting('jit')"
        assert [row[0] for row in await one._read(leaked)] == [
            await postgres.connection.fetchval("SHOW jit")
        ]
    assert await postgres.count("file_contents") == 0


async def test_a_parent_id_too_long_for_its_column_is_just_unknown(postgres, url):
    long = "x" * 65
    async with postgres.provider(url) as provider:
        for write in (
            provider.create_message(conversation_id=long, role="user", content=""),
            provider.save_file(name="f", mime_type="a/b", content=b"", conversation_id=long),
            provider.create_task_result(task_id=long, content=""),
            provider.events.append(long, [NewEvent(type="t")]),
        ):
            with pytest.raises(NotFoundError):
                await write


async def test_a_slow_call_is_not_cut_while_the_server_works_on_it(postgres, url, monkeypatch):
    monkeypatch.setattr(watchdog, "TICK", 0.05)
    async with postgres.provider(url) as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        async with postgres.holding(LOCK):
            update = asyncio.create_task(provider.update_conversation(id, title="late"))
            await asyncio.sleep(0.8)
        assert (await update).title == "late"


async def test_a_call_is_cut_when_only_its_connection_is_dead(postgres, fast_watchdog):
    async with postgres.provider(pool_max=1) as provider:
        # To both ends, a socket that is never read looks like a path that drops packets.
        provider._pool._idle[0].connection._transport.pause_reading()
        with pytest.raises(UnavailableError):
            await asyncio.wait_for(provider.get_conversations(), 20)
        assert (await provider.get_conversations()).total == 0


@pytest.mark.parametrize("outage", ["cut", "black_hole"])
async def test_an_outage_in_the_middle_of_a_large_file(
    postgres, outage, fast_watchdog, monkeypatch
):
    with Proxy(postgres.url) as proxy:
        async with postgres.provider(proxy.url) as provider:
            async with postgres.holding("LOCK file_contents"):
                save = asyncio.create_task(
                    provider.save_file(name="f", mime_type="a/b", content=bytes(64 << 20))
                )
                await postgres.until_blocked(1)
                # Only for the outage, or a server that is merely slow would be given up on.
                with monkeypatch.context() as patch, pytest.raises(UnavailableError):
                    patch.setattr(watchdog, "CONNECT_TIMEOUT", 0.5)
                    getattr(proxy, outage)()
                    await asyncio.wait_for(save, 20)
            proxy.restore()
            assert await provider.count_file_contents() == 0


async def test_a_cancelled_write_is_withdrawn_and_frees_its_connection(postgres, url):
    async with postgres.provider(url, pool_max=1) as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        async with postgres.holding(LOCK):
            update = asyncio.create_task(provider.update_conversation(id, title="never"))
            await postgres.until_blocked(1)
            update.cancel()
            await postgres.until_blocked(0)
            assert (await provider.get_conversation(id)).title is None
        assert (await provider.update_conversation(id)).title is None


async def test_cancelled_appends_that_share_a_commit_are_withdrawn(postgres):
    async with postgres.provider(pool_max=1) as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        async with postgres.holding(LOCK):
            first, *group = [say(provider, id, content) for content in "abc"]
            await postgres.until_blocked(1)
            first.cancel()
            await provider.get_tasks()  # It is served after the first, and before the group.
            await postgres.until_blocked(1)
            later = say(provider, id, "kept")
            for write in group:
                write.cancel()
            await asyncio.wait_for(provider.get_tasks(), 20)
        await later
        assert [message.content for message in (await provider.get_messages(id)).data] == ["kept"]


async def test_appends_cancelled_in_the_middle_of_their_send_harm_no_other(postgres):
    async with postgres.provider() as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        first, *group = [say(provider, id, "x" * 60_000) for _ in range(40)]
        await first
        later = say(provider, id, "kept")
        for write in group:
            write.cancel()
        assert (await asyncio.wait_for(later, 20)).content == "kept"


async def test_a_server_that_takes_no_more_connections_only_slows_calls(postgres, limited_url):
    async with postgres.provider(limited_url) as provider:
        await asyncio.gather(*(provider.create_conversation(agent_id="a") for _ in range(30)))
        assert (await provider.get_conversations()).total == 30


async def test_the_pool_keeps_between_its_bounds(postgres, monkeypatch):
    monkeypatch.setattr(watchdog, "TICK", 0.01)
    # At this pace the watchdog would cut a slow call, and its own connections would be counted.
    monkeypatch.setattr(watchdog, "_QUIET_TICKS", 10**6)
    url = f"{postgres.url}{'&' if '?' in postgres.url else '?'}application_name={postgres.schema}"

    async def until_connections(count):
        ours = "SELECT FROM pg_stat_activity WHERE application_name = $1"
        async with asyncio.timeout(20):
            while len(await postgres.sql(ours, postgres.schema)) != count:
                await asyncio.sleep(0.01)

    monkeypatch.setattr(pool, "_SPARE_TICKS", 10**6)
    async with postgres.provider(url, pool_min=2, pool_max=4) as provider:
        await until_connections(2)
        await asyncio.gather(*(provider.create_conversation(agent_id="a") for _ in range(20)))
        await until_connections(4)
        monkeypatch.setattr(pool, "_SPARE_TICKS", 1)
        await until_connections(2)
    await until_connections(0)


async def test_a_write_too_large_to_send_is_refused(postgres, monkeypatch):
    monkeypatch.setattr(provider_module, "_MAX_STATEMENT_BYTES", 1000)
    async with postgres.provider() as provider:
        id = (await provider.create_conversation(agent_id="agent", title="x" * 500)).id
        text = "語" * 400
        for write in (
            provider.create_task(agent_id="agent", input=text),
            provider.create_message(conversation_id=id, role="user", content=text),
            provider.events.append(id, [NewEvent(type="t", data={"a": text})]),
        ):
            with pytest.raises(StorageLimitError):
                await write
