"""Outages that leave something behind: a read-only session, a backend's locks, a silent host."""

import asyncio
import random
import shutil
import socket
import subprocess

import asyncpg
import pytest

from ci.support.programs import require_from_debian
from conformance import UnavailableError
from conformance.servers import LocalPostgres
from reference_providers.postgres import endpoint, watchdog
from reference_providers.postgres.endpoint import Endpoint, NoAnswerError
from reference_providers.postgres.link import Link
from tests.outages.proxy import Proxy

LOCK = "SELECT FROM conversations FOR UPDATE"


async def test_writes_work_again_once_the_server_takes_them(postgres, limited_url):
    async with postgres.provider(limited_url):
        await postgres.sql(f"ALTER ROLE {postgres.schema} CONNECTION LIMIT -1")
    await postgres.sql(f"ALTER ROLE {postgres.schema} SET default_transaction_read_only = on")
    async with postgres.provider(limited_url, pool_min=2) as provider:
        with pytest.raises(UnavailableError, match="read-only"):
            await provider.create_conversation(agent_id="agent")
        await postgres.sql(f"ALTER ROLE {postgres.schema} RESET default_transaction_read_only")
        await provider.create_conversation(agent_id="agent")
    assert await postgres.count("conversations") == 1


async def test_a_backend_that_was_cut_off_does_not_keep_its_locks(postgres, monkeypatch):
    with Proxy(postgres.url) as proxy:
        async with postgres.provider(proxy.url) as provider:
            id = (await provider.create_conversation(agent_id="agent")).id
            file = {"name": "f", "mime_type": "a/b", "conversation_id": id}
            async with postgres.holding(LOCK):
                save = asyncio.create_task(provider.save_file(content=bytes(5 << 20), **file))
                await postgres.until_blocked(1)
                proxy.black_hole()
                proxy.restore()
            with monkeypatch.context() as patch, pytest.raises(UnavailableError):
                patch.setattr(watchdog, "TICK", 0.05)
                await asyncio.wait_for(save, 20)
            await asyncio.wait_for(provider.delete_conversation(id), 20)
    assert await postgres.count("conversations") == await postgres.count("file_contents") == 0


@pytest.mark.parametrize(("query", "seconds"), [("", "10"), ("?tcp_keepalives_idle=77", "77")])
async def test_the_server_looks_for_a_client_that_has_vanished(query, seconds, own_server):
    link = await Link.open(Endpoint(own_server.url + query))
    assert await link.connection.fetchval("SHOW tcp_keepalives_idle") == seconds
    link.cut()


async def test_a_full_server_is_asked_on_a_connection_that_is_open(
    postgres, limited_url, monkeypatch
):
    async with postgres.provider(limited_url, pool_min=2, pool_max=2) as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        monkeypatch.setattr(watchdog, "TICK", 0.05)
        async with postgres.holding(LOCK):
            slow = asyncio.create_task(provider.update_conversation(id, title="late"))
            await asyncio.sleep(1.5)
        assert (await slow).title == "late"

        provider._pool._idle[-1].connection._transport.pause_reading()
        with pytest.raises(UnavailableError):
            async with asyncio.timeout(20):
                await provider.get_conversations()


async def test_a_full_server_is_asked_ahead_of_waiting_calls_and_while_disconnecting(
    postgres, limited_url, monkeypatch
):
    monkeypatch.setattr(watchdog, "TICK", 20)  # Also how long it waits for a connection.
    async with postgres.provider(limited_url, pool_min=2, pool_max=2) as provider:
        id = (await provider.create_conversation(agent_id="agent")).id
        async with postgres.holding(LOCK):
            calls = [provider.update_conversation(id), *(provider.get_tasks() for _ in range(20))]
            slow, *queue = map(asyncio.create_task, calls)
            leaving = asyncio.create_task(provider.disconnect())
            await asyncio.sleep(0)
            assert await provider._pool._fetch_first("SELECT 1", ())
            assert not queue[-1].done()
        await asyncio.gather(slow, *queue, leaving)


