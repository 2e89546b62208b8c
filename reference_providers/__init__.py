"""Storage providers certified by the conformance kit: memory, SQLite, PostgreSQL and MongoDB."""

from importlib import import_module
from typing import TYPE_CHECKING

from reference_providers.base import BaseStorageProvider

if TYPE_CHECKING:
    from reference_providers.memory import MemoryProvider
    from reference_providers.mongodb import MongoDBProvider
    from reference_providers.postgres import PostgresProvider
    from reference_providers.sqlite import SQLiteProvider
    from reference_providers.urls import from_url
else:
    # Loaded on first use, so that one provider never imports another's driver.
    _MODULES = {
        "MemoryProvider": "memory",
        "MongoDBProvider": "mongodb",
        "PostgresProvider": "postgres",
        "SQLiteProvider": "sqlite",
        "from_url": "urls",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'reference_providers' has no attribute {name!r}")
        return getattr(import_module(f"reference_providers.{_MODULES[name]}"), name)


__all__ = [
    "BaseStorageProvider",
    "MemoryProvider",
    "MongoDBProvider",
    "PostgresProvider",
    "SQLiteProvider",
    "from_url",
]
