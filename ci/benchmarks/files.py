"""Peak resident memory while saving and reading a large file, as a multiple of its size.

It counts the file itself, and what drivers allocate outside Python. It needs Linux and glibc.
"""

import ctypes
import gc
import os
import re
from argparse import Namespace
from pathlib import Path

from ci.benchmarks.places import TITLES, new_provider
from ci.benchmarks.timing import duration, print_table, timed

_SIZE = 100 * 10**6


def _memory(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def _restart_peak() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or memory freed earlier would be used again, unseen.
    Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")


async def _measure(backend: str) -> list[str]:
    async with new_provider(backend) as provider:
        saved = []

        async def save() -> None:
            name, kind = "large.bin", "application/octet-stream"
            saved.append(await provider.save_file(name=name, mime_type=kind, content=content))

        before = _restart_peak()
        content = os.urandom(_SIZE)
        saving = await timed(save)
        save_peak = _memory("VmHWM") - before
        content = b""
        before = _restart_peak()
        reading = await timed(lambda: provider.get_file_content(saved[0].id))
        read_peak = _memory("VmHWM") - before
    peaks = [f"{peak / _SIZE:.2f}" for peak in (save_peak, read_peak)]
    return [TITLES[backend], *peaks, duration(saving), duration(reading)]


async def main(options: Namespace) -> None:
    print_table(
        "A file of 100 MB:",
        ["Provider", "peak to save", "peak to read", "save", "read"],
        [await _measure(backend) for backend in options.backends],
    )
