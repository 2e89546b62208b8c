"""Providers that the reference ones cannot stand in for."""

from conformance import Capabilities, StorageProvider
from reference_providers import MemoryProvider

SMALLEST_LIMIT = 256 * 1024
_CLAIMED_ARGUMENTS = {"action_due_at", "action_due_before", "expires_at", "pinned_first"}


class Flagless:
    """The core of the contract and nothing else: no base class, no flags, not even a hash."""

    __slots__ = ("_storage",)
    __hash__ = None

    def __init__(self):
        self._storage = MemoryProvider()

    def capabilities(self):
        return Capabilities(max_file_bytes=SMALLEST_LIMIT, max_state_bytes=SMALLEST_LIMIT)

    def __getattr__(self, name):
        if name.startswith("_") or name not in vars(StorageProvider):
            raise AttributeError(name)

        def call(*args, **kwargs):
            assert not _CLAIMED_ARGUMENTS & kwargs.keys()
            return getattr(self._storage, name)(*args, **kwargs)

        return call


class Intercepted:
    """A provider with some methods replaced. A replacement gets the real call, ready to run."""

    def __init__(self, provider, **replacements):
        self._provider = provider
        self._replacements = replacements

    def __getattr__(self, name):
        real = getattr(self._provider, name)
        if name not in self._replacements:
            return real
        return lambda *args, **kwargs: self._replacements[name](lambda: real(*args, **kwargs))
