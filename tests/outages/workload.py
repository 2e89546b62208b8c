"""Writes that each carry a unique token, and the record of how every call ended."""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta

from conformance.interface import NewEvent, UnavailableError

AGENT = "outage"
BATCH = 3
LONGER_THAN_THE_TEST = timedelta(hours=1)

DONE = "done"
REFUSED = "refused"
UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Call:
    writer: str
    operation: str
    token: str
    began: float  # by the monotonic clock, which all processes share
    ended: float
    outcome: str  # one of the three above, or an exception that the caller should not have seen
    result: object = None


@dataclass(frozen=True)
class Targets:
    """The conversations that all writers contend for."""

    chat: str
    ledger: str
    counter: str

    @classmethod
    async def create(cls, provider):
        return cls(*[(await provider.create_conversation(agent_id="shared")).id for _ in range(3)])


def file_content(token):
    """Longer than one GridFS chunk, so that an outage can fall between two."""
    return token.encode().ljust(300_000, b".")


class Writer:
    """Each operation returns what the audit needs, or None if the provider refused the write."""

    WRITES = ("message", "events", "file", "conversation", "task", "swap", "update", "claim")

    def __init__(self, name, provider, targets, record):
        self.name = name
        self._provider = provider
        self._targets = targets
        self._record = record
        self._calls = 0
        self._claims = 0
        self._may_hold_lock = False

    async def write_everything(self):
        """Every write once; one writer at a time does so under the lock."""
        if not self._may_hold_lock:
            self._may_hold_lock = (await self.call("lock")).outcome != REFUSED
        for operation in self.WRITES:
            if (await self.call(operation)).outcome == UNAVAILABLE:
                await asyncio.sleep(0.05)
        if self._may_hold_lock:
            self._may_hold_lock = (await self.call("unlock")).outcome == UNAVAILABLE

    def next_token(self):
        return f"<{self.name}:{self._calls}>"

    async def call(self, operation):
        token, began, result = self.next_token(), time.monotonic(), None
        self._calls += 1
        try:
            result = await getattr(self, f"_{operation}")(token)
            outcome = REFUSED if result is None else DONE
        except UnavailableError:
            outcome = UNAVAILABLE
        except (Exception, asyncio.CancelledError) as error:
            if asyncio.current_task().cancelling():
                raise
            outcome = repr(error)
        call = Call(self.name, operation, token, began, time.monotonic(), outcome, result)
        self._record(call)
        return call

    async def _message(self, token):
        chat = self._targets.chat
        message = await self._provider.create_message(
            conversation_id=chat, role="user", content=token
        )
        return message.id

    async def _events(self, token):
        batch = [NewEvent(type="note", data={"token": token}) for _ in range(BATCH)]
        return [
            event.seq for event in await self._provider.events.append(self._targets.chat, batch)
        ]

    async def _file(self, token):
        record = await self._provider.save_file(
            name=token,
            mime_type="text/plain",
            content=file_content(token),
            conversation_id=self._targets.chat,
        )
        return record.id

    async def _large_file(self, token):
        """More than a socket's buffers hold, yet few enough bytes to be sent in one piece."""
        content = bytes(7_000_000)
        return await self._provider.save_file(name=token, mime_type="text/plain", content=content)

    async def _conversation(self, token):
        return (await self._provider.create_conversation(agent_id=AGENT, title=token)).id

    async def _task(self, token):
        return (await self._provider.create_task(agent_id=AGENT, input=token)).id

    async def _swap(self, token):
        ledger = await self._provider.get_conversation(self._targets.ledger)
        state = {"tokens": [*ledger.state.get("tokens", []), token]}
        swapped = await self._provider.update_conversation_if(
            ledger.id, ledger.version, state=state
        )
        return swapped and swapped.version

    async def _update(self, token):
        updated = await self._provider.update_conversation(
            self._targets.counter, state={"token": token}
        )
        return updated.version

    async def _claim(self, token):
        """Race the other writers for the next of a row of leases that nobody releases."""
        self._claims += 1
        key = f"claim-{self._claims}"
        won = await self._provider.acquire_lease(key=key, owner=token, ttl=LONGER_THAN_THE_TEST)
        return key if won else None

    async def _lock(self, token):
        won = await self._provider.acquire_lease(
            key="lock", owner=self.name, ttl=LONGER_THAN_THE_TEST
        )
        return True if won else None

    async def _unlock(self, token):
        return await self._provider.release_lease(key="lock", owner=self.name) or None
