"""Sound providers to break. Each class is a factory, and so is every subclass of it."""

import asyncio
from functools import cache
from types import SimpleNamespace

from reference_providers import memory, sqlite


@cache
def _over(faulty, sound):
    return type(faulty.__name__, (faulty, sound), {})


class Breakable:
    """Takes what a reference factory builds, and puts a subclass's methods over it."""

    def __new__(cls, store):
        provider = cls.reference(store)
        provider.__class__ = _over(cls, type(provider))
        provider.store = store
        provider.notes = {}  # For whatever a fault keeps in the object.
        return provider

    def __init__(self, store):
        pass

    @property
    def events(self):
        return SimpleNamespace(
            append=self.append, list=self.list_events, summary=self.summary, prune=self.prune
        )

    async def append(self, conversation_id, events):
        return await super().events.append(conversation_id, events)

    async def list_events(self, conversation_id, **options):
        return await super().events.list(conversation_id, **options)

    async def summary(self, conversation_ids):
        return await super().events.summary(conversation_ids)

    async def prune(self, before):
        return await super().events.prune(before)

    def lock(self):
        """One lock for this object."""
        return self.notes.setdefault("lock", asyncio.Lock())


class Memory(Breakable, memory.MemoryProvider):
    reference = memory.factory


class SQLite(Breakable, sqlite.SQLiteProvider):
    reference = sqlite.factory


async def round_trip():
    """The shortest wait between two statements: one turn of the loop."""
    await asyncio.sleep(0)


def changed(arguments, name, change, kind=object):
    """The keyword arguments, with `change` applied to one of them if it is of that kind."""
    value = arguments.get(name)
    if value is None or not isinstance(value, kind):
        return arguments
    return {**arguments, name: change(value)}


def each_leaf(value, kind, change):
    """A copy of a checked JSON value, with `change` applied to each scalar of exactly that type."""
    if isinstance(value, dict):
        return {key: each_leaf(item, kind, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_leaf(item, kind, change) for item in value]
    return change(value) if type(value) is kind else value
