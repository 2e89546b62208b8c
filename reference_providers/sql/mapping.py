"""Records to rows. A record's fields are its table's columns, under the same names."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from conformance.interface import (
    Conversation,
    Event,
    FileRecord,
    JsonObject,
    Lease,
    Message,
    Task,
    TaskComment,
    TaskResult,
)
from reference_providers.base import Changes
from reference_providers.sql.layout import JSON, TABLES
from reference_providers.sql.reading import Row, RowReader
from reference_providers.sql.values import Codec, iso_time


class Kind(NamedTuple):
    """How a field goes to its column. `None` leaves the value as it is."""

    dump: Callable[[Any], object] | None = None
    absent: object = None
    """What is stored for a field that is `None`."""


class Mapping[Record: Struct]:
    """One table's rows. Their columns are in the order of the record's fields."""

    def __init__(
        self, table: str, record: type[Record], load: Callable[[Row], Record], **kinds: Kind
    ) -> None:
        self.table = table
        self.load = load
        self.fields = record.__struct_fields__
        self.columns = ", ".join(self.fields)
        json = {c.name for t in TABLES if t.name == table for c in t.columns if c.type == JSON}
        self.sources = {n: f"CAST({n} AS {{json}})" if n in json else n for n in self.fields}
        """What a statement returns for each field."""
        self.selected = ", ".join(self.sources.values())
        self._kinds = {name: kinds.get(name, Kind()) for name in self.fields}

    def dump(self, record: Record) -> list[object]:
        return _dumped(astuple(record), self._kinds.values())

    def dump_changes(self, changes: Changes) -> list[object]:
        return _dumped(changes.values(), map(self._kinds.__getitem__, changes))

    def load_first(self, rows: Sequence[Row]) -> Record | None:
        return self.load(rows[0]) if rows else None


def _dumped(values: Iterable[object], kinds: Iterable[Kind]) -> list[object]:
    return [
        absent if value is None else value if dump is None else dump(value)
        for value, (dump, absent) in zip(values, kinds, strict=True)
    ]


class Mappings:
    """Every record's mapping for one database."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._empty_object = codec.dump_json({})
        self.reader = read = RowReader(codec)
        text, time, json = Kind(codec.dump_text), Kind(codec.dump_time), Kind(codec.dump_json)
        mapping = Kind(self._dump_object)
        files = Kind(codec.dump_json, absent=codec.dump_json([]))

        self.conversations = Mapping(
            "conversations",
            Conversation,
            read.conversation,
            title=text,
            metadata=mapping,
            state=mapping,
            action_due_at=time,
            created_at=time,
            updated_at=time,
        )
        self.messages = Mapping(
            "messages",
            Message,
            read.message,
            content=json,
            name=text,
            tool_calls=json,
            files=files,
            metadata=mapping,
            created_at=time,
            updated_at=time,
        )
        self.files = Mapping(
            "files",
            FileRecord,
            read.file,
            name=text,
            expires_at=time,
            metadata=mapping,
            created_at=time,
        )
        self.tasks = Mapping(
            "tasks",
            Task,
            read.task,
            input=text,
            files=files,
            comments=Kind(self._dump_comments),
            metadata=mapping,
            error=text,
            started_at=time,
            completed_at=time,
            created_at=time,
            updated_at=time,
        )
        self.task_results = Mapping(
            "task_results",
            TaskResult,
            read.task_result,
            content=text,
            files=files,
            metadata=mapping,
            usage=json,
            created_at=time,
        )
        self.events = Mapping("events", Event, read.event, data=mapping, created_at=time)
        self.leases = Mapping("leases", Lease, read.lease, expires_at=time, data=mapping)

    def _dump_object(self, value: JsonObject) -> object:
        return self.codec.dump_json(value) if value else self._empty_object

    def _dump_comments(self, comments: list[TaskComment]) -> object:
        return self.codec.dump_json(
            [
                {
                    "id": comment.id,
                    "taskId": comment.task_id,
                    "role": comment.role,
                    "content": comment.content,
                    "metadata": comment.metadata,
                    "createdAt": iso_time(comment.created_at),
                }
                for comment in comments
            ]
        )
