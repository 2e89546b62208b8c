"""Servers in containers: on a mock engine everywhere, and on a real one where it answers."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from pymongo import MongoClient

from conformance.servers import LocalMongoDB, containers
from conformance.servers.errors import MissingServerError
from tests.servers.mock_engine import mock_engine
from tests.servers.probes import ask_postgres, eventually, is_listening

ON_MOCK_ENGINE = {
    "TESTCONTAINERS_RYUK_DISABLED": "true",
    "TESTCONTAINERS_CONNECTION_MODE": "docker_host",
    "TESTCONTAINERS_HOST_OVERRIDE": "127.0.0.1",
}


def settings_of(container):
    return dict(pair.split("=", 1) for pair in container["Env"])


def test_an_engine_that_answers_gets_one_pinned_postgres_container_for_the_run(machine):
    with mock_engine(machine.engine_socket, lambda container: 4321) as engine:
        url = machine.run_script("postgres_url(); print(postgres_url())", **ON_MOCK_ENGINE)

    [container] = engine.created
    password = settings_of(container)["POSTGRES_PASSWORD"]
    assert container["Image"] == containers.POSTGRES_IMAGE
    assert url == f"postgresql://test:{password}@127.0.0.1:4321/test"
    assert len(password) == 32
    assert engine.requests[-1] == "DELETE /containers/mock"


def test_the_mongodb_containers_command_and_login_work_on_a_real_server(machine):
    def run_image(container):
        program, *arguments = container["Cmd"]
        assert (container["Image"], program) == (containers.MONGODB_IMAGE, "mongod")
        server = servers.enter_context(LocalMongoDB(arguments=arguments, eager_cleanup=False))
        settings = settings_of(container)
        user, password = (settings[f"MONGO_INITDB_ROOT_{key}"] for key in ("USERNAME", "PASSWORD"))
        with MongoClient(server.url) as client:
            client.admin.command("createUser", user, pwd=password, roles=["root"])
        return server.port

    with ExitStack() as servers, mock_engine(machine.engine_socket, run_image) as engine:
        url = machine.run_script("print(mongodb_url())", **ON_MOCK_ENGINE)
        with MongoClient(url) as client:
            logins = client.admin.command("connectionStatus")["authInfo"]["authenticatedUsers"]

    assert logins == [{"user": urlsplit(url).username, "db": "admin"}]
    assert engine.requests[-1] == "DELETE /containers/mock"


def test_real_containers_answer_and_are_removed():
    try:
        containers.require_engine()
    except MissingServerError as reason:
        pytest.skip(str(reason))

    with containers.postgres_container() as postgres, containers.mongodb_container() as mongodb:
        assert ask_postgres(postgres, "SHOW max_connections") == "300"
        with MongoClient(mongodb) as client:
            assert f"mongo:{client.server_info()['version']}" == containers.MONGODB_IMAGE

    assert eventually(lambda: not is_listening(postgres) and not is_listening(mongodb))
