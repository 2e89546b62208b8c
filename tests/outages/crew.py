"""Writers in several processes, each process with one provider that connects only once."""

import asyncio
import multiprocessing
import os
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle
from multiprocessing.connection import wait

from tests.outages.workload import DONE, UNAVAILABLE, Call, Writer

WRITERS_PER_PROCESS = 4
PATIENCE_SECONDS = 60
_WRITE, _REST, _FINISH = "write", "rest", "finish"


class Crew:
    """Twelve busy writers in three processes, and a fourth process that can be left idle."""

    def __init__(self, providers, url, targets):
        self.calls = []
        self._by_writer = defaultdict(list)
        self._plans = {
            name: (make_provider, url, targets)
            for name, make_provider in zip(["a", "b", "c", "idle"], cycle(providers))
        }
        self._pipes = {}
        self._resting = set()
        self._idle = _writers_of("idle")
        self._busy = [writer for name in "abc" for writer in _writers_of(name)]

    def __enter__(self):
        spawning = multiprocessing.get_context("spawn")
        with ExitStack() as cleanup:
            for name, plan in self._plans.items():
                self._pipes[name], theirs = spawning.Pipe()
                process = spawning.Process(target=_work, args=(name, theirs, *plan))
                process.start()
                theirs.close()
                cleanup.callback(self._pipes[name].close)
                cleanup.callback(process.join)
                cleanup.callback(process.kill)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def rest_idle_process(self):
        self._pipes["idle"].send(_REST)
        self._wait_for(self._idle, "come to rest", self._resting.__contains__)

    def wake_idle_process(self):
        self._pipes["idle"].send(_WRITE)

    def wait_for_writes(self, *, idle_too=False):
        """Until each writer has completed a write that it began after now."""
        now = time.monotonic()
        self._wait_for_outcome(self._busy + self._idle * idle_too, DONE, lambda c: c.began > now)

    def wait_for_failures(self):
        now = time.monotonic()
        self._wait_for_outcome(self._busy, UNAVAILABLE, lambda call: call.ended > now)

    def finish(self):
        """Let every call end, and every provider disconnect."""
        for pipe in self._pipes.values():
            pipe.send(_FINISH)
        self._wait_for(list(self._pipes), "disconnect", lambda name: name not in self._pipes)

    def _wait_for_outcome(self, writers, outcome, counts):
        def reached(writer):
            recent = self._by_writer[writer][-len(Writer.WRITES) :]
            return any(call.outcome == outcome and counts(call) for call in recent)

        self._wait_for(writers, f"have a call end as {outcome}", reached)

    def _wait_for(self, names, goal, reached):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while names := [name for name in names if not reached(name)]:
            last_calls = [self._by_writer[name][-1:] for name in names]
            assert time.monotonic() < deadline, f"{names} did not {goal}; last calls: {last_calls}"
            for pipe in wait(self._pipes.values(), timeout=1):
                self._note(pipe.recv())

    def _note(self, report):
        match report:
            case Call():
                self.calls.append(report)
                self._by_writer[report.writer].append(report)
            case ("resting", writer):
                self._resting.add(writer)
            case ("finished", process):
                del self._pipes[process]


def _writers_of(process):
    return [f"{process}{n}" for n in range(WRITERS_PER_PROCESS)]


def _work(process, pipe, make_provider, url, targets):
    order = _WRITE

    def take_order():
        nonlocal order
        try:
            order = pipe.recv()
        except EOFError, ConnectionError:
            os._exit(1)  # the test was killed

    async def keep_writing(writer):
        while order != _FINISH:
            await writer.write_everything()
            if order == _REST:
                pipe.send(("resting", writer.name))
            while order == _REST:
                await asyncio.sleep(0.05)

    async def main():
        asyncio.get_running_loop().add_reader(pipe, take_order)
        async with make_provider(url) as provider:
            writers = [Writer(name, provider, targets, pipe.send) for name in _writers_of(process)]
            await asyncio.gather(*map(keep_writing, writers))

    asyncio.run(main())
    pipe.send(("finished", process))
