"""Reading many records at once. Messages and events, whose pages are long, have short cuts.

Every row ends in one more column, for the total.
"""

from collections.abc import Sequence
from typing import Any

from conformance.interface import Event, Message
from reference_providers.postgres.dialect import MAPPINGS
from reference_providers.sql.mapping import Mapping, Record, Row
from reference_providers.sql.values import decode_json

# What most messages leave at its default is sent as null. An empty JSONB container takes at most
# 8 bytes, and asking for the size is several times faster than comparing.
_MESSAGE_COLUMNS = """
    id, role, content, name, tool_calls, tool_call_id,
    CASE WHEN pg_column_size(files) > 8 THEN files END,
    CASE WHEN pg_column_size(metadata) > 8 THEN metadata END,
    created_at, nullif(updated_at, created_at)"""
_EVENT_COLUMNS = "seq, type, data, run_id, created_at"

_content, _name, _tool_calls, _files, _object, _time = map(
    MAPPINGS.messages.loader, ("content", "name", "tool_calls", "files", "metadata", "created_at")
)


def columns(mapping: Mapping[Any]) -> str:
    return _COLUMNS.get(mapping.table, mapping.columns)


def records(
    mapping: Mapping[Record], rows: Sequence[Row], arguments: Sequence[Any]
) -> list[Record]:
    """`arguments` are the query's; for messages and events the first is the conversation."""
    if build := _BUILDERS.get(mapping.table):
        return build(arguments[0], rows)
    return list(map(mapping.load, rows))


def _messages(conversation_id: str, rows: Sequence[Row]) -> list[Any]:
    return [
        Message(
            id=id,
            conversation_id=conversation_id,
            role=role,
            content=decode_json(content)
            if content[0] == '"' and "\\u0001" not in content
            else _content(content),
            name=_name(name) if name else None,
            tool_calls=calls and _tool_calls(calls),
            tool_call_id=call_id or None,
            files=files and _files(files),
            metadata=_object(metadata) if metadata else {},
            created_at=(moment := _time(created)),
            updated_at=_time(updated) if updated else moment,
        )
        for id, role, content, name, calls, call_id, files, metadata, created, updated, _ in rows
    ]


def _events(conversation_id: str, rows: Sequence[Row]) -> list[Any]:
    all_data = MAPPINGS.codec.load_json(f"[{','.join([row[2] for row in rows])}]")
    return [
        Event(
            conversation_id=conversation_id,
            seq=seq,
            type=type,
            data=data if isinstance(data, dict) else _object(stored),
            run_id=run_id or None,
            created_at=_time(created),
        )
        for (seq, type, stored, run_id, created, _), data in zip(
            rows, all_data or [None] * len(rows), strict=True
        )
    ]


_COLUMNS = {"messages": _MESSAGE_COLUMNS, "events": _EVENT_COLUMNS}
_BUILDERS = {"messages": _messages, "events": _events}
