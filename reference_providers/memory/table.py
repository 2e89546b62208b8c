"""Records held as MessagePack, so that every read is a copy, with sorted indexes over them."""

import struct
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.msgpack import Decoder, Encoder
from sortedcontainers import SortedList

from reference_providers.base import Changes

type Keys = dict[str, Any]

_encode = Encoder().encode
_array_header = partial(struct.pack, ">BI", 0xDD)


class Row(msgspec.Struct, gc=False):
    """A stored record. `keys` holds what it is filtered and sorted by; `number` breaks ties."""

    id: Any
    number: int
    keys: Keys
    packed: bytes


type Entry = tuple[Any, int, Row]
type Entries = SortedList[Entry]

_NOTHING: Entries = SortedList()


class _Index:
    """Rows grouped by the values of some keys, each group sorted by one more."""

    def __init__(self, filters: tuple[str, ...], order_by: str) -> None:
        self.group_of: Callable[[Mapping[str, Any]], Hashable] = (
            itemgetter(*filters) if filters else lambda keys: ()
        )
        self.groups: dict[Hashable, Entries] = {}
        self._order_by = order_by

    def add(self, row: Row) -> None:
        group, value = self.group_of(row.keys), row.keys[self._order_by]
        if group is not None and value is not None:
            if group not in self.groups:
                self.groups[group] = SortedList()
            self.groups[group].add((value, row.number, row))

    def remove(self, row: Row) -> None:
        group, value = self.group_of(row.keys), row.keys[self._order_by]
        if group is not None and value is not None:
            self.groups[group].remove((value, row.number, row))
            if not self.groups[group]:
                del self.groups[group]


class Table[Record: msgspec.Struct]:
    def __init__(self, kind: type[Record], keys_of: Callable[[Record], Keys]) -> None:
        self.rows: dict[Hashable, Row] = {}
        self._keys_of = keys_of
        self._decode = Decoder(kind).decode
        self._decode_list = Decoder(list[kind]).decode  # type: ignore[valid-type]
        self._numbers = count()
        self._indexes: dict[tuple[tuple[str, ...], str], _Index] = {}

    def index(self, *filters: str, order_by: str = "created_at") -> _Index:
        """Built when first asked for, and kept up to date from then on."""
        index = self._indexes.get((filters, order_by))
        if index is None:
            index = self._indexes[filters, order_by] = _Index(filters, order_by)
            for row in self.rows.values():
                index.add(row)
        return index

    def matching(self, filters: Mapping[str, object], order_by: str = "created_at") -> Entries:
        index = self.index(*filters, order_by=order_by)
        return index.groups.get(index.group_of(filters), _NOTHING)

    def get(self, id: Hashable) -> Record | None:
        row = self.rows.get(id)
        return None if row is None else self._decode(row.packed)

    def records(self, rows: Iterable[Row]) -> list[Record]:
        packed = [row.packed for row in rows]
        return self._decode_list(b"".join([_array_header(len(packed)), *packed]))

    def put(self, id: Hashable, record: Record) -> None:
        """Insert or replace. A replaced record keeps its place among ties."""
        packed = _encode(record)
        old = self.remove(id) if id in self.rows else None
        number = next(self._numbers) if old is None else old.number
        row = self.rows[id] = Row(id, number, self._keys_of(record), packed)
        for index in self._indexes.values():
            index.add(row)

    def update(self, id: Hashable, changes: Changes) -> Record | None:
        record = self.get(id)
        if record is None:
            return None
        record = msgspec.structs.replace(record, **changes)
        self.put(id, record)
        return record

    def remove(self, id: Hashable) -> Row | None:
        row = self.rows.pop(id, None)
        if row is not None:
            for index in self._indexes.values():
                index.remove(row)
        return row


def window(entries: Entries, span: range, descending: bool, offset: int, limit: int) -> list[Row]:
    """One page of the entries at the positions in `span`."""
    positions = (span[::-1] if descending else span)[offset : offset + limit]
    if not positions:
        return []
    first, last = sorted((positions[0], positions[-1]))
    return [entry[2] for entry in entries.islice(first, last + 1, reverse=descending)]


def count_below(entries: Entries, value: object) -> int:
    return entries.bisect_left((value,))  # type: ignore[arg-type]


def count_up_to(entries: Entries, value: object) -> int:
    return entries.bisect_left((value, float("inf")))  # type: ignore[arg-type]


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    return [entry[2] for entry in entries]


def fields_named(*names: str) -> Callable[[Any], Keys]:
    return lambda record: {name: getattr(record, name) for name in names}
