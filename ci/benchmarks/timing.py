"""Shuffled rounds, their medians, and tables of them."""

import gc
import random
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from statistics import median
from time import perf_counter

type Work = Callable[[], Awaitable[object]]


async def timed(work: Work, repeats: int = 1) -> float:
    """Seconds for one repeat."""
    start = perf_counter()
    for _ in range(repeats):
        await work()
    return (perf_counter() - start) / repeats


async def medians(contenders: Mapping[str, Work], rounds: int, seconds: float) -> dict[str, float]:
    """The median time of each. In every round each runs for about `seconds`, in a new order."""
    # The peers import millions of objects, and collecting them would be charged to anyone.
    gc.collect()
    gc.freeze()
    repeats = {}
    for name, work in contenders.items():
        await work()
        repeats[name] = max(1, round(seconds / await timed(work, 3)))
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name in random.sample(list(contenders), len(contenders)):
            times[name].append(await timed(contenders[name], repeats[name]))
    return {name: median(samples) for name, samples in times.items()}


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f} µs" if seconds < 0.01 else f"{seconds * 1e3:,.0f} ms"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, ready for the docs."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths, strict=True)), "|", flush=True)
