"""Letting pytest exit although a provider has left a thread running."""

import atexit
import os
import sys
import threading
from time import monotonic

import pytest

_SECONDS_TO_END = 2.0


class ThreadGuard:
    def __init__(self) -> None:
        self._earlier = set(threading.enumerate())
        self._session: pytest.Session | None = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_unconfigure(self) -> None:
        left = [t for t in threading.enumerate() if not t.daemon and t not in self._earlier]
        if left and self._session is not None:
            exiting = threading.Event()
            # Hooks of the atexit module run only after Python has waited for these very threads.
            threading._register_atexit(exiting.set)  # type: ignore[attr-defined]
            arguments = (exiting, left, int(self._session.exitstatus))
            threading.Thread(target=_exit_despite, args=arguments, daemon=True).start()


def _exit_despite(exiting: threading.Event, threads: list[threading.Thread], status: int) -> None:
    exiting.wait()
    deadline = monotonic() + _SECONDS_TO_END
    for thread in threads:
        thread.join(max(deadline - monotonic(), 0))
    if names := [thread.name for thread in threads if thread.is_alive()]:
        try:
            print(f"conformance: not waiting for {', '.join(names[:5])}", file=sys.stderr)
            atexit._run_exitfuncs()
            sys.stdout.flush()
        finally:
            os._exit(status)
