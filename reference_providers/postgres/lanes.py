"""Sends the appends that wait for one conversation together.

On the server they would queue for its row lock anyway, each holding a connection and each paying
for a commit of its own.
"""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from conformance.interface import StorageLimitError, UnavailableError, ValidationError
from reference_providers.postgres.link import Link
from reference_providers.postgres.pool import Pool

_LARGEST_SHARED = 1 << 16
"""Characters. A larger write goes alone: its commit is a small part of its cost."""
_MAX_GROUP = 64


class _Write(NamedTuple):
    arguments: Sequence[object]
    answer: asyncio.Future[Any]


class Lanes:
    """For a statement that returns one value if the conversation exists, and otherwise no row."""

    def __init__(self, pool: Pool, sql: str) -> None:
        self._pool = pool
        self._sql = sql
        self._waiting: dict[str, list[_Write]] = {}  # Has a key while a write to it is under way.
        self._senders: set[asyncio.Task[None]] = set()

    async def write(self, conversation_id: str, arguments: Sequence[object], size: int) -> Any:
        """The statement's value, or `None`."""
        if size > _LARGEST_SHARED:
            return await self._send_one(arguments)
        if (waiting := self._waiting.get(conversation_id)) is not None:
            waiting.append(_Write(arguments, asyncio.get_running_loop().create_future()))
            return await waiting[-1].answer
        waiting = self._waiting[conversation_id] = []
        try:
            return await self._send_one(arguments)
        except UnavailableError as error:
            _fail(waiting, error)
            raise
        finally:
            self._move_on(conversation_id)

    async def finish(self) -> None:
        """Wait for the writes that have not reached the pool yet."""
        while answers := [
            write.answer
            for waiting in self._waiting.values()
            for write in waiting
            if not write.answer.done()
        ]:
            await asyncio.wait(answers)

    async def _send_one(self, arguments: Sequence[object]) -> Any:
        rows = await self._pool.run(Link.fetch, self._sql, arguments)
        return rows[0][0] if rows else None

    def _move_on(self, conversation_id: str) -> None:
        waiting = self._waiting[conversation_id]
        waiting[:] = [write for write in waiting if not write.answer.done()]
        if not waiting:
            del self._waiting[conversation_id]
            return
        sender = asyncio.create_task(self._send_next(waiting))
        self._senders.add(sender)
        sender.add_done_callback(partial(self._sent, conversation_id))

    async def _send_next(self, waiting: list[_Write]) -> None:
        try:
            await self._send_group(waiting[:_MAX_GROUP])
        except Exception as error:
            _fail(waiting, error)  # During an outage, nobody waits for a turn to fail.

    def _sent(self, conversation_id: str, sender: asyncio.Task[None]) -> None:
        self._senders.discard(sender)
        if sender.cancelled():  # The loop is shutting down.
            _fail(self._waiting[conversation_id], UnavailableError("the write was interrupted"))
        self._move_on(conversation_id)

    async def _send_group(self, group: list[_Write]) -> None:
        try:
            runs = [write.arguments for write in group]
            rows = await self._pool.run(Link.fetch_each, self._sql, runs)
        except (ValidationError, StorageLimitError) as refusal:
            # Nothing was stored. Find whose fault it was, so that it harms no other.
            if len(group) == 1:
                _fail(group, refusal)
            else:
                for write in group:
                    await self._send_group([write])
            return
        # The first run locks the conversation, so either all found it or none did.
        for index, write in enumerate(group):
            if not write.answer.done():
                write.answer.set_result(rows[index][0] if rows else None)


def _fail(writes: list[_Write], error: Exception) -> None:
    for write in writes:
        if not write.answer.done():
            write.answer.set_exception(error)
