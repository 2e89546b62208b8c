"""Reading many records at once. Messages and events, whose pages are long, have short cuts.

Every row ends in one more column, for the total.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from conformance.interface import Event, Message
from reference_providers.postgres.dialect import MAPPINGS, unescape
from reference_providers.sql.mapping import Mapping
from reference_providers.sql.reading import Row
from reference_providers.sql.values import EPOCH, load_time

# Text content is sent as text, not as JSON. What most messages leave at its default is sent as
# null: an empty JSONB container takes at most 8 bytes, and its size is cheaper than a comparison.
_MESSAGE_COLUMNS = """
    id, role, jsonb_typeof(content) = 'string', content #>> '{{}}', name, tool_calls, tool_call_id,
    CASE WHEN pg_column_size(files) > 8 THEN files END,
    CASE WHEN pg_column_size(metadata) > 8 THEN metadata END,
    created_at, nullif(coalesce(updated_at, 'epoch'), created_at)"""
_EVENT_COLUMNS = "seq, type, data, run_id, created_at"
_LARGEST_JOINED = 1 << 17
"""Bytes. Small values are quicker to decode together, and large ones one by one."""

_read = MAPPINGS.reader


def columns(mapping: Mapping[Any]) -> str:
    return _COLUMNS.get(mapping.table, mapping.columns)


def records[Record: Struct](
    mapping: Mapping[Record], rows: Sequence[Row], arguments: Sequence[Any]
) -> list[Record]:
    """`arguments` are the query's; for messages and events the first is the conversation."""
    if build := _BUILDERS.get(mapping.table):
        return build(arguments[0], rows)
    return list(map(mapping.load, rows))


def _messages(conversation_id: str, rows: Sequence[Row]) -> list[Any]:
    messages = []
    for id, role, is_text, content, name, calls, call_id, files, meta, created, updated, _ in rows:
        if not is_text:
            content = _read.content(content)
        elif "\x01" in content:
            content = unescape(content)
        if not created or not created.tzinfo or created.microsecond % 1000:
            created = load_time(created) or EPOCH
        message = Message(
            id=id,
            conversation_id=conversation_id,
            role=role,
            content=content,
            created_at=created,
            updated_at=(load_time(updated) or EPOCH) if updated else created,
        )
        if name or calls or call_id or files or meta:
            message.name = unescape(name) if name else None
            message.tool_calls = _read.array(calls)
            message.tool_call_id = call_id or None
            message.files = _read.array(files) or None
            message.metadata = _read.object(meta) or {}
        messages.append(message)
    return messages


def _events(conversation_id: str, rows: Sequence[Row]) -> list[Any]:
    texts = [row[2] for row in rows]
    all_data = None
    if sum(map(len, texts)) <= _LARGEST_JOINED:
        all_data = MAPPINGS.codec.load_json(b"[%b]" % b",".join(texts))
    times = {created: load_time(created) or EPOCH for created in {row[4] for row in rows}}
    return [
        Event(
            conversation_id=conversation_id,
            seq=seq,
            type=type,
            data=data if isinstance(data, dict) else _read.object(stored) or {},
            run_id=run_id or None,
            created_at=times[created],
        )
        for (seq, type, stored, run_id, created, _), data in zip(
            rows, all_data or [None] * len(rows), strict=True
        )
    ]


_COLUMNS = {"messages": _MESSAGE_COLUMNS, "events": _EVENT_COLUMNS}
_BUILDERS = {"messages": _messages, "events": _events}
