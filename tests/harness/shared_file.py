"""Providers on a SQLite file whose faults show only to other objects or processes."""

import asyncio
import fcntl
import os
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

from msgspec.structs import replace

from conformance import Lease, LeaseAttempt
from reference_providers.sqlite import SQLiteProvider

KIT_PID = int(os.environ.setdefault("SHARED_FILE_KIT_PID", str(os.getpid())))


class OnFile(SQLiteProvider):
    def __init__(self, store):
        super().__init__(store.directory / "storage.db")
        self.directory = store.directory


class LockPerObject(OnFile):
    def __init__(self, store):
        super().__init__(store)
        self.lock = asyncio.Lock()

    async def update_conversation_if(self, id, version, **given):
        async with self.lock:
            if (await self.get_conversation(id)).version != version:
                return None
            return await self.update_conversation(id, **given)


class LockPerProcess(LockPerObject):
    locks = {}  # noqa: RUF012 - shared on purpose

    def __init__(self, store):
        super().__init__(store)
        self.lock = self.locks.setdefault(store.name, self.lock)


class NeverAwaits(OnFile):
    """Checks and then writes a lease with no await between, which is atomic in one process."""

    async def connect(self):
        await super().connect()
        self.side = sqlite3.connect(self.directory / "side.db", isolation_level=None, timeout=30)
        with open(self.directory / "side.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.side.execute("PRAGMA journal_mode = WAL")
            self.side.execute("CREATE TABLE IF NOT EXISTS lease (key PRIMARY KEY, owner, n, until)")

    async def disconnect(self):
        if self.is_connected():
            self.side.close()
        await super().disconnect()

    def held(self, key):
        rows = self.side.execute("SELECT owner, n, until FROM lease WHERE key = ?", [key])
        return [
            Lease(key=key, owner=owner, data={"n": n}, expires_at=datetime.fromisoformat(until))
            for owner, n, until in rows
        ]

    async def get_leases(self, keys):
        return self.held(*keys)

    async def acquire_lease(self, *, key, owner, ttl, data):
        if held := self.held(key):
            return LeaseAttempt(lease=held[0])
        lease = Lease(key=key, owner=owner, data=data, expires_at=datetime.now(UTC) + ttl)
        row = [key, owner, data["n"], lease.expires_at.isoformat()]
        self.side.execute("REPLACE INTO lease VALUES (?, ?, ?, ?)", row)
        return LeaseAttempt(acquired=True, lease=lease)


class ChecksThenCreates(OnFile):
    async def connect(self):
        with closing(sqlite3.connect(self.directory / "side.db", timeout=30)) as side:
            if not side.execute("SELECT 1 FROM sqlite_master").fetchall():
                side.execute("CREATE TABLE side (n)")
        await super().connect()


class ReadsLocalTime(OnFile):
    async def get_message(self, id):
        message = await super().get_message(id)
        local = datetime.fromtimestamp(message.created_at.timestamp())
        return replace(message, created_at=local.replace(tzinfo=UTC))


class RecordBeforeContent(OnFile):
    """Cleans up after a cancel, which is no help against a kill."""

    async def save_file(self, *, content, **given):
        record = await super().save_file(content=content, **given)
        try:
            await asyncio.sleep(0)
        finally:
            with open(self.directory / record.id, "wb") as file:
                os.fsync(file.fileno())
                file.write(content)
        return record

    async def get_file_content(self, id):
        path = self.directory / id
        return (path.read_bytes() or None) if await self.get_file(id) and path.exists() else None


class LeaksAThread(OnFile):
    async def connect(self):
        if self.is_connected() and os.getpid() != KIT_PID:
            threading.Thread(target=threading.Event().wait, name="forgotten").start()
        await super().connect()


class FailsElsewhere(OnFile):
    """Its `create_message` misbehaves in a worker, as the environment says."""

    async def create_message(self, **given):
        if os.getpid() != KIT_PID:
            {"raise": explode, "hang": lambda: time.sleep(600), "crash": crash}[os.environ["HOW"]]()
        return await super().create_message(**given)


def explode():
    raise RuntimeError("postgresql://user:secret@host refused")


def crash():
    print("the last words", flush=True)
    os._exit(3)


def with_hooks(store):
    """Each hook notes the process that it ran in."""

    def note(hook):
        with open(os.environ["HOOK_LOG"], "a") as log:
            print(hook, store.name, os.getpid(), file=log)
        return 0

    note("factory")
    store.on_drop(lambda: note("drop"))
    store.count_contents_with(lambda: note("count"))
    return OnFile(store)
