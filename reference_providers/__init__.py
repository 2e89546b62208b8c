"""Storage providers certified by the conformance kit: memory, SQLite, PostgreSQL and MongoDB."""

from reference_providers.base import BaseStorageProvider

# Lazy, so that one provider never imports another's driver.
lazy from reference_providers.memory import MemoryProvider
lazy from reference_providers.mongodb import MongoDBProvider
lazy from reference_providers.postgres import PostgresProvider
lazy from reference_providers.sqlite import SQLiteProvider
lazy from reference_providers.urls import from_url

__all__ = [
    "BaseStorageProvider",
    "MemoryProvider",
    "MongoDBProvider",
    "PostgresProvider",
    "SQLiteProvider",
    "from_url",
]
