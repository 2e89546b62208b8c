"""Every public method beside the bare driver that sends the same statements.

On SQL the bare driver is also charged for encoding and decoding the JSON with msgspec, which any
client must do. Memory has no driver, so only its own times are shown.
"""

import gc
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from operator import truediv
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import msgspec

from ci.benchmarks.calls import NESTED, PROSE, TINY, Call, bulk_calls, record_calls
from ci.benchmarks.places import TITLES, empty_place, new_provider, provider_at
from ci.benchmarks.tapes import TAPES, Steps, Tape
from ci.benchmarks.timing import duration, print_table

_ROUNDS_OF_THE_LARGEST = 3
_TARGET = 1.3


async def _nothing(steps: Steps) -> None:
    pass


async def _replay(tape: Tape, calls: list[Steps], also: Callable[[], object] = bool) -> float:
    ready = [list(map(tape.ready, steps)) for steps in calls]
    gc.collect()
    start = perf_counter()
    for steps in ready:
        await tape.play(steps)
        also()
    return perf_counter() - start


class Timing(NamedTuple):
    seconds: float
    ratio: float | None

    def __str__(self) -> str:
        own = duration(self.seconds)
        return own if self.ratio is None else f"{self.ratio:.2f} ({own})"


def _summary(timings: Iterable[Timing]) -> str:
    ratios = [timing.ratio for timing in timings if timing.ratio is not None]
    within = sum(ratio <= _TARGET for ratio in ratios)
    return f"{median(ratios):.2f}; {within} of {len(ratios)}" if ratios else ""


async def _measure(call: Call, tape: Tape, json: object | None, rounds: int) -> Timing:
    encoded = msgspec.json.encode(json)

    def convert() -> object:
        if json is None:
            return None
        written = [msgspec.json.encode(json) for _ in range(call.writes)]
        return written, [msgspec.json.decode(encoded) for _ in range(call.reads)]

    ours, bare = [], []
    for _ in range(rounds if call.repeats > 1 else _ROUNDS_OF_THE_LARGEST):
        works = [await call.prepare() for _ in range(call.repeats)]
        await _replay(tape, [tape.cut()])
        gc.collect()
        sent = []
        start = perf_counter()
        for work in works:
            await work()
            sent.append(tape.cut())
        ours.append(perf_counter() - start)
        bare.append(await _replay(tape, sent, convert))
    ratio = None if tape.play is _nothing else median(map(truediv, ours, bare, strict=True))
    return Timing(median(ours) / call.repeats, ratio)


async def _column(backend: str, rounds: int) -> dict[str, dict[str, Timing]]:
    async with AsyncExitStack() as stack:
        tape = Tape(_nothing)
        if backend in TAPES:
            twin = await stack.enter_async_context(empty_place(backend))
            async with provider_at(backend, twin):
                pass  # It makes the schema.
            tape = await stack.enter_async_context(TAPES[backend](twin))
        provider = await stack.enter_async_context(new_provider(backend))
        tape.cut()
        gc.freeze()
        groups: dict[str, tuple[Any, Callable[[], Awaitable[list[Call]]]]] = {
            "Tiny values": (TINY, lambda: record_calls(provider, TINY)),
            "Nested values of 100 KB": (NESTED, lambda: record_calls(provider, NESTED)),
            "Prose of 100 KB": (PROSE, lambda: record_calls(provider, PROSE)),
            "Batches and files": (TINY, lambda: bulk_calls(provider)),
        }
        cells: dict[str, dict[str, Timing]] = {}
        for title, (value, make_calls) in groups.items():
            json = value if backend in ("sqlite", "postgres") else None
            cells[title] = {
                call.name: await _measure(call, tape, json, rounds) for call in await make_calls()
            }
        return cells


async def main(options: Namespace) -> None:
    columns = [await _column(backend, options.rounds) for backend in options.backends]
    for title, calls in columns[0].items():
        print_table(
            f"{title}: our time over the bare driver's (and our time)",
            ["Call", *(TITLES[backend] for backend in options.backends)],
            [
                *([call, *(str(column[title][call]) for column in columns)] for call in calls),
                [f"median; within {_TARGET}", *(_summary(c[title].values()) for c in columns)],
            ],
        )
