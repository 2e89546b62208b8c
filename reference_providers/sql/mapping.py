"""Records to rows and back. A record's fields are its table's columns, under the same names."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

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
from reference_providers.sql.values import EPOCH, Codec, iso_time, load_time

Record = TypeVar("Record", bound=Struct)
Row: TypeAlias = Sequence[Any]


class Kind(NamedTuple):
    """How a field goes to its column and comes back. `None` leaves the value as it is."""

    dump: Callable[[Any], object] | None = None
    load: Callable[[Any], object] | None = None
    absent: object = None
    """What is stored for a field that is `None`."""


class Mapping(Generic[Record]):
    """One table's rows. Their columns are in the order of the record's fields."""

    def __init__(self, table: str, record: type[Record], **kinds: Kind) -> None:
        self.table = table
        self.record = record
        self.fields = record.__struct_fields__
        self.columns = ", ".join(self.fields)
        self._kinds = {name: kinds.get(name, Kind()) for name in self.fields}
        self._loads = [(name, kind.load) for name, kind in self._kinds.items()]

    def dump(self, record: Record) -> list[object]:
        return _dumped(astuple(record), self._kinds.values())

    def dump_changes(self, changes: Changes) -> list[object]:
        return _dumped(changes.values(), map(self._kinds.__getitem__, changes))

    def load(self, row: Row) -> Record:
        """Columns past the record's own are ignored."""
        return self.record(
            **{
                name: stored if load is None else load(stored)
                for (name, load), stored in zip(self._loads, row, strict=False)
            }
        )

    def loader(self, field: str) -> Callable[[Any], Any]:
        load = self._kinds[field].load
        assert load is not None
        return load

    def load_first(self, rows: Sequence[Row]) -> Record | None:
        return self.load(rows[0]) if rows else None


def _dumped(values: Iterable[object], kinds: Iterable[Kind]) -> list[object]:
    return [
        absent if value is None else value if dump is None else dump(value)
        for value, (dump, _, absent) in zip(values, kinds, strict=True)
    ]


class Mappings:
    """Every record's mapping for one database. No stored value makes a record unreadable."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        label = Kind(load=lambda stored: stored or None)
        text = Kind(codec.dump_text, codec.load_text)
        optional_text = Kind(codec.dump_text, self._load_optional_text)
        time = Kind(codec.dump_time, _load_required_time)
        optional_time = Kind(codec.dump_time, load_time)
        mapping = Kind(self._dump_object, self._load_object)
        files = Kind(codec.dump_json, self._load_files, absent="[]")

        self.conversations = Mapping(
            "conversations",
            Conversation,
            user_id=label,
            title=optional_text,
            metadata=mapping,
            state=mapping,
            action_due_at=optional_time,
            created_at=time,
            updated_at=time,
        )
        self.messages = Mapping(
            "messages",
            Message,
            content=Kind(codec.dump_json, self._load_content),
            name=optional_text,
            tool_calls=Kind(codec.dump_json, self._load_optional_array),
            tool_call_id=label,
            files=files,
            metadata=mapping,
            created_at=time,
            updated_at=time,
        )
        self.files = Mapping(
            "files",
            FileRecord,
            name=text,
            conversation_id=label,
            message_id=label,
            user_id=label,
            agent_id=label,
            expires_at=optional_time,
            metadata=mapping,
            created_at=time,
        )
        self.tasks = Mapping(
            "tasks",
            Task,
            user_id=label,
            conversation_id=label,
            input=text,
            callback_url=label,
            files=files,
            comments=Kind(self._dump_comments, self._load_comments),
            metadata=mapping,
            error=optional_text,
            started_at=optional_time,
            completed_at=optional_time,
            created_at=time,
            updated_at=time,
        )
        self.task_results = Mapping(
            "task_results",
            TaskResult,
            content=text,
            files=files,
            metadata=mapping,
            usage=Kind(codec.dump_json, self._load_optional_object),
            created_at=time,
        )
        self.events = Mapping("events", Event, data=mapping, run_id=label, created_at=time)
        self.leases = Mapping(
            "leases",
            Lease,
            expires_at=time,
            data=mapping,
            cancel_requested=Kind(load=lambda stored: stored == 1),
        )

    def _load_optional_text(self, stored: str | None) -> str | None:
        return self.codec.load_text(stored) if stored else None

    def _dump_object(self, value: JsonObject) -> str:
        return self.codec.dump_json(value) if value else "{}"

    def _load_object(self, stored: str | None) -> JsonObject:
        return {} if stored == "{}" else self._load_optional_object(stored) or {}

    def _load_optional_object(self, stored: str | None) -> JsonObject | None:
        value = self.codec.load_json(stored)
        return value if isinstance(value, dict) else None

    def _load_optional_array(self, stored: str | None) -> list[Any] | None:
        value = self.codec.load_json(stored)
        return value if isinstance(value, list) else None

    def _load_files(self, stored: str | None) -> list[Any] | None:
        return None if stored == "[]" else self._load_optional_array(stored) or None

    def _load_content(self, stored: str) -> str | list[Any]:
        """What is neither a JSON string nor a list reads as its stored text, and null as empty."""
        value = self.codec.load_json(stored)
        if isinstance(value, str | list):
            return value
        return "" if stored == "null" else stored

    def _dump_comments(self, comments: list[TaskComment]) -> str:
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

    def _load_comments(self, stored: str | None) -> list[TaskComment]:
        return [
            TaskComment(
                id=item.get("id") or "",
                task_id=item.get("taskId") or "",
                role=item.get("role") or "",
                content=item.get("content") or "",
                metadata=item["metadata"] if isinstance(item.get("metadata"), dict) else {},
                created_at=_load_required_time(item.get("createdAt")),
            )
            for item in self._load_optional_array(stored) or ()
            if isinstance(item, dict)
        ]


def _load_required_time(stored: object) -> datetime:
    return load_time(stored) or EPOCH
