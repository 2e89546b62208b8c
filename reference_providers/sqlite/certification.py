"""The factory that the conformance kit certifies."""

from conformance.interface import Store
from reference_providers.sqlite.provider import SQLiteProvider


def factory(store: Store) -> SQLiteProvider:
    provider = SQLiteProvider(store.directory / "storage.db")
    store.count_contents_with(provider.count_file_contents)
    return provider
