"""Servers from local binaries."""

import re
import socket
import tempfile
from pathlib import Path

import asyncpg
import pytest
from pymongo import MongoClient

from conformance.servers import LocalMongoDB, LocalPostgres, ServerError, local
from tests.servers.probes import ask_postgres, eventually, is_listening


def shared_memory_segments():
    return [line.split()[:2] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]


@pytest.fixture(scope="module")
def postgres():
    with LocalPostgres() as server:
        yield server


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_postgres_comes_back_at_its_url_with_its_data(postgres, end):
    url = postgres.url
    ask_postgres(url, f"CREATE TABLE before_{end} AS SELECT 7")

    getattr(postgres, end)()
    assert not is_listening(url)
    postgres.start()

    assert ask_postgres(url, f"TABLE before_{end}") == 7


def test_a_postgres_left_killed_gives_back_its_shared_memory():
    with LocalPostgres() as server:
        segment = (server.directory / "data/postmaster.pid").read_text().splitlines()[6].split()
        server.kill()
        assert segment in shared_memory_segments()

    assert segment not in shared_memory_segments()
    assert not is_listening(server.url)


def test_postgres_is_durable_and_closed_to_others(postgres):
    expected = {"fsync": "on", "synchronous_commit": "on", "listen_addresses": "127.0.0.1"}

    assert {name: ask_postgres(postgres.url, f"SHOW {name}") for name in expected} == expected
    with pytest.raises(asyncpg.InvalidPasswordError):
        ask_postgres(re.sub(r":\w+@", ":wrong@", postgres.url), "SELECT 1")


def test_postgres_starts_with_a_private_temp_folder_and_the_users_own_settings(
    tmp_path, monkeypatch
):
    tmp_path.chmod(0o700)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PGDATA", str(tmp_path / "precious"))
    monkeypatch.setenv("PGDATESTYLE", "German")
    monkeypatch.setenv("LC_ALL", "xx_XX.missing")

    with LocalPostgres() as server:
        assert ask_postgres(server.url, "SHOW datestyle") == "ISO, MDY"

    assert not server.directory.exists()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("replica_set", [False, True], ids=["standalone", "replica-set"])
def test_mongodb_comes_back_at_its_url_with_its_data(replica_set):
    with LocalMongoDB(replica_set=replica_set) as server:
        url = server.url
        with MongoClient(url, journal=True) as client:
            assert ("setName" in client.admin.command("hello")) == replica_set
            client.kept.rows.insert_one({"_id": 7})

        server.kill()
        assert not is_listening(url)
        server.start()

        with MongoClient(url) as client:
            assert list(client.kept.rows.find()) == [{"_id": 7}]

    assert not is_listening(url)
    assert not server.directory.exists()


def test_mongodb_lets_go_of_a_dropped_databases_files():
    with LocalMongoDB() as server, MongoClient(server.url) as client:
        client.dropped.rows.insert_one({})
        table = client.dropped.command("collStats", "rows")["wiredTiger"]["uri"]
        file = server.directory / "data" / f"{table.rpartition(':')[2]}.wt"
        assert file.exists()

        client.drop_database("dropped")

        assert eventually(lambda: not file.exists())


def test_a_port_taken_at_the_last_moment_is_given_up_for_another(monkeypatch):
    with socket.create_server((local.HOST, 0)) as squatter:
        ports = [squatter.getsockname()[1], local.free_port()]
        monkeypatch.setattr(local, "free_port", iter(ports).__next__)

        with LocalMongoDB() as server:
            assert server.port == ports[1]


@pytest.mark.parametrize("server", [LocalPostgres, LocalMongoDB])
def test_a_folder_without_the_binaries_is_named(server, tmp_path):
    with pytest.raises(ServerError, match=re.escape(f"not in {tmp_path}")):
        server(binaries=tmp_path)


def test_a_failed_start_shows_the_log_and_removes_the_folder():
    server = LocalMongoDB(arguments=["--no-such-option"])

    with pytest.raises(ServerError, match=r"unrecognised option '--no-such-option'"), server:
        pass

    assert not server.directory.exists()


def test_starting_without_entering_shows_the_right_call():
    with pytest.raises(ServerError, match=re.escape("with LocalMongoDB() as server")):
        LocalMongoDB().start()
