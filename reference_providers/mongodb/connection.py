"""The way to the server: deadlines, typed errors, and work that outlives its caller.

Everything is sent with `Database.command`, which both drivers have. It reads from the primary,
takes none of a client's codec options or concerns, and never sends a write twice.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import pymongo
from bson import CodecOptions
from bson.errors import BSONError
from pymongo import AsyncMongoClient, ReadPreference
from pymongo.errors import ConnectionFailure, DocumentTooLarge, OperationFailure, PyMongoError
from pymongo.read_concern import ReadConcern

from conformance.interface import StorageError, StorageLimitError, UnavailableError
from reference_providers.mongodb.values import DECODED, UNDECODED, Document

# Seconds for one command. Long jobs are cut into commands that each take far less.
COMMAND_DEADLINE = 7.0
CONNECT_DEADLINE = 4.0
_NO_DEADLINE = 0  # Lifts the client's own `timeoutMS` too.
_GRACE = 0.7
"""The driver knows why it failed, but looks at its deadline only every half second."""
_PAUSE = 1.0

DUPLICATE_KEY = 11000
_TOO_LARGE = frozenset({10334, 17419, 17420})
_OUT_OF_TIME = {50, 64, 262}
_STEPPING_DOWN_OR_STOPPING = {91, 189, 11600, 11602}
_ROUTER_LOST_ITS_SERVER = {6, 7, 89, 9001}
_NO_VERDICT = frozenset(_OUT_OF_TIME | _STEPPING_DOWN_OR_STOPPING | _ROUTER_LOST_ITS_SERVER)
"""As good as no answer: the command may have taken effect, or still be running."""


def typed(error: Exception) -> StorageError:
    """Our error for one of the driver's, which stays its cause."""
    ours: StorageError
    code = getattr(error, "code", None)
    if isinstance(error, DocumentTooLarge) or code in _TOO_LARGE:
        ours = StorageLimitError("the record would outgrow MongoDB's limit of 16 MiB a document")
    elif code in _NO_VERDICT:
        ours = UnavailableError(f"MongoDB did not confirm the request: {error}")
    elif isinstance(error, OperationFailure):
        ours = UnavailableError(f"MongoDB refused the request: {error}")
    else:
        ours = UnavailableError(f"MongoDB cannot be reached: {error}")
    ours.__cause__ = error
    return ours


def server_code(error: BaseException) -> int | None:
    """The code that the server refused with, or `None` if it gave no verdict."""
    code = getattr(error.__cause__, "code", None)
    return None if code in _NO_VERDICT else code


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
        self._requests: set[asyncio.Task[Any]] = set()
        self._closing = asyncio.Event()

    async def call[T](
        self, request: Callable[[], Awaitable[T]], deadline: float | None = None
    ) -> T:
        """The driver is never cancelled: it would close the connection, which stops no write.

        Its own timeout ends the request instead, also on the server and in one of motor's threads.
        """
        deadline = deadline or self.deadline
        sending = _tracked(_within(deadline, request), self._requests, eager=True)
        await asyncio.wait([sending], timeout=deadline + _GRACE)
        if not sending.done():
            raise UnavailableError(f"MongoDB cannot be reached: no answer in {deadline:g} seconds")
        return sending.result()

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
        deadline = min(self.deadline, CONNECT_DEADLINE)
        return await self.call(lambda: self.admin.command("hello"), deadline)

    async def send_patiently(
        self, command: Document, pulse: Callable[[], Awaitable[object]]
    ) -> Any:
        """Send a command that may take hours, and wait for as long as `pulse` succeeds."""
        request = partial(self.database.command, command, codec_options=DECODED)
        sending = _tracked(_within(_NO_DEADLINE, request), self._requests)
        while not (await asyncio.wait([sending], timeout=_PAUSE))[0]:
            await pulse()
        return sending.result()

    def start[T](self, write: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a write to its end, whatever becomes of its caller. `settle` waits for it."""
        return _tracked(write, self._writes)

    def finish[T](self, write: Coroutine[Any, Any, T]) -> Awaitable[T]:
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
        try:
            while self._writes:
                await asyncio.wait(self._writes)
            self._closing.set()
            if unfinished := self._chores | self._requests:
                await asyncio.wait(unfinished, timeout=_PAUSE)
        finally:
            self._closing.set()  # A write that outlives a cancelled wait may yet start a chore.
            for chore in self._chores:
                chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)

    async def close(self, client: Any) -> None:
        # Closing says goodbye to the server, which must not hold it up by being gone.
        with pymongo.timeout(_PAUSE), suppress(PyMongoError):
            await (asyncio.to_thread(client.close) if self._uses_threads else client.close())


async def _within[T](seconds: float, request: Callable[[], Awaitable[T]]) -> T:
    try:
        with pymongo.timeout(seconds):
            return await request()
    except (PyMongoError, BSONError, OSError) as error:
        raise typed(error) from error


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _tracked[T](
    work: Coroutine[Any, Any, T], tasks: set[asyncio.Task[Any]], *, eager: bool = False
) -> asyncio.Task[T]:
    def forget(task: asyncio.Task[T]) -> None:
        tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it as seen: a caller that has left is owed no report.

    task = asyncio.create_task(work, eager_start=eager)
    tasks.add(task)
    task.add_done_callback(forget)
    return task
