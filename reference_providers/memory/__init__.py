"""Storage in the process's memory, for tests and development."""

from conformance.interface import Store
from reference_providers.memory.provider import MemoryProvider

__all__ = ["MemoryProvider", "factory"]


def factory(store: Store) -> MemoryProvider:
    provider = MemoryProvider()
    store.count_contents_with(lambda: len(provider._contents))
    return provider
