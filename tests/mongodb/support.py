"""Raw access to a store, and a way to stop a provider between two of its commands."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import count

from pymongo.monitoring import CommandListener

MIB = 1024 * 1024
NOON = datetime(2024, 5, 6, 12, 0, 0, 123000, tzinfo=UTC)


def tomorrow():
    return datetime.now(UTC) + timedelta(days=1)


def save(provider, content=b"bytes", **fields):
    return provider.save_file(name="a.txt", mime_type="text/plain", content=content, **fields)


def say(provider, conversation_id, content="hello", **fields):
    return provider.create_message(
        conversation_id=conversation_id, role="user", content=content, **fields
    )


class Collections:
    def __init__(self, database, prefix):
        self.database, self.prefix = database, prefix

    def __getitem__(self, name):
        return self.database[self.prefix + name]

    def counts(self):
        """How many documents each collection holds, leaving out the empty ones."""
        names = self.database.list_collection_names(filter={"name": {"$regex": f"^{self.prefix}"}})
        counts = {name: self.database[name].count_documents({}) for name in names}
        return {name.removeprefix(self.prefix): n for name, n in counts.items() if n}


class Recorder(CommandListener):
    def __init__(self):
        self.commands = []

    def started(self, event):
        self.commands.append(event.command)

    def succeeded(self, event):
        pass

    def failed(self, event):
        pass


class Killed(Exception):
    pass


class Interrupted:
    """A call that is held just before one of its commands."""

    def __init__(self, provider, call, commands_allowed):
        self._connection = connection = provider._db.connection
        self.held = asyncio.Event()
        self._verdict = asyncio.get_running_loop().create_future()
        sent, send = count(), connection.call

        async def gate(*arguments):
            if next(sent) >= commands_allowed:
                self.held.set()
                if not await self._verdict:
                    raise Killed
            return await send(*arguments)

        connection.call = gate
        self.task = asyncio.ensure_future(call)
        self.task.add_done_callback(lambda _: self.held.set())

    async def resume(self):
        """Its result, or the error it raised."""
        return await self._end(True)

    async def kill(self):
        await self._end(False)

    async def _end(self, goes_on):
        self._verdict.set_result(goes_on)
        [outcome] = await asyncio.gather(self.task, return_exceptions=True)
        await asyncio.gather(*self._connection._writes, return_exceptions=True)
        del self._connection.call
        return outcome


async def at_each_command(provider, prepare, act):
    """Yield `(await prepare(), act(prepared))`, held before its first command, its second..."""
    for allowed in count():
        prepared = await prepare()
        interrupted = Interrupted(provider, act(prepared), allowed)
        await interrupted.held.wait()
        was_last = interrupted.task.done()
        yield prepared, interrupted
        if was_last:
            assert allowed, "the call sent no command"
            return
