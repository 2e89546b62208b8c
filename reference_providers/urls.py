"""`from_url`: the provider that a URL names."""

from typing import Any
from urllib.parse import unquote

import reference_providers
from reference_providers.base import BaseStorageProvider
from reference_providers.base.configuration import ConfigurationError


def from_url(url: str, **options: Any) -> BaseStorageProvider:
    """Build a provider, not yet connected. `options` go to its constructor.

    `memory:`, `sqlite:///relative.db`, `sqlite:////absolute.db`, `sqlite::memory:`,
    `postgres://`, `postgresql://`, `mongodb://` and `mongodb+srv://` are understood.
    """
    scheme, colon, rest = url.strip().partition(":") if isinstance(url, str) else ("", "", "")
    scheme = scheme.lower() if colon else ""
    try:
        if scheme == "memory" and rest in ("", "//"):
            return reference_providers.MemoryProvider(**options)
        if scheme == "sqlite":
            return reference_providers.SQLiteProvider(_sqlite_filename(rest), **options)
        if scheme in ("postgres", "postgresql"):
            return reference_providers.PostgresProvider(f"{scheme}:{rest}", **options)
        if scheme in ("mongodb", "mongodb+srv"):
            return reference_providers.MongoDBProvider(f"{scheme}:{rest}", **options)
    finally:
        del url, scheme, rest, options  # Some tracebacks show variables, and so a password.
    raise ConfigurationError(
        "the URL must be memory:, or start with sqlite:, postgres://, postgresql://, mongodb:// "
        "or mongodb+srv://"
    )


def _sqlite_filename(rest: str) -> str:
    """Three slashes start a relative path and four an absolute one, as in SQLAlchemy."""
    if rest == "//:memory:":
        return ":memory:"
    path = rest.removeprefix("///")
    if not path or (path == rest and rest.startswith("//")) or "?" in path:
        raise ConfigurationError(
            "a sqlite: URL is sqlite:///relative.db, sqlite:////absolute.db or sqlite::memory:, "
            "with no host and no query; pass options as keywords"
        )
    return unquote(path)
