"""Providers with one narrow window each. `Windowed.gap` is what they await inside it."""

import asyncio
from concurrent.futures import Executor, Future
from copy import deepcopy

from msgspec.structs import replace

from conformance import Event, EventSummary, NotFoundError
from tests.providers.plain.capable import CapableProvider, PlainEventLog
from tests.providers.plain.core import found, now


class QuickThread(Executor):
    """Its job is done before the caller can wait for it, as a real thread's sometimes is."""

    def submit(self, job):
        done = Future()
        done.set_result(job())
        return done


GAPS = {
    "turn": lambda: asyncio.sleep(0),
    "thread": lambda: asyncio.to_thread(int),
    "quick-thread": lambda: asyncio.get_running_loop().run_in_executor(QuickThread(), int),
    "quick-future": lambda: asyncio.wrap_future(QuickThread().submit(int)),
    "timer": lambda: asyncio.sleep(0.001),
}


class Windowed(CapableProvider):
    def __init__(self, gap):
        super().__init__()
        self.gap = gap


class ChecksThenAcquires(Windowed):
    async def acquire_lease(self, *, key, **given):
        is_free = self.live(key) is None
        await self.gap()
        if is_free and self.live(key):
            del self.leases[key]
        return await super().acquire_lease(key=key, **given)


class RenewsAStaleCopy(Windowed):
    async def renew_lease(self, *, key, owner, ttl):
        lease = deepcopy(self.live(key))
        if lease is None or lease.owner != owner:
            return None
        await self.gap()
        self.leases[key] = replace(lease, expires_at=self.expiry(ttl))
        return deepcopy(self.leases[key])


class ReleasesByKey(Windowed):
    async def release_lease(self, *, key, owner):
        is_theirs = key in self.leases and self.leases[key].owner == owner
        await self.gap()
        return is_theirs and self.leases.pop(key, None) is not None


class ComparesThenUpdates(Windowed):
    async def update_conversation_if(self, id, version, **given):
        matches = found(self.conversations, id).version == version
        await self.gap()
        return await self.update_conversation(id, **given) if matches else None


class ReadsItsResultLater(Windowed):
    async def update_message(self, id, **given):
        await super().update_message(id, **given)
        await self.gap()
        return await self.get_message(id)


class WritesTheTaskBack(Windowed):
    """Only when it sets the error."""

    async def update_task(self, id, **given):
        if "error" in given:
            stale = found(self.tasks, id)
            await self.gap()
            self.tasks[id] = stale
        return await super().update_task(id, **given)


class InsertsAfterTheCheck(Windowed):
    async def create_task_result(self, *, task_id, **given):
        result = await super().create_task_result(task_id=task_id, **given)
        del self.results[task_id]
        await self.gap()
        self.results[task_id] = deepcopy(result)
        return result


class SweepsBeforeDeleting(Windowed):
    async def delete_conversation(self, id):
        parent = self.conversations.get(id)
        self.remove_conversation(id)
        self.conversations[id] = parent
        await self.gap()
        del self.conversations[id]


class DeletesTheParentFirst(Windowed):
    async def delete_task(self, id):
        if self.tasks.pop(id, None):
            await self.gap()
            self.results.pop(id, None)


class StoresContentFirst(Windowed):
    async def save_file(self, **given):
        record = await super().save_file(**given)
        kept = self.files.pop(record.id)
        await self.gap()
        if kept.conversation_id not in (None, *self.conversations):
            raise NotFoundError("no such conversation")
        self.files[record.id] = kept
        return record


class TouchesTheParentLater(Windowed):
    async def create_message(self, *, conversation_id, **given):
        parent = found(self.conversations, conversation_id)
        before = parent.updated_at
        message = await super().create_message(conversation_id=conversation_id, **given)
        parent.updated_at = before
        await self.gap()
        parent.updated_at = message.created_at
        return message


class LeaksItsPool(Windowed):
    free = 10

    async def create_message(self, **given):
        if not self.free:
            raise TimeoutError("no free connection")
        self.free -= 1
        await self.gap()
        self.free += 1
        return await super().create_message(**given)


class ReservingLog(PlainEventLog):
    """Takes its numbers, and then stores the events one by one."""

    def __init__(self, provider):
        super().__init__(provider)
        self.counters = {}

    async def append(self, conversation_id, events):
        id = found(self.provider.conversations, conversation_id).id
        first = self.counters.get(id, 0) + 1
        self.counters[id] = first + len(events) - 1
        stored = []
        for seq, new in enumerate(events, first):
            await self.provider.gap()
            stored.append(Event(conversation_id=id, seq=seq, created_at=now(), **self.checked(new)))
            self.store(stored[-1])
        return deepcopy(stored)

    def store(self, event):
        log = self.logs.setdefault(event.conversation_id, [])
        log.append(event)
        log.sort(key=lambda each: each.seq)
        summary = self.summaries.setdefault(event.conversation_id, EventSummary(last_seq=0))
        summary.last_seq = log[-1].seq
        if event.type.startswith("session."):
            summary.stop_reason = event.data.get("stop_reason")


class Reserves(Windowed):
    log_type = ReservingLog

    def __init__(self, gap):
        super().__init__(gap)
        self.events = self.log_type(self)


class LockedLog(ReservingLog):
    def __init__(self, provider):
        super().__init__(provider)
        self.lock = asyncio.Lock()

    async def append(self, conversation_id, events):
        async with self.lock:
            return await super().append(conversation_id, events)


class ClaimsGaplessWithHoles(Reserves):
    log_type = LockedLog


class AdmitsItsHoles(ClaimsGaplessWithHoles):
    gapless = False


class RewindingLog(LockedLog):
    async def append(self, conversation_id, events):
        before = self.counters.get(conversation_id, 0)
        try:
            return await super().append(conversation_id, events)
        except asyncio.CancelledError:
            self.counters[conversation_id] = before
            raise


class HandsNumbersBack(AdmitsItsHoles):
    log_type = RewindingLog
