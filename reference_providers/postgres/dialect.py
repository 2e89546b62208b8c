"""PostgreSQL's form of the shared values and statements."""

import gc
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Raw

from conformance.interface import JsonObject
from conformance.interface.plain_json import contains
from reference_providers.postgres import schema
from reference_providers.sql.mapping import Mappings
from reference_providers.sql.statements import Rendered
from reference_providers.sql.values import Codec, StoredJson, encode_json, load_json, map_leaves

# JSONB prints a number in full digits. 1e23 would come back as an integer that equals no float,
# and enough of 5e-324 would print as more text than can be read. Both are written in full.
_LONG_EXPONENT = re.compile(rb"e[-+]?\d{2,3}[],}]")
_EXPONENT_SHAPES = bytes.maketrans(b"123456789-+", b"00000000000")
_SHORT_TEXT = 4096
"""JSON up to this long is searched sooner than its items are counted."""
_CHARACTERS_PER_LOOK = 200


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

    def dump_json(self, value: object) -> bytes:
        if isinstance(value, str):
            return encode_json(escape(value))
        encoded = encode_json(value)
        if _may_need_rewriting(value, encoded):
            return encode_json(map_leaves(value, _stored_leaf))
        return encoded

    @staticmethod
    def load_json(stored: StoredJson) -> Any:
        encoded = stored.encode() if isinstance(stored, str) else stored
        value = load_json(encoded)
        if encoded and contains(encoded, b"\\u0001"):
            return map_leaves(value, _loaded_leaf)
        return value


def dump_objects(values: list[JsonObject]) -> list[str]:
    """As `dump_json` for each, with one search for all. Only an array of text needs no lookup."""
    each = list(map(encode_json, values))
    if _may_need_rewriting(values, b"".join(each)):
        each = list(map(_CODEC.dump_json, values))
    return list(map(bytes.decode, each))


def _may_need_rewriting(value: object, encoded: bytes) -> bool:
    if contains(encoded, b"\\u000"):
        return True
    if len(encoded) > _SHORT_TEXT and (items := _items_if_few(value, len(encoded))):
        encoded = encode_json([item for item in items if type(item) is float])
    # The pattern is slow, so it runs only where the digits have its shape.
    shapes = encoded.translate(_EXPONENT_SHAPES)
    return contains(shapes, b"0e00") and _LONG_EXPONENT.search(encoded) is not None


def _items_if_few(value: object, json_length: int) -> list[object]:
    """Every item at any depth, if looking at each is quicker than searching the JSON; else none.

    That is so for a value that is mostly prose, as an agent's are.
    """
    items: list[object] = []
    level = [value]
    while level:
        items += level
        if len(items) * _CHARACTERS_PER_LOOK > json_length:
            return []
        level = gc.get_referents(*level)  # Those of plain lists and dicts are their items.
    return items


def _stored_leaf(leaf: object) -> object:
    if isinstance(leaf, float):
        digits = format(Decimal(repr(leaf)), "f")
        return Raw(digits if "." in digits else f"{digits}.0")
    return escape(leaf) if isinstance(leaf, str) else leaf


def _loaded_leaf(leaf: object) -> object:
    return unescape(leaf) if isinstance(leaf, str) else leaf


_CODEC = _PostgresCodec()
MAPPINGS = Mappings(_CODEC)


def render(schema_name: str, prefix: str) -> Rendered:
    return Rendered(
        lambda table: f'"{schema_name}"."{prefix}{table}"',
        seq="seq",
        json="jsonb",
        pinned=schema.PINNED,
    )
