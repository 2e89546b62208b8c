"""Providers that are strange but legal. The kit must pass every one."""

import asyncio
import json
from collections import Counter
from enum import StrEnum
from functools import partial

from msgspec import structs

from conformance import Capabilities, StorageError, StorageLimitError
from conformance.harness.flags import ARGUMENT_FLAGS, FLAGS, METHOD_FLAGS
from reference_providers import sqlite
from tests.providers.plain.capable import CapableProvider, PlainEventLog
from tests.providers.plain.core import STATUSES, PlainProvider, require

GUARANTEED_BYTES = 256 * 1024


class CountingIds(CapableProvider):
    """Ids are 1, 2, 3 in each table, so they collide across kinds and sort wrongly as text."""

    def __init__(self):
        super().__init__()
        self.issued = Counter()

    def new_id(self, table):
        self.issued[table] += 1
        return str(self.issued[table])


class UnrulyIds(CountingIds):
    """Ids of 64 characters that fall as they are issued, with quotes, spaces and wildcards."""

    def new_id(self, table):
        return f"{10**9 - int(super().new_id(table))} 'a/B%_é\"$.".ljust(63, "ß") + " "


def rebuilt(value):
    if isinstance(value, dict):
        return {key: rebuilt(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [rebuilt(item) for item in value]
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value


Status = StrEnum("Status", STATUSES)


class SortedKeys(CapableProvider):
    """Keys come back sorted, `1.0` as `1`, and a status as an enum. A disconnect loses all."""

    def keep(self, table, record, key=None):
        if table is self.tasks:
            record.status = Status(record.status)
        return super().keep(table, record, key)

    def json(self, value, kinds, default=None):
        return rebuilt(super().json(value, kinds, default))

    async def disconnect(self):
        self.__init__()


def has_surrogate(text):
    return not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text)


def refuse_the_refusable(value, depth=1):
    if isinstance(value, str):
        require(not has_surrogate(value), "a lone surrogate")
    elif isinstance(value, int):
        require(-(2**63) <= value < 2**63, "an int past 64 bits")
    elif isinstance(value, dict | list):
        require(depth <= 64, "nested too deeply")
        for key in value if isinstance(value, dict) else ():
            require("\x00" not in key and not has_surrogate(key), "a bad key")
        for item in value.values() if isinstance(value, dict) else value:
            refuse_the_refusable(item, depth + 1)


def stored_size(record):
    """The UTF-8 of a record's texts and compact JSON. Its own id and times are not counted."""
    size = 0
    for name, value in structs.asdict(record).items():
        if name == "comments":
            size += sum(map(stored_size, value))
        elif isinstance(value, str) and name not in ("id", "storage_key"):
            size += len(value.encode())
        elif isinstance(value, dict | list) and value:
            size += len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())
    return size


class RefusesAll(CapableProvider):
    """Has the smallest limits allowed, and refuses all that is hold or refuse."""

    max_bytes = GUARANTEED_BYTES

    def text(self, value, longest=None, holds_nul=False):
        value = super().text(value)
        length = len(value) + (value.count("\x00") + value.count("\x01") if holds_nul else 0)
        require(longest is None or length <= longest, "too long")
        require(holds_nul or "\x00" not in value, "U+0000")
        require(not has_surrogate(value), "a lone surrogate")
        return value

    def time(self, value):
        value = super().time(value)
        require(value.year >= 1970, "too early")
        return value

    def json(self, value, kinds, default=None):
        value = super().json(value, kinds, default)
        refuse_the_refusable(value)
        return value

    def content(self, value):
        require(not isinstance(value, tuple), "content is a str or a list")
        return super().content(value)

    def keep(self, table, record, key=None):
        if stored_size(record) > GUARANTEED_BYTES:
            raise StorageLimitError("the record is too large")
        return super().keep(table, record, key)


class BurningLog(PlainEventLog):
    def __init__(self, provider):
        super().__init__(provider)
        self.burnt = Counter()

    def first_number(self, conversation_id):
        return super().first_number(conversation_id) + self.burnt[conversation_id]

    def store_batch(self, conversation_id, events):
        try:
            stored = super().store_batch(conversation_id, events)
        except StorageError:
            self.burnt[conversation_id] += 3
            raise
        if stored:
            del self.burnt[conversation_id]
        return stored


class LeavesHoles(CapableProvider):
    """Every refused append leaves numbers unused."""

    gapless = False

    def __init__(self):
        super().__init__()
        self.events = BurningLog(self)


class Forwarding:
    """Passes every coroutine of another provider through `call`."""

    def __init__(self, inner):
        self.inner = inner
        self.capabilities, self.is_connected = inner.capabilities, inner.is_connected

    def __getattr__(self, name):
        if name == "events":
            return ForwardedEvents(self)
        return partial(self.call, name, getattr(self.inner, name))


class ForwardedEvents:
    def __init__(self, outer):
        self.outer = outer

    def __getattr__(self, name):
        return partial(self.outer.call, f"events.{name}", getattr(self.outer.inner.events, name))


class Distant(Forwarding):
    """Five milliseconds a call, some on the way there and the rest on the way back."""

    async def call(self, name, method, /, *args, **kwargs):
        await asyncio.sleep(0.002)
        result = await method(*args, **kwargs)
        await asyncio.sleep(0.003)
        return result


class ClaimsOnly(Forwarding):
    """Hides the methods and arguments of every other flag, and scrambles its fields."""

    def __init__(self, inner, flag):
        super().__init__(inner)
        self.flag = flag
        sizes = dict.fromkeys(("max_file_bytes", "max_state_bytes"), CapableProvider.max_bytes)
        if flag in ("persistent", "multi_instance"):
            sizes = {name: getattr(inner.capabilities(), name) for name in sizes}
        self.capabilities = lambda: Capabilities(**sizes, **{flag: True})

    def __getattr__(self, name):
        owner = "events" if name == "events" else METHOD_FLAGS.get(name, self.flag)
        if owner != self.flag:
            raise AttributeError(name)
        return super().__getattr__(name)

    async def call(self, name, method, /, *args, **kwargs):
        for argument in kwargs:
            if ARGUMENT_FLAGS.get(argument, self.flag) != self.flag:
                raise TypeError(f"{name}() got an unexpected keyword argument {argument!r}")
        result = await method(*args, **kwargs)
        for record in getattr(result, "data", None) if name == "get_conversations" else [result]:
            if hasattr(record, "version") and self.flag != "atomic_update":
                record.version = 77
        return result


def counted(kind, wrap=lambda provider: provider):
    def factory(store):
        provider = kind()
        store.count_contents_with(lambda: len(provider.contents))
        return wrap(provider)

    return factory


def claiming_only(flag):
    if flag in ("persistent", "multi_instance"):
        return lambda store: ClaimsOnly(sqlite.factory(store), flag)
    return counted(CapableProvider, lambda provider: ClaimsOnly(provider, flag))


FACTORIES = {
    "no_flags": PlainProvider,
    "holds_all": counted(CapableProvider),
    "counting_ids": counted(CountingIds),
    "unruly_ids": counted(UnrulyIds),
    "sorted_keys": counted(SortedKeys),
    "refuses_all": counted(RefusesAll),
    "leaves_holes": counted(LeavesHoles),
    "distant": counted(CapableProvider, Distant),
    **{f"only_{flag}": claiming_only(flag) for flag in FLAGS},
}
globals().update(FACTORIES)  # So that `--provider=tests.providers.odd:distant` finds them.
