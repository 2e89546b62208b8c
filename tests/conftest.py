"""Fixtures for every test: one PostgreSQL and one MongoDB server a run, shared by the workers."""

import signal
from contextlib import ExitStack

import pytest

from conformance import servers

pytest_plugins = ["pytester"]


def pytest_configure(config):
    # A shell starts background jobs with Ctrl-C ignored, which child processes would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    run = ExitStack()
    run.enter_context(servers.shared_run())
    config.add_cleanup(run.close)


@pytest.fixture(scope="session")
def postgres_url():
    return servers.postgres_url()


@pytest.fixture(scope="session")
def mongodb_url():
    return servers.mongodb_url()