async def test_a_call_is_cut_when_no_connection_can_ask_about_it(
    postgres, limited_url, monkeypatch
):
    async with postgres.provider(limited_url) as provider:
        await postgres.sql(f"ALTER ROLE {postgres.schema} PASSWORD 'rotated'")
        monkeypatch.setattr(watchdog, "TICK", 0.05)
        provider._pool._idle[-1].connection._transport.pause_reading()
        with pytest.raises(UnavailableError):
            async with asyncio.timeout(20):
                await provider.get_conversations()


async def test_an_outage_ends_the_wait_of_all_who_are_connecting(postgres, monkeypatch):
    waits = [60, 0.01]

    async def no_answer(self):
        await asyncio.sleep(waits.pop(0))
        raise NoAnswerError("no answer")

    async with postgres.provider() as provider:
        provider._pool._cut_idle()
        monkeypatch.setattr(Endpoint, "connect", no_answer)
        calls = asyncio.gather(provider.get_tasks(), provider.get_tasks(), return_exceptions=True)
        assert all(isinstance(each, UnavailableError) for each in await asyncio.wait_for(calls, 20))


async def test_a_silent_host_is_passed_over_and_then_tried_last(own_server, monkeypatch):
    monkeypatch.setattr(endpoint, "CONNECT_TIMEOUT", 8)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = Endpoint(own_server.url.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},"))
        for _ in range(2):
            await (await both.connect()).close()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


async def test_a_slow_host_is_still_heard_once_the_next_has_been_tried(monkeypatch):
    next_was_tried = asyncio.Event()

    async def connect(dsn, **options):
        if dsn == "postgresql://slow,silent/app":
            await next_was_tried.wait()
            return "the slow host's connection"
        next_was_tried.set()
        await asyncio.Future()

    monkeypatch.setattr(asyncpg, "connect", connect)
    connecting = Endpoint("postgresql://slow,silent/app").connect()
    assert await asyncio.wait_for(connecting, 20) == "the slow host's connection"


@pytest.mark.parametrize("sslmode", ["disable", "require"])
async def test_bytes_that_wait_to_be_sent_are_seen(own_server, sslmode):
    sql = "SELECT length($1::bytea)"
    with Proxy(own_server.url) as proxy:
        link = await Link.open(Endpoint(f"{proxy.url}?sslmode={sslmode}"))
        await link.fetch(sql, [b""])
        link.tick()
        proxy.black_hole()
        upload = asyncio.create_task(link.fetch(sql, [bytes(32 << 20)]))
        await asyncio.sleep(0)
        link.tick()
        assert link.quiet_ticks == 0
        link.cut()
        with pytest.raises((asyncpg.PostgresError, asyncpg.InterfaceError)):
            await upload


@pytest.mark.parametrize("sslmode", ["disable", "require"])
async def test_a_reply_of_many_reads_arrives_whole(own_server, sslmode):
    content = random.Random(0).randbytes(3_000_001)
    link = await Link.open(Endpoint(f"{own_server.url}?sslmode={sslmode}"))
    [[echoed]] = await asyncio.wait_for(link.fetch("SELECT $1::bytea", [content]), 20)
    link.cut()
    assert echoed == content


@pytest.fixture(scope="module")
def own_server():
    """Reached over TCP with default settings, and offering TLS."""
    require_from_debian("openssl")
    with LocalPostgres() as server:
        server.stop()
        data = server.directory / "data"
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -out server.crt"
        subprocess.run([*certify.split(), "-keyout", "server.key"], cwd=data, check=True)
        for name in ("server.crt", "server.key"):
            shutil.chown(data / name, data.stat().st_uid)
        with (data / "postgresql.conf").open("a") as settings:
            settings.write("ssl = on\n")
        server.start()
        yield server
