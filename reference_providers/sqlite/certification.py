"""The factory that the conformance kit certifies."""

import os
import shutil
from functools import partial
from pathlib import Path

from conformance.interface import Store
from reference_providers.sqlite.provider import SQLiteProvider

_MEMORY_DISK = Path("/dev/shm")
_ROOM_NEEDED = 8 * 2**30  # At thorough effort a file of 1 GB is in the database and in its log.


def factory(store: Store) -> SQLiteProvider:
    provider = SQLiteProvider(_folder_for(store) / "storage.db")
    store.count_contents_with(provider.count_file_contents)
    return provider


def _folder_for(store: Store) -> Path:
    """In memory where there is room: the provider still syncs each commit, but need not wait."""
    # By the size and not by what is free, so that every process comes to the same folder.
    if not os.access(_MEMORY_DISK, os.W_OK) or shutil.disk_usage(_MEMORY_DISK).total < _ROOM_NEEDED:
        return store.directory
    folder = _MEMORY_DISK / store.name
    folder.mkdir(mode=0o700, exist_ok=True)
    store.on_drop(partial(shutil.rmtree, folder))
    return folder
