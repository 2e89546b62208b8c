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


class _Sender(NamedTuple):
    task: asyncio.Task[None]
    group: list[_Write]


class Lanes:
    """For a statement that returns one value if the conversation exists, and otherwise no row."""

    def __init__(self, pool: Pool, sql: str) -> None:
        self._pool = pool
        self._sql = sql
        self._waiting: dict[str, list[_Write]] = {}  # Has a key while a write to it is under way.
        self._senders: dict[str, _Sender] = {}

    async def write(self, conversation_id: str, arguments: Sequence[object], size: int) -> Any:
        """The statement's value, or `None`."""
        if size > _LARGEST_SHARED:
            return await self._send_one(arguments)
        if (waiting := self._waiting.get(conversation_id)) is not None:
            waiting.append(_Write(arguments, asyncio.get_running_loop().create_future()))
            try:
                return await waiting[-1].answer
            except asyncio.CancelledError:
                self._withdraw_if_unwanted(conversation_id)
                raise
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
            write.answer for waiting in self._waiting.values() for write in _still_awaited(waiting)
        ]:
            await asyncio.wait(answers)

    async def _send_one(self, arguments: Sequence[object]) -> Any:
        rows = await self._pool.fetch(self._sql, arguments)
        return rows[0][0] if rows else None

    def _move_on(self, conversation_id: str) -> None:
        waiting = self._waiting[conversation_id]
        waiting[:] = _still_awaited(waiting)
        if not waiting:
            del self._waiting[conversation_id]
            return
        group = waiting[:_MAX_GROUP]
        task = asyncio.create_task(self._send_next(group, waiting))
        self._senders[conversation_id] = _Sender(task, group)
        task.add_done_callback(partial(self._sent, conversation_id))

    def _withdraw_if_unwanted(self, conversation_id: str) -> None:
        """It may be waiting for a lock, and would hold its connection and be stored much later."""
        sender = self._senders.get(conversation_id)
        if sender and not _still_awaited(sender.group):
            _cancel_until_done(sender.task)

    async def _send_next(self, group: list[_Write], waiting: list[_Write]) -> None:
        try:
            await self._send_group(group)
        except Exception as error:
            _fail(waiting, error)  # During an outage, nobody waits for a turn to fail.

    def _sent(self, conversation_id: str, task: asyncio.Task[None]) -> None:
        group = self._senders.pop(conversation_id).group
        if task.cancelled():  # If any is still awaited, the loop is shutting down.
            _fail(group, UnavailableError("the write was interrupted"))
        self._move_on(conversation_id)

    async def _send_group(self, group: list[_Write]) -> None:
        try:
            await self._pool.run(self._send_on, group)
        except (ValidationError, StorageLimitError) as refusal:
            # Nothing was stored. Find whose fault it was, so that it harms no other.
            if len(group) == 1:
                _fail(group, refusal)
            else:
                for write in group:
                    await self._send_group([write])

    async def _send_on(self, link: Link, group: list[_Write]) -> None:
        if wanted := _still_awaited(group):  # Callers may have left during the wait for a link.
            rows = await link.fetch_each(self._sql, [write.arguments for write in wanted])
            # The first run locks the conversation, so either all found it or none did.
            for index, write in enumerate(wanted):
                if not write.answer.done():
                    write.answer.set_result(rows[index][0] if rows else None)


def _cancel_until_done(task: asyncio.Task[None]) -> None:
    """The driver swallows a cancel that comes between the parts of a long send, and then hangs."""
    if task.cancel():
        task.get_loop().call_soon(_cancel_until_done, task)


def _still_awaited(writes: list[_Write]) -> list[_Write]:
    return [write for write in writes if not write.answer.done()]


def _fail(writes: list[_Write], error: Exception) -> None:
    for write in _still_awaited(writes):
        write.answer.set_exception(error)
