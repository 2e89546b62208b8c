"""The command line of `ci/bench`."""

import argparse
from collections.abc import Sequence

BACKENDS = ("memory", "sqlite", "postgres", "mongodb")
SUITES = {
    "peers": "appends and reads beside openai-agents, google-adk and LangChain (the default)",
    "driver": "every public method beside the bare driver sending the same statements",
    "scale": "calls on a large store beside the same calls on a tenth of it",
    "history": "walking 100,000 messages beside walking 10,000",
    "files": "peak memory while saving and reading a 100 MB file",
    "kit": "a certification beside an empty pytest run",
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ci/bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="suites:\n" + "\n".join(f"  {name:8}{text}" for name, text in SUITES.items()),
    )
    parser.add_argument("suite", nargs="?", choices=SUITES, default="peers")
    parser.add_argument("--only", nargs="+", choices=BACKENDS, default=BACKENDS, dest="backends")
    parser.add_argument("--rounds", type=int, default=9, help="shuffled rounds (default 9)")
    return parser.parse_args(arguments)
