"""SQLite's form of the shared values and statements."""

import re
from datetime import datetime
from functools import lru_cache

from reference_providers.sql.mapping import Mappings
from reference_providers.sql.statements import Rendered
from reference_providers.sql.values import Codec, encode_json, iso_time
from reference_providers.sqlite import schema


class _SQLiteCodec(Codec):
    def dump_time(self, moment: datetime) -> str:
        return iso_time(moment)

    def dump_list(self, texts: list[str]) -> str:
        return self.dump_json(texts)

    def dump_json(self, value: object) -> str:
        return encode_json(value).decode()


MAPPINGS = Mappings(_SQLiteCodec())


@lru_cache(maxsize=8)
def render(prefix: str, *, is_utf8: bool) -> Rendered:
    json = "BLOB" if is_utf8 else "TEXT"  # As a blob, text is in the file's own encoding.
    return Rendered(
        lambda table: f'"{prefix}{table}"', _translate, seq="rowid", json=json, pinned=schema.PINNED
    )


def _translate(statement: str) -> str:
    # One JSON argument carries any number of values.
    statement = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", statement)
    return re.sub(r"\$(?=\d)", "?", statement)
