"""The SQLite provider, on aiosqlite."""

from reference_providers.sqlite.certification import factory, plain_factory
from reference_providers.sqlite.provider import SQLiteProvider

__all__ = ["SQLiteProvider", "factory", "plain_factory"]
