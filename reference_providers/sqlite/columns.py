"""The fast way to read messages and events: each column of a page as one value.

SQLite joins the values without holding Python's lock, and each column is decoded in one call.
Anything odd raises `ValueError` or msgspec's error, and the page is then read row by row.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.json import Decoder

from conformance.interface import Event, JsonObject, Message
from reference_providers.sql.reading import Row
from reference_providers.sql.values import load_lines, load_time, without_huge_ints

_SEPARATOR = "\x1f"
_TIME_LENGTH = len("2020-01-02T03:04:05.678Z")


class _Rare(NamedTuple):
    """The fields that most messages leave at their defaults."""

    name: str | None
    tool_calls: list[Any] | None
    tool_call_id: str | None
    files: list[Any] | None
    metadata: JsonObject | None
    updated_at: str


_RARE = """CASE
    WHEN name IS NULL AND tool_calls IS NULL AND tool_call_id IS NULL AND files = '[]'
        AND metadata = '{{}}' AND updated_at = created_at THEN 'null'
    ELSE printf('[%s,%s,%s,%s,%s,%s]', json_quote(name), ifnull(tool_calls, 'null'),
        json_quote(tool_call_id), ifnull(files, 'null'), ifnull(metadata, 'null'),
        json_quote(updated_at)) END"""

_decode_numbers = Decoder(int).decode_lines
_decode_rare = Decoder(_Rare | None).decode_lines


class Reader(NamedTuple):
    columns: str
    """To be followed by the page's FROM clause and `)`. Joining keeps a subquery's order."""
    build: Callable[[str, Row], list[Any]]
    """Takes the conversation's id and the one row."""


def _joined(texts: list[str], json: list[str], source: str) -> str:
    joined = [f"group_concat({name}, '{_SEPARATOR}')" for name in texts]
    joined += [f"CAST(group_concat({name}, '\n') AS BLOB)" for name in json]
    return f"{', '.join(joined)} FROM (SELECT {source}"


def _messages(conversation_id: str, row: Row) -> list[Message]:
    ids, roles, times, stored_contents, stored_rare = row
    contents = load_lines(stored_contents, str, list)
    messages = [
        Message(
            id=id,
            conversation_id=conversation_id,
            role=role,
            content=content,
            created_at=moment,
            updated_at=moment,
        )
        for id, role, content, moment in zip(
            ids.split(_SEPARATOR), roles.split(_SEPARATOR), contents, _times(times), strict=True
        )
    ]
    if b"[" in stored_rare:
        rare_fields = _decode_rare(without_huge_ints(stored_rare))
        for message, rare in zip(messages, rare_fields, strict=True):
            if rare is not None:
                _fill_in(message, rare)
    return messages


def _fill_in(message: Message, rare: _Rare) -> None:
    updated_at = load_time(rare.updated_at)
    if updated_at is None:
        raise ValueError("not a time")
    message.name = rare.name or None
    message.tool_calls = rare.tool_calls
    message.tool_call_id = rare.tool_call_id or None
    message.files = rare.files or None
    message.metadata = rare.metadata or {}
    message.updated_at = updated_at


def _events(conversation_id: str, row: Row) -> list[Event]:
    types, runs, times, numbers, stored_data = row
    return [
        Event(
            conversation_id=conversation_id,
            seq=seq,
            type=type,
            data=data,
            run_id=run_id or None,
            created_at=moment,
        )
        for seq, type, run_id, moment, data in zip(
            _decode_numbers(numbers),
            types.split(_SEPARATOR),
            runs.split(_SEPARATOR),
            _times(times),
            load_lines(stored_data, dict),
            strict=True,
        )
    ]


def _times(joined: str) -> Iterator[datetime]:
    times = joined.split(_SEPARATOR)
    if joined[_TIME_LENGTH - 1 :: _TIME_LENGTH + 1] != "Z" * len(times):
        raise ValueError("not in the layout's format")
    return map(datetime.fromisoformat, times)


READERS = {
    "messages": Reader(
        _joined(
            ["id", "role", "created_at"],
            ["content", "rare"],
            f"id, role, created_at, content, {_RARE} AS rare",
        ),
        _messages,
    ),
    "events": Reader(
        _joined(
            ["type", "run", "created_at"],
            ["seq", "data"],
            "seq, type, ifnull(run_id, '') AS run, created_at, data",
        ),
        _events,
    ),
}
