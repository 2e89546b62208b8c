"""The time of a whole certification, as a multiple of an empty pytest run."""

import asyncio
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from statistics import median

from ci.benchmarks.places import TITLES
from ci.benchmarks.timing import print_table, timed
from conformance.servers import mongodb_url, postgres_url

_NO_TESTS = 5


async def _pytest(*arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "pytest", *arguments),
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
        )
        if await process.wait() != (0 if arguments else _NO_TESTS):
            raise RuntimeError(f"pytest {' '.join(arguments)} failed")


async def _multiple(rounds: int, *arguments: str) -> str:
    """Each run is set against the empty ones on both sides of it, as a machine's speed drifts."""
    seconds, multiples = [], []
    after = [await timed(_pytest) for _ in range(3)]
    for _ in range(rounds):
        seconds.append(await timed(partial(_pytest, *arguments)))
        before, after = after, [await timed(_pytest) for _ in range(3)]
        multiples.append(seconds[-1] / median(before + after))
    return f"{median(multiples):.1f} ({median(seconds):.1f} s)"


async def main(options: Namespace) -> None:
    rows = []
    for backend in options.backends:
        # Starting the server is not the kit's time.
        {"postgres": postgres_url, "mongodb": mongodb_url}.get(backend, str)()
        provider = f"--provider=reference_providers.{backend}:factory"
        variants = ((), ("-n", "2"), ("--conformance-effort=quick",))
        rows.append(
            [
                TITLES[backend],
                *[await _multiple(options.rounds, provider, *each) for each in variants],
            ]
        )
    print_table("Empty pytest runs' worth:", ["Provider", "serial", "-n 2", "quick"], rows)
