"""Record what a provider sends to its driver, and send the same again with the bare driver.

The replay goes to a twin database. It has no pool, no checks, no deadlines and builds no records.
"""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import aiosqlite
import asyncpg
import bson
from pymongo import AsyncMongoClient
from pymongo.asynchronous.database import AsyncDatabase

from reference_providers.postgres import contents, link

type Steps = list[Any]


class Tape:
    def __init__(self, play: Callable[[Steps], Awaitable[object]]) -> None:
        self.play = play
        self.steps: Steps = []
        self.ready: Callable[[Any], Any] = lambda step: step

    def cut(self) -> Steps:
        """The steps since the last cut."""
        steps, self.steps = self.steps, []
        return steps


@asynccontextmanager
async def _sqlite(twin: str) -> AsyncIterator[Tape]:
    """One hop to aiosqlite's thread for each call, however many statements it has."""

    class Recording(sqlite3.Connection):
        def execute(self, *arguments: Any) -> Any:
            tape.steps.append(lambda bare: bare.execute(*arguments).fetchall())
            return super().execute(*arguments)

        def executemany(self, *arguments: Any) -> Any:
            tape.steps.append(lambda bare: bare.executemany(*arguments))
            return super().executemany(*arguments)

        def rollback(self) -> None:
            tape.steps.append(sqlite3.Connection.rollback)
            super().rollback()

        def blobopen(self, *arguments: Any, readonly: bool = False, **unused: Any) -> Any:
            blob = super().blobopen(*arguments, readonly=readonly)
            content = None if readonly else bytes(len(blob))

            def transfer(bare: sqlite3.Connection) -> object:
                with bare.blobopen(*arguments, readonly=readonly) as same:
                    return same.read() if content is None else same.write(content)  # type: ignore[func-returns-value]

            tape.steps.append(transfer)
            return blob

    async with aiosqlite.connect(twin, isolation_level=None, cached_statements=512) as bare:
        await bare.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL")
        driver: Any = bare
        tape = Tape(lambda steps: driver._execute(lambda: [step(driver._conn) for step in steps]))
        with patch("sqlite3.connect", partial(sqlite3.connect, factory=Recording)):
            yield tape


def _recording(owner: Any, name: str, note: Callable[..., None]) -> Any:
    original = getattr(owner, name)

    def recorded(*arguments: Any, **options: Any) -> Any:
        note(*arguments)
        return original(*arguments, **options)

    return patch.object(owner, name, recorded)


async def _in_turn(steps: Steps) -> None:
    for step in steps:
        await step()


@asynccontextmanager
async def _postgres(twin: str) -> AsyncIterator[Tape]:
    bare = await asyncpg.connect(twin)
    await link.pass_json_as_bytes(bare)
    await bare.execute(link.APPLY_SETTINGS)
    tape = Tape(_in_turn)

    def fetch(_: object, sql: str, arguments: Any) -> None:
        tape.steps.append(partial(bare.fetch, sql, *arguments))

    def fetch_each(_: object, sql: str, runs: Any) -> None:
        tape.steps.append(partial(bare.fetchmany, sql, runs))

    def copy(_: object, table: tuple[str, str], key: str, content: bytes, *rest: object) -> None:
        rows = [(key, content)]
        tape.steps.append(partial(bare.copy_records_to_table, table[1], records=rows))

    with (
        _recording(link.Link, "fetch", fetch),
        _recording(link.Link, "fetch_each", fetch_each),
        _recording(contents, "insert_large_file", copy),
    ):
        yield tape
    await bare.close()


@asynccontextmanager
async def _mongodb(twin: str) -> AsyncIterator[Tape]:
    send = AsyncDatabase.command

    def note(database: Any, command: Any) -> None:
        if isinstance(command, dict):
            tape.steps.append((database.name, dict(command)))

    def ready(step: Any) -> Any:
        # Plain values, so that the bare driver too pays for encoding them.
        name, command = step[0], bson.decode(bson.encode(step[1]))
        for namespace in command.get("nsInfo", ()):
            namespace["ns"] = f"{database.name}.{namespace['ns'].partition('.')[2]}"
        return partial(send, bare.admin if name == "admin" else database, command)

    async with AsyncMongoClient[Any](twin, tz_aware=True) as bare:
        database = bare.get_default_database()
        tape = Tape(_in_turn)
        tape.ready = ready
        with _recording(AsyncDatabase, "command", note):
            yield tape


TAPES: dict[str, Callable[[str], AbstractAsyncContextManager[Tape]]] = {
    "sqlite": _sqlite,
    "postgres": _postgres,
    "mongodb": _mongodb,
}
