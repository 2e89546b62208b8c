"""Holding back Ctrl-C while a provider runs.

A `KeyboardInterrupt` in the middle of a driver's C code can crash Python, and leave stores behind.
"""

import signal
import threading
from time import monotonic
from types import FrameType
from typing import Any

_SECONDS_TO_FINISH = 0.5


class CtrlC:
    """Inside a `with`, a first Ctrl-C is raised at the block's end. A second is not held back."""

    def __init__(self) -> None:
        self._is_holding = False
        self._pressed_at: float | None = None
        self._previous: Any = signal.getsignal(signal.SIGINT)
        # A handler of the user's own stays in charge.
        raises = self._previous is signal.default_int_handler or isinstance(
            getattr(self._previous, "__self__", None), CtrlC
        )
        if raises and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._on_signal)

    def __enter__(self) -> None:
        self._is_holding = True

    def __exit__(self, *exc_info: object) -> None:
        self._is_holding = False
        pressed_at, self._pressed_at = self._pressed_at, None
        if pressed_at is not None:
            raise KeyboardInterrupt

    @property
    def has_waited(self) -> bool:
        """Whether the block should now be ended."""
        return self._pressed_at is not None and monotonic() > self._pressed_at + _SECONDS_TO_FINISH

    def close(self) -> None:
        if signal.getsignal(signal.SIGINT) == self._on_signal:
            signal.signal(signal.SIGINT, self._previous)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding and self._pressed_at is None:
            self._pressed_at = monotonic()
        else:
            self._previous(number, frame)
