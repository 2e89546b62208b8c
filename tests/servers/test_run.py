"""One server for a run, wherever it is first asked for, and none afterwards."""

import os
import signal

import pytest

from conformance import servers
from tests.servers.probes import eventually, is_listening


def test_a_given_url_is_used_without_its_surrounding_space(monkeypatch):
    monkeypatch.setenv("CONFORMANCE_POSTGRES_URL", " postgresql://127.0.0.1:1/given\r\n")
    monkeypatch.setenv("CONFORMANCE_MONGODB_URL", "mongodb://127.0.0.1:1")

    assert servers.postgres_url() == "postgresql://127.0.0.1:1/given"
    assert servers.mongodb_url() == "mongodb://127.0.0.1:1"


def test_a_run_that_asks_for_no_server_imports_no_driver_and_leaves_nothing(machine):
    loaded = machine.run_script("""
        import os, sys
        before = dict(os.environ)
        with shared_run():
            pass
        assert dict(os.environ) == before
        print(*sys.modules)
    """)

    assert not {"pytest", "asyncpg", "pymongo", "docker", "testcontainers"} & set(loaded.split())
    assert machine.leftovers() == []


def test_outside_a_run_servers_last_until_exit(machine):
    urls = machine.run_script(
        """
        import asyncio, time_machine
        async def factory():
            with time_machine.travel(0, tick=False):
                print(postgres_url(), mongodb_url())
        asyncio.run(factory())
        print(postgres_url(), mongodb_url())
        """,
        CONFORMANCE_POSTGRES_URL=" ",
        CONFORMANCE_SERVERS_RUN=str(machine.folder / "ended-long-ago"),
    ).split()

    assert urls[:2] == urls[2:]
    assert not any(map(is_listening, urls))
    assert machine.leftovers() == []


def test_racing_children_get_one_server_that_outlives_them(machine):
    owner = machine.start_script("""
        import os, subprocess, sys
        ask = "from conformance.servers import *\\nwith shared_run(): print(mongodb_url())"
        with shared_run():
            children = [subprocess.Popen([sys.executable, "-c", ask], stdout=-1) for _ in range(3)]
            urls = [child.communicate()[0].decode().strip() for child in children]
            if os.fork() == 0:
                sys.exit()
            os.wait()
            print(*urls, mongodb_url())
            sys.stdin.read()
    """)
    urls = owner.stdout.readline().split()

    assert urls == [urls[0]] * 4
    assert is_listening(urls[0])
    assert sum("mongodb" in name for name in machine.leftovers()) == 1
    owner.communicate()
    assert not is_listening(urls[0])
    assert machine.leftovers() == []


def test_xdist_workers_share_one_server(machine):
    (machine.folder / "conftest.py").write_text("from tests.conftest import *")
    (machine.folder / "test_ask.py").write_text(
        "def test_ask(mongodb_url, worker_id): open(f'{worker_id}.url', 'w').write(mongodb_url)"
    )

    run = machine.start("-m", "pytest", "-n2", "--dist=each", "-pno:asyncio", "-pno:anyio")
    output, _ = run.communicate()

    assert run.returncode == 0, output
    first, second = (path.read_text() for path in machine.folder.glob("*.url"))
    assert first == second
    assert not is_listening(first)


def test_after_ctrl_c_servers_last_through_the_clean_up_and_then_end(machine):
    owner = machine.start_script("""
        import sys
        with shared_run():
            try:
                print(postgres_url(), mongodb_url())
                sys.stdin.readline()
            finally:
                print("cleaning up")
                sys.stdin.readline()
    """)
    urls = owner.stdout.readline().split()

    os.killpg(owner.pid, signal.SIGINT)

    assert owner.stdout.readline() == "cleaning up\n"
    assert [is_listening(url) for url in urls] == [True, True]
    owner.communicate()
    assert not any(map(is_listening, urls))
    assert machine.leftovers() == []


@pytest.mark.parametrize(
    "block",
    [
        "with shared_run(): print(postgres_url(), mongodb_url()); input()",
        "with LocalPostgres() as a, LocalMongoDB() as b: print(a.url, b.url); input()",
    ],
    ids=["shared", "local"],
)
def test_servers_end_when_their_owner_is_killed(machine, block):
    owner = machine.start_script(block)
    urls = owner.stdout.readline().split()
    assert [is_listening(url) for url in urls] == [True, True]

    os.killpg(owner.pid, signal.SIGKILL)

    assert eventually(lambda: machine.leftovers() == [])
    assert eventually(lambda: not any(map(is_listening, urls)))


def test_killing_the_owner_in_the_middle_of_a_start_leaves_nothing(machine):
    owner = machine.start_script("postgres_url()")
    assert eventually(lambda: any("postgresql" in name for name in machine.leftovers()))

    owner.kill()

    assert eventually(lambda: machine.leftovers() == [])


def test_a_start_that_is_cut_short_waits_for_initdbs_child(machine):
    programs, signs = machine.folder / "bin", machine.folder / "signs"
    for folder in (programs, signs, machine.temp):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
    # Like the real one, it heeds a signal only between the children that do its work.
    (programs / "initdb").write_text(
        f"""#!/bin/sh
        trap 'exit 1' QUIT
        (cd {signs}; touch began; sleep 0.5; mkdir -p "$2"; touch ended)
        """
    )
    (programs / "initdb").chmod(0o755)
    (programs / "postgres").touch()
    owner = machine.start_script("postgres_url()", PATH=f"{programs}:/bin:/usr/bin")
    assert eventually((signs / "began").exists)

    owner.kill()

    assert eventually((signs / "ended").exists)
    assert eventually(lambda: machine.leftovers() == [])


def test_with_no_way_to_a_server_one_message_names_all_three(machine):
    message = machine.run_script(
        """
        try:
            mongodb_url()
        except ServerError as error:
            print(error)
        """,
        PATH=str(machine.folder),
    )

    assert message.splitlines() == [
        "No MongoDB server is available. There are three ways to give one:",
        "  1. Set CONFORMANCE_MONGODB_URL to the URL of a running server.",
        "  2. Run a Docker engine and install the `containers` extra (no Docker engine answers).",
        "  3. Install the server's binaries (mongod is not in PATH).",
    ]
    assert machine.leftovers() == []


def test_a_server_that_fails_is_tried_once_and_its_log_is_shown(machine):
    mongod = machine.folder / "mongod"
    mongod.write_text(f"#!/bin/sh\necho try >> {machine.folder}/tries\necho 'needs AVX'\nexit 1\n")
    mongod.chmod(0o755)

    output = machine.run_script(
        """
        for _ in range(2):
            try:
                mongodb_url()
            except ServerError as error:
                print(error)
        """,
        PATH=str(machine.folder),
    )

    assert output.splitlines() == ["MongoDB did not start. Its log ends:", "needs AVX"] * 2
    assert (machine.folder / "tries").read_text() == "try\n"
