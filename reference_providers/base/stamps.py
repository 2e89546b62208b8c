"""What a new record is stamped with: its id, its time and, for a file, its storage key."""

import re
from binascii import b2a_base64
from datetime import UTC, datetime, timedelta
from os import urandom

_PLAIN_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,16}\Z")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
# Subtracting one of these is several times faster than `datetime.replace`.
_MICROSECONDS = [timedelta(microseconds=count) for count in range(1000)]


def _random_text(length: int) -> str:
    return b2a_base64(urandom(length))[:length].translate(_URL_SAFE).decode()


def new_id(prefix: str) -> str:
    return prefix + _random_text(21)


def new_storage_key(file_name: str) -> str:
    extension = _PLAIN_EXTENSION.search(file_name)
    return _random_text(32) + (extension[0] if extension else "")


def now() -> datetime:
    """The application's clock, cut to milliseconds."""
    moment = datetime.now(UTC)
    return moment - _MICROSECONDS[moment.microsecond % 1000]
