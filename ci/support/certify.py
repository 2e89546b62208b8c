"""`ci/certify`: run the kit on reference providers, or on any factory."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import takewhile

from ci.support import databases
from ci.support.commands import exit_with, pytest
from ci.support.pgbouncer import serving_pgbouncer
from conformance.servers.kinds import MONGODB, POSTGRES

FACTORIES = {
    "memory": "reference_providers.memory:factory",
    "sqlite": "reference_providers.sqlite:factory",
    "postgres": "reference_providers.postgres:factory",
    "mongodb": "reference_providers.mongodb:factory",
    "motor": "reference_providers.mongodb:motor_factory",
}
_SERVERS = {
    FACTORIES["postgres"]: POSTGRES,
    "reference_providers.postgres:plain_factory": POSTGRES,
    FACTORIES["mongodb"]: MONGODB,
    FACTORIES["motor"]: MONGODB,
}
_NAMES = f"{', '.join(FACTORIES)}, all, or module:factory"


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options below, with `factories` to certify and the `rest` for pytest."""
    parser = argparse.ArgumentParser(
        prog="ci/certify",
        usage="%(prog)s [PROVIDER ...] [OPTION ...]",
        description=f"Certify providers in one run. PROVIDER is {_NAMES}; the default is sqlite.",
        epilog="Other options go to pytest, such as -n 2, -x or -k leases.",
        allow_abbrev=False,
    )
    databases.add_version_options(parser)
    parser.add_argument("--replica-set", action="store_true", help="run MongoDB as a replica set")
    parser.add_argument(
        "--pgbouncer",
        action="store_true",
        help="put PgBouncer in transaction mode before PostgreSQL",
    )
    options, others = parser.parse_known_args(arguments)
    names = list(takewhile(lambda word: not word.startswith("-") and "::" not in word, others))
    factories: list[str] = []
    for name in names or ["sqlite"]:
        if name not in {*FACTORIES, "all"} and ":" not in name:
            parser.error(f"unknown provider {name!r}: choose from {_NAMES}")
        factories += FACTORIES.values() if name == "all" else [FACTORIES.get(name, name)]
    options.factories = list(dict.fromkeys(factories))
    options.rest = others[len(names) :]
    return options


def certify(*arguments: str) -> int:
    options = parse(arguments)
    with ExitStack() as servers:
        for kind, version in databases.chosen_versions(options).items():
            servers.enter_context(databases.serving_local(kind, version))
        if options.replica_set:
            servers.enter_context(databases.serving_replica_set())
        if options.pgbouncer:
            servers.enter_context(serving_pgbouncer())
        for kind in {_SERVERS[factory] for factory in options.factories if factory in _SERVERS}:
            databases.require_server(kind)
        return pytest(*(f"--provider={factory}" for factory in options.factories), *options.rest)


if __name__ == "__main__":
    exit_with(lambda: certify(*sys.argv[1:]))
