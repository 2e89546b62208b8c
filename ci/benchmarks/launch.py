"""Find the servers and, for the peers, build their environment. Then run the suite."""

import sys
from pathlib import Path

from ci.benchmarks.options import parse
from ci.support import databases
from ci.support.commands import exit_with, run
from ci.support.environment import CACHE, ROOT, run_or_exit
from conformance.servers.kinds import MONGODB, POSTGRES

_PEERS = Path(__file__).with_name("peers.txt")


def peers_python() -> Path:
    environment = CACHE / "peers"
    python = environment / "bin" / "python"
    if not python.exists():
        run_or_exit(sys.executable, "-m", "venv", environment)
    run_or_exit(
        python, "-m", "pip", "install", "-q", "-r", _PEERS, "-e", f"{ROOT}[postgres,mongodb]"
    )
    return python


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    for kind in (POSTGRES, MONGODB):
        if kind.name in options.backends:
            databases.require_server(kind)
    python = peers_python() if options.suite == "peers" else sys.executable
    return run(python, "-m", "ci.benchmarks", *arguments)


if __name__ == "__main__":
    exit_with(lambda: main(sys.argv[1:]))
