"""The layout in PostgreSQL's words. Schemas and prefixes are plain names, checked by the caller."""

from dataclasses import dataclass

from reference_providers.sql import layout
from reference_providers.sql.layout import Column, Index, Table

INDEXES = layout.indexes_of("postgres")


def type_of(column: Column) -> str:
    """Spelt as `format_type` prints it."""
    return f"character varying({column.length})" if column.length else column.type


@dataclass(frozen=True)
class Namespace:
    """One prefix in one schema."""

    schema: str
    prefix: str

    def qualified(self, name: str) -> str:
        return f'"{self.schema}"."{name}"'

    def table(self, name: str) -> str:
        return self.qualified(self.prefix + name)

    def create_table(self, table: Table) -> str:
        columns = ", ".join(self.define(column) for column in table.columns)
        key = ", ".join(table.key)
        return f"CREATE TABLE {self.table(table.name)} ({columns}, PRIMARY KEY ({key}))"

    def define(self, column: Column) -> str:
        words = [column.name, type_of(column)]
        if column.identity:
            words.append("GENERATED ALWAYS AS IDENTITY")
        if column.required:
            words.append("NOT NULL")
        if column.default:
            words.append(f"DEFAULT {column.default}")
        if column.parent:
            words.append(self.references(column))
        return " ".join(words)

    def references(self, column: Column) -> str:
        assert column.parent is not None
        return f"REFERENCES {self.table(column.parent)} (id) ON DELETE {column.on_delete}"

    def create_index(self, index: Index) -> str:
        kind = "UNIQUE INDEX" if index.unique else "INDEX"
        columns = f"{index.columns}, seq" if index.ordered else index.columns
        create = (
            f'CREATE {kind} "{index.name(self.prefix)}" ON {self.table(index.table)} ({columns})'
        )
        return f"{create} WHERE {index.where}" if index.where else create

    def mark_current(self) -> str:
        return (
            f"INSERT INTO {self.table('meta')} (key, value) "
            f"VALUES ('{layout.VERSION_KEY}', '{layout.VERSION}') "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        )
