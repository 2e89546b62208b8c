"""Cleaning up on a server as the process exits."""

import asyncio
import atexit
import os
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from conformance.interface import UnavailableError


def at_exit(clean_up: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Not in a forked child, whose parent still needs what would be removed."""
    owner = os.getpid()

    def run() -> None:
        if os.getpid() == owner:
            # A throwaway server has gone by now, and its data with it.
            with suppress(UnavailableError), asyncio.Runner(loop_factory=_ExitLoop) as runner:
                runner.run(clean_up())

    atexit.register(run)


class _ExitLoop(asyncio.SelectorEventLoop):
    def run_in_executor(self, executor: Any, function: Any, *arguments: Any) -> Any:  # type: ignore[override]
        """No thread can be started at exit, and looking up a host takes one."""
        done = self.create_future()
        try:
            done.set_result(function(*arguments))
        except Exception as error:
            done.set_exception(error)
        return done
