"""PostgreSQL's form of the shared values and statements."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Raw

from reference_providers.postgres import schema
from reference_providers.sql.mapping import Mappings
from reference_providers.sql.statements import Rendered
from reference_providers.sql.values import Codec, encode_json, map_leaves, number_shapes

# JSONB prints a number in full digits. 1e23 would come back as an integer that equals no float,
# and enough of 5e-324 would print as more text than can be read. Both are written in full.
_LONG_EXPONENT = re.compile(rb"e-?000?,")


def escape(text: str) -> str:
    """PostgreSQL cannot hold U+0000: it becomes U+0001 and `0`, and U+0001 is doubled."""
    return text.replace("\x01", "\x01\x01").replace("\x00", "\x010")


def unescape(stored: str) -> str:
    if "\x01" not in stored:
        return stored
    return "\x01".join([part.replace("\x010", "\x00") for part in stored.split("\x01\x01")])


class _PostgresCodec(Codec):
    dump_text = staticmethod(escape)
    load_text = staticmethod(unescape)

    def dump_time(self, moment: datetime) -> datetime:
        return moment

    def dump_list(self, texts: list[str]) -> list[str]:
        return texts

    def dump_json(self, value: object) -> str:
        if isinstance(value, str):
            return encode_json(escape(value)).decode()
        encoded = encode_json(value)
        if b"\\u000" in encoded or _LONG_EXPONENT.search(number_shapes(encoded)):
            encoded = encode_json(map_leaves(value, _stored_leaf))
        return encoded.decode()

    def load_json(self, stored: str | None) -> Any:
        value = super().load_json(stored)
        if stored is not None and "\\u0001" in stored:
            return map_leaves(value, _loaded_leaf)
        return value


def _stored_leaf(leaf: object) -> object:
    if isinstance(leaf, float):
        digits = format(Decimal(repr(leaf)), "f")
        return Raw(digits if "." in digits else f"{digits}.0")
    return escape(leaf) if isinstance(leaf, str) else leaf


def _loaded_leaf(leaf: object) -> object:
    return unescape(leaf) if isinstance(leaf, str) else leaf


MAPPINGS = Mappings(_PostgresCodec())


def render(schema_name: str, prefix: str) -> Rendered:
    return Rendered(
        lambda table: f'"{schema_name}"."{prefix}{table}"', seq="seq", pinned=schema.PINNED
    )
