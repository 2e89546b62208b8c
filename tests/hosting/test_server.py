"""The example server, as real processes spoken to over HTTP on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import asyncpg
import httpx
import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
LONG_TURN = {"message": "word " * 1000}
MIB = 1024 * 1024


class Instance(httpx.Client):
    process: subprocess.Popen

    def new_conversation(self):
        created = self.post("/conversations", json={"agentId": "echo"})
        return f"/conversations/{created.json()['conversation']['id']}"

    def events(self, conversation, after=0):
        with self.stream("GET", f"{conversation}/events", params={"after": after}) as stream:
            for line in stream.iter_lines():
                if line.startswith("data: "):
                    yield json.loads(line.removeprefix("data: "))

    def until_running(self, conversation):
        eventually(lambda: any(self.events(conversation)))


@contextmanager
def instance(storage_url, lease_seconds=60):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--app-dir", EXAMPLES, "--fd", str(listener.fileno()), "--log-level", "warning"]
        # By default it closes an idle connection at 5 s, just when the client may still reuse it.
        options += ["--timeout-keep-alive", "600"]
        process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", *options, "server:app"],
            env={**os.environ, "STORAGE_URL": storage_url, "LEASE_SECONDS": str(lease_seconds)},
            pass_fds=[listener.fileno()],
        )
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with process, Instance(base_url=address, timeout=30, trust_env=False) as client:
        client.process = process
        try:
            yield client
        finally:
            process.kill()


def eventually(attempt):
    deadline = time.monotonic() + 30
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.fixture(scope="module")
def server():
    with instance("memory:") as server:
        yield server


@pytest.fixture
def conversation(server):
    return server.new_conversation()


@pytest.fixture
async def own_database(postgres_url):
    name = f"hosting_{uuid4().hex[:12]}"
    connection = await asyncpg.connect(postgres_url)
    await connection.execute(f"CREATE DATABASE {name}")
    yield urlsplit(postgres_url)._replace(path=f"/{name}").geturl()
    await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await connection.close()


def test_a_conversation_is_served_in_the_shape_of_the_manual(server, conversation):
    for word in ("one", "twö"):
        assert server.post(f"{conversation}/runs", json={"message": word}).status_code == 200
    body = server.get(conversation).json()
    assert body.keys() == {"conversation", "messages", "messagesPage"}
    assert body["conversation"]["agentId"] == "echo"
    assert "title" not in body["conversation"]
    assert body["messagesPage"] == {
        "limit": 100,
        "order": "asc",
        "hasMoreBefore": False,
        "hasMoreAfter": False,
    }
    messages = body["messages"]
    assert [each["content"] for each in messages] == ["one", "one", "twö", "twö"]
    assert messages[0].keys() == {
        *("id", "conversationId", "role", "content", "metadata", "createdAt", "updatedAt")
    }
    assert len(messages[0]["createdAt"]) == len("2020-01-02T03:04:05.678Z")

    query = {"before": messages[3]["id"], "limit": 2, "order": "desc"}
    older = server.get(conversation, params=query).json()
    assert older["messages"] == [messages[2], messages[1]]
    assert list(older["messagesPage"].values()) == [2, "desc", True, True]
    assert server.get(f"{conversation}?limit=999").json()["messagesPage"]["limit"] == 200


@pytest.mark.parametrize(
    "query",
    [
        *("?limit=ten", "?limit=-1", "?limit=1.5", "?limit=", "?limit=nan"),
        *("?order=up", "?before=a&after=b", "/events?after=-1", "/events?after=x"),
    ],
)
def test_a_bad_query_is_a_400(server, conversation, query):
    assert error_of(server.get(conversation + query)) == (400, "VALIDATION_ERROR")


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"message": 1}', b'{"message": "\xff"}', b'{"message": "\\ud83d"}']
)
def test_a_bad_body_is_a_400(server, conversation, body):
    assert error_of(server.post(f"{conversation}/runs", content=body)) == (400, "VALIDATION_ERROR")


def test_what_does_not_exist_is_a_404(server, conversation):
    responses = [
        server.get(f"{conversation}?before=gone"),
        server.get("/conversations/gone%00"),
        server.get("/conversations/gone/events"),
        server.post("/conversations/gone/cancel"),
        server.post("/conversations/gone/files?name=a"),
        server.post("/conversations/gone/runs", json={"message": ""}),
    ]
    assert {error_of(response) for response in responses} == {(404, "NOT_FOUND")}


def test_an_upload_is_saved_up_to_the_limit(server, conversation):
    saved = server.post(f"{conversation}/files?name=a.bin", content=bytes(10 * MIB))
    assert (saved.status_code, saved.json()["file"]["size"]) == (201, 10 * MIB)
    chunked = server.post(f"{conversation}/files?name=a.bin", content=iter([bytes(10 * MIB), b"!"]))
    assert error_of(chunked) == (413, "STORAGE_LIMIT_EXCEEDED")
    assert error_of(server.post(f"{conversation}/files")) == (400, "VALIDATION_ERROR")


def test_an_upload_declared_too_large_is_refused_before_its_body_is_sent(server, conversation):
    with socket.create_connection((server.base_url.host, server.base_url.port), 30) as client:
        request = f"POST {conversation}/files?name=a HTTP/1.1\r\nHost: localhost\r\n"
        client.sendall(f"{request}Content-Length: {10 * MIB + 1}\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 413"


def test_two_instances_share_the_runs_of_one_postgresql(own_database):
    with (
        ThreadPoolExecutor() as background,
        instance(own_database) as first,
        instance(own_database, lease_seconds=5) as second,
    ):
        conversation = first.new_conversation()
        running = background.submit(first.post, f"{conversation}/runs", json=LONG_TURN)
        second.until_running(conversation)
        refused = second.post(f"{conversation}/runs", json={"message": "me too"})
        assert error_of(refused) == (409, "conversation_busy")

        assert second.post(f"{conversation}/cancel").json() == {"cancelled": True}
        reattached = list(second.events(conversation, after=1))
        assert running.result().json()["stopReason"] == "cancelled"
        assert [event["seq"] for event in reattached] == list(range(2, len(reattached) + 2))
        assert reattached[-1]["data"] == {"stop_reason": "cancelled"}

        # Only the run that is killed has the short lease, which a stall could cost it.
        conversation = second.new_conversation()
        background.submit(second.post, f"{conversation}/runs", json=LONG_TURN)
        first.until_running(conversation)
        second.process.kill()

        def take_over():
            response = first.post(f"{conversation}/runs", json={"message": "carry on"})
            return response.status_code != 409 and response.json()

        reply = eventually(take_over)
        assert (reply["tookOver"], reply["message"]["content"]) == (True, "carry on")
        reasons = [event["data"].get("stop_reason") for event in first.events(conversation)]
        assert list(filter(None, reasons)) == ["interrupted", "end_turn"]
