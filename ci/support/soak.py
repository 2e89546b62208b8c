"""`ci/soak`: work each provider in its own process, and fail if what it holds keeps growing."""

import argparse
import asyncio
import inspect
import multiprocessing
import pkgutil
import random
import secrets
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from ci.support import databases
from ci.support.certify import FACTORIES
from ci.support.commands import exit_with
from ci.support.soak_workload import live_one_conversation
from conformance.interface import Store
from conformance.servers.kinds import MONGODB, POSTGRES

USERS = 12
SAMPLES = 20


class Holdings(NamedTuple):
    megabytes: float
    connections: float
    descriptors: float
    threads: float
    tasks: float

    @classmethod
    def now(cls) -> Holdings:
        process = psutil.Process()
        return cls(
            megabytes=round(process.memory_info().rss / 1e6, 1),
            connections=len(process.net_connections("tcp")),
            descriptors=process.num_fds(),
            threads=process.num_threads(),
            tasks=len(asyncio.all_tasks()),
        )


# A pool may still grow to a connection for each user, and an allocator keeps a little.
ALLOWED_GROWTH = Holdings(megabytes=3, connections=USERS, descriptors=USERS, threads=4, tasks=USERS)


async def _soak(name: str, store: Store, seconds: float, pause: float) -> list[Holdings]:
    provider = pkgutil.resolve_name(FACTORIES[name])(store)
    if inspect.isawaitable(provider):
        provider = await provider
    began, conversations, samples = time.monotonic(), 0, []

    async def use(user: str) -> None:
        nonlocal conversations
        pauses = random.Random(user)
        while time.monotonic() - began < seconds:
            await live_one_conversation(provider, user)
            conversations += 1
            await asyncio.sleep(pauses.uniform(0, 2 * pause))

    async with provider, asyncio.TaskGroup() as users:
        for n in range(USERS):
            users.create_task(use(f"user-{n}"))
        for n in range(1, SAMPLES + 1):
            await asyncio.sleep(began + seconds * n / SAMPLES - time.monotonic())
            samples.append(Holdings.now())
            _print_row(name, round(time.monotonic() - began), conversations, *samples[-1])
    return samples


def _soak_in_new_store(name: str, seconds: float, pause: float) -> list[Holdings]:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(f"soak_{secrets.token_hex(6)}", Path(folder))
        return asyncio.run(_soak(name, store, seconds, pause))


def growth(samples: list[Holdings]) -> Holdings:
    """The last quarter's medians less the second's; the first quarter is the warm-up."""
    quarter = len(samples) // 4
    return Holdings(
        *(
            round(median(column[-quarter:]) - median(column[quarter : 2 * quarter]), 1)
            for column in zip(*samples, strict=True)
        )
    )


def _print_row(*cells: object) -> None:
    print("".join(f"{cell:>14}" for cell in cells), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/soak", description="Look for leaks in providers.")
    parser.add_argument("--minutes", type=float, default=10, help="how long to run (10)")
    parser.add_argument(
        "--pause", type=float, default=2, help="mean seconds between a user's conversations (2)"
    )
    options = parser.parse_args()
    if not (options.minutes > 0 and options.pause >= 0):
        parser.error("--minutes must be above 0, and --pause at least 0")
    _print_row("provider", "seconds", "conversations", *Holdings._fields)
    spawning = multiprocessing.get_context("spawn")
    # Servers of its own, so that nothing is left on one that the user named.
    with (
        databases.serving_local(POSTGRES),
        databases.serving_local(MONGODB),
        ProcessPoolExecutor(len(FACTORIES), spawning) as processes,
    ):
        soaks = {
            name: processes.submit(_soak_in_new_store, name, options.minutes * 60, options.pause)
            for name in FACTORIES
        }
        grown = {name: growth(soak.result()) for name, soak in soaks.items()}
    print("\nGrowth from the second quarter to the last:")
    leaking = False
    for name, amounts in grown.items():
        leaks = any(amount > most for amount, most in zip(amounts, ALLOWED_GROWTH, strict=True))
        _print_row(name, "GROWS" if leaks else "flat", "", *amounts)
        leaking |= leaks
    return int(leaking)


if __name__ == "__main__":
    exit_with(main)
