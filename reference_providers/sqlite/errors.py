"""SQLite's errors, as ours."""

import sqlite3

from conformance.interface import (
    StorageError,
    StorageLimitError,
    UnavailableError,
    ValidationError,
)
from reference_providers.base.configuration import SchemaError

_BY_CODE: dict[int | None, type[StorageError]] = {
    sqlite3.SQLITE_TOOBIG: StorageLimitError,
    sqlite3.SQLITE_CONSTRAINT: ValidationError,
    sqlite3.SQLITE_NOTADB: SchemaError,
    # Our statements are fixed, so this one means that a table or a column has gone.
    sqlite3.SQLITE_ERROR: SchemaError,
}


def _code(error: BaseException) -> int | None:
    return getattr(error, "sqlite_errorcode", None)


def _primary_code(error: BaseException) -> int | None:
    code = _code(error)
    return code and code & 0xFF


def is_busy(error: BaseException) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def is_read_only(error: BaseException) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_READONLY


def is_out_of_space(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def translated(error: Exception, filename: str) -> Exception:
    if isinstance(error, OverflowError):  # The driver's own refusal of a value past 2 GiB.
        kind: type[StorageError] = StorageLimitError
    elif isinstance(error, sqlite3.Error):
        kind = _BY_CODE.get(_primary_code(error), UnavailableError)
    else:
        return error
    ours = kind(f"SQLite database {filename}: {error}")
    ours.__cause__ = error
    return ours
