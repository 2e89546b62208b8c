"""Running a trial's coroutines so that a provider that hangs cannot hang the run."""

import asyncio
import signal
import threading
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from time import monotonic
from types import FrameType
from typing import Any

from conformance.harness.calls import Call, CallLog
from conformance.harness.ctrl_c import CtrlC
from conformance.harness.outcomes import RuleFailure
from conformance.harness.showing import provider_traceback
from conformance.harness.thread_waits import threads_always_suspend

_TICK = 0.25
# Raising inside the event loop's own code, or this module's, could leave the loop broken.
_UNINTERRUPTIBLE = ("asyncio", "contextlib", "signal", __name__)
_SECONDS_TO_UNWIND = 1.0
_TIMEOUTS_FOR_A_WHOLE_RULE = 60
_HANGS_BEFORE_PATIENCE_ENDS = 2


class _Interrupted(BaseException):
    """Raised inside a call that blocks the event loop. `except Exception` cannot swallow it."""


class Watchdog:
    """Owns the run's one event loop, so that a factory may share a client among its stores."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._hangs: Counter[str] = Counter()
        self._loop = asyncio.new_event_loop()
        self._ctrl_c = CtrlC()

    def run[T](self, coroutine: Coroutine[Any, Any, T], log: CallLog) -> T:
        with self._ctrl_c, threads_always_suspend():
            return self._run(coroutine, log)

    def _run[T](self, coroutine: Coroutine[Any, Any, T], log: CallLog) -> T:
        task = self._loop.create_task(coroutine)
        hung: list[Call] = []
        deadline = monotonic() + max(self._timeout, 10) * _TIMEOUTS_FOR_A_WHOLE_RULE

        def is_stuck() -> bool:
            if not hung:
                hung.extend(call for call in log.running if self._is_overdue(call))
            return bool(hung) or monotonic() > deadline or self._ctrl_c.has_waited

        try:
            with self._interrupting_when(is_stuck):
                while not self._wait_for(task, _TICK) and not is_stuck():
                    pass
        except _Interrupted:
            pass  # It struck a callback instead of a task.
        finally:
            finished = task.done()
            if not finished:
                self._abandon(task, log)
            if task.done() and not task.cancelled():
                task.exception()  # Marks it as seen, since a hang or Ctrl-C is reported instead.
        if hung or not finished:
            raise self._hang_failure(hung)
        return task.result()

    def close(self) -> None:
        self._ctrl_c.close()
        leftovers = asyncio.all_tasks(self._loop)
        for task in leftovers:
            task.cancel()
        if leftovers:
            self._loop.run_until_complete(asyncio.wait(leftovers, timeout=_SECONDS_TO_UNWIND))
        self._loop.close()

    def _wait_for(self, task: asyncio.Task[Any], seconds: float) -> bool:
        """As `asyncio.wait`, without the second task that each step of a trial would cost."""
        woken = self._loop.create_future()

        def wake(*_: object) -> None:
            if not woken.done():
                woken.set_result(None)

        timer = self._loop.call_later(seconds, wake)
        task.add_done_callback(wake)
        try:
            self._loop.run_until_complete(woken)
        finally:
            timer.cancel()
            task.remove_done_callback(wake)
        return task.done()

    def _abandon(self, task: asyncio.Task[Any], log: CallLog) -> None:
        task.cancel()
        try:
            give_up = monotonic() + _SECONDS_TO_UNWIND
            with self._interrupting_when(lambda: monotonic() > give_up):
                self._wait_for(task, _SECONDS_TO_UNWIND)
        except _Interrupted:
            pass
        log.running.clear()

    def _allowance(self, call: Call) -> float:
        # The verdict is settled by then, and dozens of full timeouts would only delay it.
        if self._hangs[call.method] >= _HANGS_BEFORE_PATIENCE_ENDS:
            return min(self._timeout, 1.0) * call.patience
        return self._timeout * call.patience

    def _is_overdue(self, call: Call) -> bool:
        return monotonic() - call.start > self._allowance(call)

    def _hang_failure(self, hung: list[Call]) -> RuleFailure:
        if not hung:
            return RuleFailure("the rule never ended, although no single call hung")
        call = min(hung, key=lambda call: call.start)
        message = (
            f"{call.text} did not return within {self._allowance(call):g} s "
            "(--conformance-timeout sets how long a call may take)"
        )
        self._hangs[call.method] += 1
        where = provider_traceback(call.error) if call.error else None
        return RuleFailure(message, cause=f"`{call.method}` hangs", traceback=where)

    @contextmanager
    def _interrupting_when(self, is_stuck: Callable[[], bool]) -> Iterator[None]:
        """Only a signal reaches code that blocks the loop, as `time.sleep` or a lock does."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        if not (on_main_thread and hasattr(signal, "setitimer")):
            yield
            return

        def interrupt(signal_number: int, frame: FrameType | None) -> None:
            module = frame.f_globals.get("__name__", "") if frame else __name__
            if is_stuck() and not module.startswith(_UNINTERRUPTIBLE):
                raise _Interrupted

        previous_handler = signal.signal(signal.SIGALRM, interrupt)
        previous_timer = signal.setitimer(signal.ITIMER_REAL, 2 * _TICK, 2 * _TICK)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous_handler)
            signal.setitimer(signal.ITIMER_REAL, *previous_timer)
