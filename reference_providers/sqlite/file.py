"""The file that was opened, which its path may stop naming at any moment."""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

IN_MEMORY = ":memory:"


class File:
    """With WAL, SQLite goes on committing to a file that was deleted or replaced."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_lost = False
        self._identity: tuple[int, int] | None = None
        self._was_replaced = False

    def connect(self, **options: Any) -> sqlite3.Connection:
        """Only the first connection may create the file."""
        if self._identity is None:
            connection: sqlite3.Connection = sqlite3.connect(self.name, **options)
            self._identity = None if self.name == IN_MEMORY else _identity_of(self.name)
        else:
            self.require_in_place()
            connection = sqlite3.connect(f"{Path(self.name).as_uri()}?mode=rw", uri=True, **options)
        return connection

    def is_writable(self) -> bool:
        effective = os.access in os.supports_effective_ids
        return self._identity is not None and os.access(self.name, os.W_OK, effective_ids=effective)

    def give_log_same_permissions(self) -> None:
        """SQLite does so only as it makes the log, which is read-only if the file then was."""
        for suffix in ("-wal", "-shm"):
            with suppress(OSError):
                shutil.copymode(self.name, os.path.realpath(self.name) + suffix)

    def require_in_place(self) -> None:
        if self._identity is None:
            return
        found = _identity_of(self.name)
        # Once another file has had the path, the log may be gone even if ours comes back.
        self._was_replaced |= found not in (None, self._identity)
        self.is_lost = self._was_replaced or found is None
        if self._was_replaced:
            raise sqlite3.OperationalError(
                "the file was replaced; disconnect, move away any -wal and -shm of the old file, "
                "which would corrupt the new one, and connect again"
            )
        if self.is_lost:
            raise sqlite3.OperationalError(
                "the file was deleted or moved, or is out of reach; "
                "put it back, or disconnect and connect again"
            )


def _identity_of(name: str) -> tuple[int, int] | None:
    try:
        found = os.stat(name)
    except OSError:
        return None
    return found.st_dev, found.st_ino
