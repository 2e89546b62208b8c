"""How many times faster than each peer our providers are, through their public methods."""

import asyncio
from argparse import Namespace
from functools import partial

from ci.benchmarks.contenders import Contender, Thread, contenders
from ci.benchmarks.places import TITLES
from ci.benchmarks.timing import Work, duration, medians, print_table, timed

_WRITERS, _APPENDS_EACH = 12, 10
# Reads come first, so that every contender has the same rows when they are timed.
_CELLS = {
    "newest 100 of 1,000": 1,
    "all 1,000": 1,
    "append": 1,
    "12 writers": _WRITERS * _APPENDS_EACH,
    "12 writers, one conversation": _WRITERS * _APPENDS_EACH,
    "create": 1,
}


async def _write_together(threads: list[Thread]) -> None:
    await asyncio.gather(*(timed(thread.append, _APPENDS_EACH) for thread in threads))


async def _work_by_cell(contender: Contender) -> dict[str, Work | None]:
    if contender.new_thread is None:
        return {"create": contender.create}
    history, *threads = [await contender.new_thread() for _ in range(_WRITERS + 1)]
    await timed(history.append, 1000)
    for read, expected in ((history.read_all, 1000), (history.read_newest, 100)):
        if read is not None and len(await read()) != expected:
            raise RuntimeError(f"a contender did not read {expected} messages")
    return {
        "newest 100 of 1,000": history.read_newest,
        "all 1,000": history.read_all,
        "append": threads[0].append,
        "12 writers": partial(_write_together, threads),
        "12 writers, one conversation": partial(_write_together, threads[:1] * _WRITERS),
        "create": contender.create,
    }


async def main(options: Namespace) -> None:
    ratios, own_times = [], []
    for backend in options.backends:
        async with contenders(backend) as field:
            work = {name: await _work_by_cell(contender) for name, contender in field.items()}
            times = {
                cell: await medians(
                    {name: job for name, jobs in work.items() if (job := jobs.get(cell))},
                    options.rounds,
                    seconds=0.15,
                )
                for cell in _CELLS
            }
        own = [duration(times[cell]["ours"] / calls) for cell, calls in _CELLS.items()]
        own_times.append([TITLES[backend], *own])
        for peer in list(field)[1:]:
            cells = [f"{t[peer] / t['ours']:.2f}" if peer in t else "" for t in times.values()]
            ratios.append([TITLES[backend], peer, *cells])
    print_table("The peer's time over ours:", ["Provider", "Peer", *_CELLS], ratios)
    print_table("Our time for one call:", ["Provider", *_CELLS], own_times)
