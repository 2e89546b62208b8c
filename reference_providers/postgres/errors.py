"""asyncpg's errors, as ours."""

import asyncpg

from conformance.interface import (
    StorageError,
    StorageLimitError,
    UnavailableError,
    ValidationError,
)
from reference_providers.base.configuration import SchemaError

DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
)

CONFLICTS = (asyncpg.DeadlockDetectedError, asyncpg.SerializationError)
"""The server rolled the statement back for another client's sake, so it can be sent again."""

OUTDATED = (asyncpg.FeatureNotSupportedError, asyncpg.ReadOnlySQLTransactionError)
"""Only new connections can help: a table changed under the prepared statements, or the session is
read-only and will stay so, also once the server or another host takes writes again."""

# By SQLSTATE, or by its first two characters.
_BY_STATE: dict[str, type[StorageError]] = {
    "22": ValidationError,
    "23": ValidationError,
    "54": StorageLimitError,
    "3F": SchemaError,
    "42": SchemaError,
    "42501": UnavailableError,  # No permission: the database cannot be written.
}
# A value that needs more than 1 GB inside the server has no code of its own.
_TOO_LARGE = "invalid memory alloc request size"


def translated(error: Exception) -> StorageError:
    state = getattr(error, "sqlstate", None) or ""
    kind = _BY_STATE.get(state) or _BY_STATE.get(state[:2], UnavailableError)
    if _TOO_LARGE in str(error):
        kind = StorageLimitError
    return kind(f"PostgreSQL: {summary(error)}")


def summary(error: Exception) -> str:
    """The first line only: the detail may quote a whole row."""
    return str(error).partition("\n")[0] or type(error).__name__


def leaves_connection_usable(error: BaseException) -> bool:
    return (
        isinstance(error, asyncpg.PostgresError)
        and getattr(error, "severity_en", None) == "ERROR"
        and not isinstance(error, OUTDATED)
    )
