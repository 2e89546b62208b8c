"""SQLite's form of the shared values and statements."""

import re
from datetime import datetime

from reference_providers.sql.mapping import Mappings
from reference_providers.sql.statements import Rendered
from reference_providers.sql.values import Codec, iso_time
from reference_providers.sqlite import schema


class _SQLiteCodec(Codec):
    def dump_time(self, moment: datetime) -> str:
        return iso_time(moment)

    def dump_list(self, texts: list[str]) -> str:
        return self.dump_json(texts)


MAPPINGS = Mappings(_SQLiteCodec())


def render(prefix: str) -> Rendered:
    return Rendered(
        lambda table: f'"{prefix}{table}"', _translate, seq="rowid", pinned=schema.PINNED
    )


def _translate(statement: str) -> str:
    # One JSON argument carries any number of values.
    statement = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", statement)
    return re.sub(r"\$(?=\d)", "?", statement)
