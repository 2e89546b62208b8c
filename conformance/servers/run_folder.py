"""The private folder through which the processes of one run share their servers.

The system releases a file lock when its holder dies, so locks tell who is still there.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

if sys.platform != "win32":
    import fcntl

OWNER_LOCK = "owner.lock"  # held by the process that began the run, until the run ends
KEEPERS_LOCK = "keepers.lock"  # shared by the keepers, each until its server is gone


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    @contextmanager
    def owned(cls) -> Iterator[Self]:
        """A new folder. Leaving it tells the keepers to end, and waits until they have."""
        folder = cls(Path(tempfile.mkdtemp(prefix="conformance-run-")))
        owner_pid = os.getpid()
        # Opened now, because the first keeper to end removes the folder.
        with folder._open(OWNER_LOCK) as owner, folder._open(KEEPERS_LOCK) as keepers:
            fcntl.flock(owner, fcntl.LOCK_EX)
            try:
                yield folder
            finally:
                if os.getpid() == owner_pid:  # a forked child's exit does not end the run
                    fcntl.flock(owner, fcntl.LOCK_UN)
                    fcntl.flock(keepers, fcntl.LOCK_EX)
                    folder.remove()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def locked(self, name: str, *, shared: bool = False) -> Iterator[None]:
        with self._open(name) as file:
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            yield

    def wait_for_end(self) -> None:
        """Block until the owner has left or died."""
        with suppress(FileNotFoundError), self.locked(OWNER_LOCK, shared=True):
            pass

    def read_answer(self, kind: str) -> dict[str, str] | None:
        """`{"url": ...}` or `{"error": ...}`, once a keeper has tried to start that server."""
        try:
            return dict(json.loads((self.path / f"{kind}.json").read_bytes()))
        except FileNotFoundError:
            return None

    def write_answer(self, kind: str, answer: dict[str, str]) -> None:
        draft = self.path / f"{kind}.draft"
        draft.write_text(json.dumps(answer))
        draft.replace(self.path / f"{kind}.json")

    def _open(self, name: str) -> BinaryIO:
        return (self.path / name).open("ab")
