"""What a database holds under a prefix, and whether that is a layout we know."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from reference_providers.base.configuration import SchemaError
from reference_providers.sql.layout import ONE_RESULT_PER_TASK, VERSION, Column, Index, Table

_KNOWN_VERSIONS = [str(version) for version in range(1, VERSION + 1)]


@dataclass
class FoundColumn:
    type: str
    required: bool
    has_default: bool
    in_key: bool
    parent: str | None
    """The table it refers to, by its full name."""
    on_delete: str | None


@dataclass
class Survey:
    """Tables go by their names in the layout, and indexes by their full names."""

    prefix: str
    place: str
    """How a message names the database."""
    tables: dict[str, dict[str, FoundColumn]] = field(default_factory=dict)
    indexes: set[str] = field(default_factory=set)
    marked_version: str | None = None

    @property
    def has_version_table(self) -> bool:
        return {"key", "value"} <= self.tables.get("meta", {}).keys()

    @property
    def version(self) -> int:
        """0 for an empty database. Version 1 left no mark."""
        marked = self.marked_version
        if marked is None:
            return 1 if self.tables else 0
        if marked in _KNOWN_VERSIONS:
            return int(marked)
        if marked.isdecimal() and float(marked) > VERSION:
            raise self.refusal(
                f"has schema version {marked:.40}, which is newer than the {VERSION} that this "
                "package knows; upgrade the package"
            )
        raise self.refusal(f"has the unknown schema version {marked!r:.40}")

    def missing(self, indexes: Iterable[Index]) -> list[Index]:
        return [index for index in indexes if index.name(self.prefix) not in self.indexes]

    def refers_as_laid_out(self, column: Column, found: FoundColumn) -> bool:
        if column.parent is None:
            return True
        return (found.parent, found.on_delete) == (self.prefix + column.parent, column.on_delete)

    def require_known_layout(
        self, tables: Iterable[Table], fits: Callable[[Column, FoundColumn], bool]
    ) -> None:
        """`fits` says whether a column that is there can serve, at once or after the upgrade."""
        if oddities := [oddity for table in tables for oddity in self._oddities(table, fits)]:
            raise self.refusal(
                f"has an unknown layout: {'; '.join(oddities[:5])}. If these tables belong to "
                "something else, choose another table_prefix"
            )

    def require_current(self) -> None:
        """For a provider that may create nothing. Only the unique index is indispensable."""
        if self.version == 0:
            lack = f"has no schema: table {self.prefix}conversations and the others are missing"
        elif self.version < VERSION:
            lack = f"has the old schema version {self.version}, and version {VERSION} is needed"
        elif self.missing([ONE_RESULT_PER_TASK]):
            lack = f"lacks the unique index {ONE_RESULT_PER_TASK.name(self.prefix)}"
        else:
            return
        raise self.refusal(f"{lack}; connect once with auto_migrate=True")

    def refusal(self, reason: str) -> SchemaError:
        return SchemaError(
            f"{self.place} (table prefix {self.prefix!r}) {reason}. Nothing was changed."
        )

    def _oddities(self, table: Table, fits: Callable[[Column, FoundColumn], bool]) -> Iterator[str]:
        name = self.prefix + table.name
        found = self.tables.get(table.name)
        if found is None:
            # Version 1 made its tables one by one, so any of them may be absent.
            if self.version >= max(table.since, 2):
                yield f"it is marked version {self.version} but has no table {name}"
            return
        for column in table.columns:
            if column.name not in found:
                if self.version == VERSION or not column.added_later:
                    yield f"{name} has no column {column.name}"
            elif not fits(column, found[column.name]):
                yield f"{name}.{column.name} is {_describe(found[column.name])}"
        if {each for each in found if found[each].in_key} != set(table.key):
            yield f"the primary key of {name} is not ({', '.join(table.key)})"
        for extra in sorted(found.keys() - {column.name for column in table.columns}):
            if found[extra].required and not found[extra].has_default:
                yield f"{name} demands a value for the unknown column {extra}"


def _describe(found: FoundColumn) -> str:
    if found.parent is None:
        return f"{found.type} with no foreign key"
    return f"{found.type} that refers to {found.parent} ON DELETE {found.on_delete}"
