"""Fixtures for every test: one PostgreSQL and one MongoDB server a run, shared by the workers."""

from contextlib import ExitStack

import pytest

from conformance import servers

pytest_plugins = ["pytester"]


def pytest_configure(config):
    run = ExitStack()
    run.enter_context(servers.shared_run())
    config.add_cleanup(run.close)


@pytest.fixture(scope="session")
def postgres_url():
    return servers.postgres_url()


@pytest.fixture(scope="session")
def mongodb_url():
    return servers.mongodb_url()
