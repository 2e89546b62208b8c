"""The application's limits, checked at startup against what the provider holds."""

from dataclasses import dataclass

from conformance.interface import StorageProvider
from reference_providers.base.configuration import ConfigurationError, whole_number

_DEFAULT_FILE_SIZE = 10 * 1024 * 1024
_DEFAULT_PAGE_SIZE = 100


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits in force, as `resolve_limits` gives them."""

    max_file_size: int
    max_state_bytes: int
    message_page_size: int
    max_page_size: int


def resolve_limits(
    provider: StorageProvider,
    *,
    max_file_size: int | None = None,
    max_state_bytes: int | None = None,
    message_page_size: int | None = None,
    max_page_size: int = 200,
) -> Limits:
    """Fill in the defaults, or raise `ConfigurationError`. The provider need not be connected."""
    holds = provider.capabilities()
    whole_number("max_page_size", max_page_size, minimum=1)
    held = "bytes this storage provider can hold"
    return Limits(
        max_file_size=_within(
            "max_file_size", max_file_size, _DEFAULT_FILE_SIZE, holds.max_file_bytes, held
        ),
        max_state_bytes=_within(
            "max_state_bytes", max_state_bytes, holds.max_state_bytes, holds.max_state_bytes, held
        ),
        message_page_size=_within(
            "message_page_size",
            message_page_size,
            _DEFAULT_PAGE_SIZE,
            max_page_size,
            "of max_page_size",
        ),
        max_page_size=max_page_size,
    )


def _within(option: str, given: int | None, default: int, ceiling: int, ceiling_is: str) -> int:
    if given is None:
        return min(default, ceiling)
    if whole_number(option, given, minimum=1) > ceiling:
        raise ConfigurationError(f"{option} is {given}, larger than the {ceiling} {ceiling_is}")
    return given
