"""What a new record is stamped with: its id, its time and, for a file, its storage key."""

import re
from datetime import UTC, datetime
from secrets import token_urlsafe

_PLAIN_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,16}\Z")


def new_id(prefix: str) -> str:
    return prefix + token_urlsafe(16)[:21]


def new_storage_key(file_name: str) -> str:
    extension = _PLAIN_EXTENSION.search(file_name)
    return token_urlsafe(24) + (extension[0] if extension else "")


def now() -> datetime:
    """The application's clock, cut to milliseconds."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)
