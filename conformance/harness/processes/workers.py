"""Worker processes: started afresh and never forked, and gone when the run is."""

import asyncio
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import IO, Any, cast

from conformance.harness.outcomes import Inconclusive, RuleFailure
from conformance.harness.processes.orders import READY, Order, Reply, write
from conformance.harness.showing import printable

CREW = 3
_SECONDS_TO_START = 120
_LAST_OUTPUT = 4000
# time-machine imports pytest if it can, which would double the time that a worker takes to start.
_BOOTSTRAP = """\
import json, sys
sys.path[:] = json.loads(sys.argv[1])
hidden = sys.modules.setdefault("pytest", None) is None
import time_machine
if hidden:
    del sys.modules["pytest"]
from conformance.harness.processes.guest import main
guest = main(sys.argv[2])
"""


class Worker:
    """One process. It ends by itself when its input is closed, so also if the kit is killed."""

    def __init__(self, spec: str, directory: str, environment: Mapping[str, str]) -> None:
        self._spec = spec
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `end`
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, json.dumps(list(map(str, sys.path))), spec],
            cwd=directory,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            start_new_session=True,  # Ctrl-C is for the kit, which then ends its workers.
        )
        self._orders = cast(IO[bytes], self._process.stdin)
        self._numbers = itertools.count(READY + 1)
        self._lock = threading.Lock()
        self._pending: dict[int, Future[Reply]] = {}
        self.is_alive = True
        self._ready = self._expect(READY)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    async def ready(self) -> None:
        """Outside any call's timeout, because starting Python is not the provider's doing."""
        await asyncio.wait([asyncio.wrap_future(self._ready)], timeout=_SECONDS_TO_START)
        self._check_started()

    def wait_until_ready(self) -> None:
        """The same, for a caller with no event loop."""
        wait([self._ready], _SECONDS_TO_START)
        self._check_started()

    def _check_started(self) -> None:
        if not self._ready.done():
            reason = f"it did not start within {_SECONDS_TO_START} s"
        elif (reply := self._ready.result()).returned:
            return
        else:
            reason = reply.failure.message if reply.failure else self._last_output()
        raise Inconclusive(f"another process could not load {self._spec}: {reason}")

    def ask(self, action: str, **arguments: Any) -> Future[Reply]:
        """Have the worker's `Guest` call one of its methods. The future never holds an error."""
        number = next(self._numbers)
        future = self._expect(number)
        with suppress(OSError, ValueError):  # It has ended, and the listener says so.
            write(self._orders, Order(number, action, arguments))
        return future

    def result_of(self, reply: Reply, what: str) -> Any:
        """What a call returned in the worker; or raise here what went wrong there."""
        if reply.lost:
            raise RuleFailure(
                f"another process died during {what}", traceback=self._last_output() or None
            )
        if reply.failure is None:
            return reply.result
        if reply.refusal is not None:
            refusal = reply.refusal((reply.failure.actual or "").partition(": ")[2])
            refusal.add_note(f"It was raised in another process:\n{reply.failure.traceback}")
            raise refusal
        error = RuleFailure(reply.failure.message)
        error.failure = reply.failure
        raise error

    def exits_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def end(self) -> None:
        """Kill it, and wait until it is gone."""
        self._process.kill()
        self._process.wait()
        self._listener.join(1)  # A child that the provider forked may still hold the pipe.
        self._give_up()
        with suppress(OSError):
            self._orders.close()
        self._output.close()

    def _expect(self, number: int) -> Future[Reply]:
        future: Future[Reply] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self.is_alive:
                self._pending[number] = future
            else:
                future.set_result(Reply(lost=True))
        return future

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as replies:
            try:
                with suppress(EOFError, pickle.UnpicklingError):
                    while True:
                        number, reply = pickle.load(replies)
                        with self._lock:
                            if future := self._pending.pop(number, None):
                                future.set_result(reply)
            finally:
                self._give_up()

    def _give_up(self) -> None:
        with self._lock:
            self.is_alive = False
            while self._pending:
                self._pending.popitem()[1].set_result(Reply(lost=True))

    def _last_output(self) -> str:
        if self._output.closed:
            return ""
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - _LAST_OUTPUT, 0))
        return printable(self._output.read().decode(errors="replace")).strip()


class Workers:
    """A run's workers. The crew serves case after case, until one of them does not pass."""

    def __init__(self, spec: str) -> None:
        self._spec, self._directory = spec, os.getcwd()
        self._crew: list[Worker] = []
        self._single_use: list[Worker] = []
        self._spare: Worker | None = None

    def crew(self) -> list[Worker]:
        while len(self._crew) < CREW:
            self._crew.append(self._start())
        return list(self._crew)

    def fresh(self, **environment: str) -> Worker:
        """A process for this trial alone: to kill, or to give another environment."""
        if environment:
            self._single_use.append(Worker(self._spec, self._directory, environment))
        else:
            self._single_use.append(self._start())
            self._spare = self._start()  # The next one starts up while this one is in use.
        return self._single_use[-1]

    def _start(self) -> Worker:
        spare, self._spare = self._spare, None
        return spare or Worker(self._spec, self._directory, {})

    def end_single_use(self) -> None:
        while self._single_use:
            self._single_use.pop().end()

    def end_all(self) -> None:
        self._single_use += filter(None, [*self._crew, self._spare])
        self._crew, self._spare = [], None
        self.end_single_use()
