"""Keeping a run's memory small, and cheap to get. Rules make much garbage, some of it 17 MiB."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 20_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


class Sweeper:
    def pytest_runtest_teardown(self) -> None:
        """A case's provider is young garbage by now, and may hold all that was stored in it."""
        gc.collect(0)


@contextmanager
def rare_collections() -> Iterator[None]:
    """Each full collection would walk all that is loaded by now."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()


def reuse_large_blocks() -> None:
    """glibc hands them back to the system, and getting one again costs more than filling it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The most that it takes.
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
