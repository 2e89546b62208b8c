"""The errors a provider raises. Each carries the HTTP status and code a server answers with."""

from typing import ClassVar


class StorageError(Exception):
    """The base of every error a provider raises."""

    status_code: ClassVar[int] = 500
    code: ClassVar[str] = "STORAGE_ERROR"


class ValidationError(StorageError):
    """A bad argument, or a value that a column cannot hold."""

    status_code = 400
    code = "VALIDATION_ERROR"


class NotFoundError(StorageError):
    """An unknown parent, cursor, or record to update."""

    status_code = 404
    code = "NOT_FOUND"


class StorageLimitError(StorageError):
    """A write larger than the provider holds."""

    status_code = 413
    code = "STORAGE_LIMIT_EXCEEDED"


class NotConnectedError(StorageError):
    """Any data call while the provider is not connected."""

    status_code = 500
    code = "NOT_CONNECTED"


class UnavailableError(StorageError):
    """The database cannot be reached or written. The write may or may not have happened."""

    status_code = 503
    code = "STORAGE_UNAVAILABLE"
