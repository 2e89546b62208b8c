"""The way to the server: deadlines, typed errors, and work that outlives its caller.

Everything is sent with `Database.command`, which both drivers have. It reads from the primary,
takes none of a client's codec options or concerns, and never sends a write twice.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import pymongo
from bson import CodecOptions
from bson.errors import BSONError
from pymongo import AsyncMongoClient, ReadPreference
from pymongo.errors import ConnectionFailure, DocumentTooLarge, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from conformance.interface import StorageError, StorageLimitError, UnavailableError
from reference_providers.mongodb.deadline import Deadline
from reference_providers.mongodb.values import DECODED, UNDECODED, Document

T = TypeVar("T")

# Seconds for one command. Long jobs are cut into commands that each take far less.
COMMAND_DEADLINE = 7.0
CONNECT_DEADLINE = 4.5
_PAUSE = 1.0

DUPLICATE_KEY = 11000
_TOO_LARGE = frozenset({10334, 17419, 17420})


def typed(error: Exception) -> StorageError:
    """Our error for one of the driver's, which stays its cause."""
    ours: StorageError
    if isinstance(error, DocumentTooLarge) or getattr(error, "code", None) in _TOO_LARGE:
        ours = StorageLimitError("the record would outgrow MongoDB's limit of 16 MiB a document")
    elif isinstance(error, OperationFailure):
        ours = UnavailableError(f"MongoDB refused the request: {error}")
    else:
        ours = UnavailableError(f"MongoDB cannot be reached: {error}")
    ours.__cause__ = error
    return ours


def server_code(error: BaseException) -> int | None:
    """The code that the server refused with, or `None` if it did not answer."""
    return getattr(error.__cause__, "code", None)


class Connection:
    def __init__(self, client: Any, database: str) -> None:
        self.database = client.get_database(
            database,
            codec_options=UNDECODED,
            read_preference=ReadPreference.PRIMARY,
            read_concern=ReadConcern(),
        )
        self.admin = client.get_database("admin", codec_options=DECODED)
        self.deadline: float = client.options.timeout or COMMAND_DEADLINE
        self._uses_threads = not isinstance(client, AsyncMongoClient)
        self._writes: set[asyncio.Task[Any]] = set()
        self._chores: set[asyncio.Task[Any]] = set()
        self._closing = asyncio.Event()

    async def call(self, request: Callable[[], Awaitable[T]], deadline: float | None = None) -> T:
        deadline = deadline or self.deadline
        try:
            with Deadline(deadline):
                if not self._uses_threads:
                    return await request()
                # Cancelling does not free one of motor's threads; the driver's own timeout does.
                with pymongo.timeout(deadline):
                    return await request()
        except (PyMongoError, BSONError, OSError) as error:
            raise typed(error) from error

    def send(self, command: Document, codec: CodecOptions[Any] = DECODED) -> Awaitable[Any]:
        return self.call(lambda: self.database.command(command, codec_options=codec))

    def ask(self, command: Document, codec: CodecOptions[Any] = DECODED) -> Awaitable[Any]:
        """Send a command that changes nothing, so that a stale connection merits a second try."""

        async def request() -> Any:
            try:
                return await self.database.command(dict(command), codec_options=codec)
            except ConnectionFailure as error:
                if error.timeout:
                    raise
            return await self.database.command(dict(command), codec_options=codec)

        return self.call(request)

    async def hello(self) -> Any:
        return await self.call(lambda: self.admin.command("hello"), CONNECT_DEADLINE)

    async def send_patiently(self, command: Document) -> None:
        """Send a command that may take hours, and wait for as long as the server is alive."""
        with pymongo.timeout(0):  # Lifts the client's own `timeoutMS`.
            sending = asyncio.ensure_future(self.database.command(command, codec_options=DECODED))
        try:
            while not (await asyncio.wait([sending], timeout=_PAUSE))[0]:
                await self.hello()
            await self.call(lambda: sending)
        finally:
            sending.cancel()

    def start(self, write: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a write to its end, whatever becomes of its caller. `settle` waits for it."""
        return _tracked(write, self._writes)

    def finish(self, write: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return asyncio.shield(self.start(write))

    def start_chore(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a clean-up that nobody needs to wait for. `settle` gives it one last second."""
        return _tracked(chore, self._chores)

    async def insist(self, attempt: Callable[[], Awaitable[object]]) -> None:
        """Repeat an attempt until the server is there to answer it."""
        while True:
            try:
                await attempt()
                return
            except UnavailableError as error:
                if server_code(error) is not None or self._closing.is_set():
                    raise
            await wait_for(self._closing, _PAUSE)

    async def outwait_lost_commands(self) -> None:
        """Give the server time to end the commands whose answers never came."""
        await wait_for(self._closing, self.deadline)

    async def settle(self) -> None:
        while self._writes:
            await asyncio.wait(self._writes)
        self._closing.set()
        if self._chores:
            _, unfinished = await asyncio.wait(self._chores, timeout=_PAUSE)
            for chore in unfinished:
                chore.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def close(self, client: Any) -> None:
        # Closing says goodbye to the server, which must not hold it up by being gone.
        with pymongo.timeout(_PAUSE), suppress(PyMongoError):
            await (asyncio.to_thread(client.close) if self._uses_threads else client.close())


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _tracked(work: Coroutine[Any, Any, T], tasks: set[asyncio.Task[Any]]) -> asyncio.Task[T]:
    def forget(task: asyncio.Task[T]) -> None:
        tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it as seen: a caller that has left is owed no report.

    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(forget)
    return task
