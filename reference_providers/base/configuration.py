"""Errors and checks for a provider's options, and for the schema it finds."""

import re

from conformance.interface import StorageError

DEFAULT_PREFIX = "agent_server_"
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class ConfigurationError(ValueError):
    """An option that cannot work. The message names it, and never holds a password."""


class SchemaError(StorageError):
    """The database has a layout that this provider cannot use. It was left untouched."""

    code = "SCHEMA_ERROR"


def plain_name(option: str, value: object, *, max_length: int, allow_empty: bool = False) -> str:
    """A name that is safe inside a statement."""
    if not isinstance(value, str) or not (
        _PLAIN_NAME.fullmatch(value) or (allow_empty and not value)
    ):
        raise ConfigurationError(
            f"{option} must be a plain name: ASCII letters, digits and underscores, "
            "not starting with a digit"
        )
    if len(value) > max_length:
        raise ConfigurationError(f"{option} has {len(value)} characters; the limit is {max_length}")
    return value


def whole_number(option: str, value: object, *, minimum: int = 0) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < minimum:
        raise ConfigurationError(f"{option} must be an int of at least {minimum}; got {value!r}")
    return value


def switch(option: str, value: object) -> bool:
    """Refuses such values as the text "false", which would count as on."""
    if not isinstance(value, bool):
        raise ConfigurationError(f"{option} must be True or False")
    return value


def missing_driver(package: str, extra: str) -> ImportError:
    return ImportError(
        f"{package} is not installed; install agent-storage-conformance with its "
        f"'{extra}' extra, as in: pip install '.[{extra}]'"
    )
