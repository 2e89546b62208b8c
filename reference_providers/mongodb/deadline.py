"""A timeout that insists."""

import asyncio

_SECONDS_BETWEEN_CANCELS = 0.1


class Deadline:
    """Like `asyncio.timeout`, but it goes on cancelling until the block ends.

    PyMongo waits with `asyncio.wait_for`, which on Python 3.11 swallows a cancel that arrives
    just as its wait ends.
    """

    def __init__(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._seconds = seconds
        self._cancels = 0

    def __enter__(self) -> None:
        self._cancels_by_others = self._task.cancelling()
        self._timer = self._task.get_loop().call_later(self._seconds, self._cancel)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.cancel()
        for _cancel in range(self._cancels):
            self._task.uncancel()
        is_ours = self._cancels and self._task.cancelling() <= self._cancels_by_others
        if kind is asyncio.CancelledError and is_ours:
            raise TimeoutError(f"no answer in {self._seconds:g} seconds")

    def _cancel(self) -> None:
        self._cancels += 1
        self._task.cancel()
        self._timer = self._task.get_loop().call_later(_SECONDS_BETWEEN_CANCELS, self._cancel)
