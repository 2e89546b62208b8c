"""The `conformance` command: read the rules offline, and start a provider."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from conformance.command.errors import CommandError
from conformance.command.explaining import explain, list_rules
from conformance.command.skeleton import write_skeleton


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Rules quote awkward characters.
    try:
        print(options.run(options.subject), flush=True)
    except CommandError as error:
        print(f"conformance {options.command}: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="conformance",
        description="Read the storage provider contract, and start a provider.",
        epilog="To certify a provider: pytest --provider=mymodule:factory",
    )
    parser.add_argument("--version", action="version", version=version("agent-storage-conformance"))
    commands = parser.add_subparsers(dest="command", title="commands")

    rules = commands.add_parser("rules", help="list the rules")
    rules.add_argument("subject", metavar="TOPIC", nargs="?", help="only this one, such as leases")
    rules.set_defaults(run=list_rules)

    explaining = commands.add_parser("explain", help="print a rule and its test")
    explaining.add_argument("subject", metavar="ID", help="a rule or case: leases.one-winner")
    explaining.set_defaults(run=explain)

    new = commands.add_parser("new", help="write the skeleton of a provider")
    new.add_argument("subject", metavar="MODULE", help="mymodule writes mymodule.py")
    new.set_defaults(run=write_skeleton)
    return parser
