"""The program that a worker process runs: it makes the provider calls that the kit sends it."""

import asyncio
import os
import pickle
import sys
import threading
import time
from contextlib import AsyncExitStack, ExitStack, nullcontext
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NoReturn

from conformance.harness.calls import CallLog
from conformance.harness.clock import frozen_clock
from conformance.harness.factories import Target, load_target
from conformance.harness.lab import unexpected
from conformance.harness.outcomes import Failure, RuleFailure, SetupError
from conformance.harness.processes.orders import READY, Manner, Order, Reply, write
from conformance.harness.racing.requests import Request
from conformance.harness.racing.stalling import stalling
from conformance.harness.racing.stepping import Pause, stepped
from conformance.harness.stores import OpenStore
from conformance.harness.thread_waits import threads_always_suspend
from conformance.harness.watching import Watched
from conformance.interface import NotFoundError, StorageLimitError, Store, ValidationError

_REFUSALS = (NotFoundError, ValidationError, StorageLimitError)


class Guest:
    def __init__(self, target: Target, replies: IO[bytes]) -> None:
        self._target, self._replies = target, replies
        self._log = CallLog()
        self._frozen = ExitStack()
        self._leaving = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self, orders: IO[bytes]) -> None:
        loop = asyncio.get_running_loop()

        def listen() -> None:
            try:
                while True:
                    loop.call_soon_threadsafe(self._start, pickle.load(orders))
            finally:
                _die()  # The kit has closed the pipe or is gone, whatever the main thread is at.

        threading.Thread(target=listen, daemon=True).start()
        write(self._replies, (READY, Reply()))
        await self._leaving.wait()

    def _start(self, order: Order) -> None:
        task = asyncio.create_task(self._answer(order))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _answer(self, order: Order) -> None:
        reply = Reply()
        try:
            await getattr(self, order.action)(reply, order.number, **order.arguments)
            write(self._replies, (order.number, reply))
        except (Exception, asyncio.CancelledError, SystemExit) as error:
            explained = error if isinstance(error, RuleFailure) else unexpected(error, self._log)
            reply.result, reply.failure = None, explained.failure
            reply.refusal = next((kind for kind in _REFUSALS if isinstance(error, kind)), None)
            write(self._replies, (order.number, reply))
        if order.arguments.get("manner", Manner()).die_after is not None:
            _die()

    async def open(
        self,
        reply: Reply,
        number: int,
        *,
        name: str,
        directory: Path,
        start: datetime,
        now: datetime,
        claimed: frozenset[str],
        label: str,
    ) -> None:
        """Build a provider on the kit's store. The hooks that the factory registers go unused."""
        self._frozen.close()
        self._clock = self._frozen.enter_context(frozen_clock(start=start))
        self._clock.move_to(now)
        self._log = CallLog()
        with self._log.call("factory", label=label):
            raw = await self._target.build(Store(name, directory))
        self._provider = Watched(raw, self._log, claimed, label)

    async def call(
        self, reply: Reply, number: int, *, request: Request, now: datetime, manner: Manner
    ) -> None:
        async def around(pause: Pause) -> None:
            reply.awaits = pause.number
            await pause
            if manner.dawdle:
                time.sleep(manner.dawdle)
            if pause.number == manner.stop_at_await:
                write(self._replies, (number, Reply(stopped=True)))
                await self._leaving.wait()

        if now != self._clock.now:
            self._clock.move_to(now)
        if (early := manner.not_before - time.monotonic()) > 0:
            time.sleep(early)  # Blocks on purpose: the calls sent after this one wait too.
        if manner.die_after is not None:
            threading.Timer(min(manner.die_after, threading.TIMEOUT_MAX), _die).start()
        reply.start = time.monotonic()
        try:
            with stalling(manner.stall) if manner.stall else nullcontext():
                reply.result = await stepped(request.send(self._provider), around)
        finally:
            reply.end = time.monotonic()

    async def visit_and_leave(
        self,
        reply: Reply,
        number: int,
        *,
        requests: list[Request],
        claimed: frozenset[str],
        seconds: float,
    ) -> None:
        """Make the calls, a connect first, on a store of its own. Then end as any program does."""
        self._own_store = own = OpenStore(self._target, self._log, claimed)
        async with AsyncExitStack() as cleanup:
            cleanup.callback(own.remove_directory)
            cleanup.push_async_callback(own.run_drop_hook)
            provider = await own.build()
            try:
                async with asyncio.timeout(seconds):
                    await requests[0].send(provider)
                    if (await provider.get_conversations()).data:
                        own.holds_real_data = True
                        raise RuleFailure("a new store in another process holds conversations")
                    for request in requests[1:]:
                        await request.send(provider)
            except Exception:
                cleanup.push_async_callback(provider.disconnect)
                raise
        others = set(threading.enumerate()) - {threading.main_thread()}
        reply.result = sorted(thread.name for thread in others if not thread.daemon)
        self._leaving.set()


def _die() -> NoReturn:
    """End as a kill does: no `finally`, no `atexit`, and no buffer is flushed."""
    os._exit(1)


def main(spec: str) -> Any:
    # The provider's own input and output must not meet the two pipes.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        guest = Guest(load_target(spec), replies)
    except SetupError as error:
        write(replies, (READY, Reply(failure=Failure(message=str(error)))))
        sys.exit(1)
    with threads_always_suspend():
        asyncio.run(guest.serve(orders))
    return guest  # Kept until the exit, or garbage collection could stop what the provider leaked.
