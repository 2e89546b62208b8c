"""The audit notices each kind of fault that it stands guard against."""

import asyncio
from dataclasses import replace

import pytest

from conformance.interface import UnavailableError
from reference_providers import MemoryProvider
from tests.outages.audit import audit
from tests.outages.workload import Targets, Writer


class RetriesBlindly(MemoryProvider):
    async def create_message(self, **fields):
        await super().create_message(**fields)
        return await super().create_message(**fields)


class LosesAWrite(MemoryProvider):
    async def create_task(self, **fields):
        task = await super().create_task(**fields)
        await self.delete_task(task.id)
        return task


class RetriesASwap(MemoryProvider):
    async def update_conversation_if(self, *arguments, **fields):
        await super().update_conversation_if(*arguments, **fields)
        return await super().update_conversation_if(*arguments, **fields)


class RetriesAnUpdate(MemoryProvider):
    async def update_conversation(self, id, **fields):
        await super().update_conversation(id, **fields)
        return await super().update_conversation(id, **fields)


class TearsAFile(MemoryProvider):
    async def save_file(self, *, content, **fields):
        await super().save_file(content=content[:1000], **fields)
        raise UnavailableError


class LeaksADriverError(MemoryProvider):
    async def create_task(self, **fields):
        raise ConnectionResetError


class ForgetsLeases(MemoryProvider):
    async def acquire_lease(self, *, key, owner, ttl):
        for lease in await self.get_leases([key]):
            await self.release_lease(key=key, owner=lease.owner)
        return await super().acquire_lease(key=key, owner=owner, ttl=ttl)

    async def create_message(self, **fields):
        await asyncio.sleep(0.001)
        return await super().create_message(**fields)


async def findings(provider, alter=lambda call: call):
    async with provider:
        targets, calls = await Targets.create(provider), []
        writers = [Writer(name, provider, targets, calls.append) for name in "ab"]
        await asyncio.gather(*(writer.write_everything() for writer in writers))
        return "\n".join(await audit(provider, targets, list(map(alter, calls))))


async def test_a_right_provider_has_no_findings():
    assert await findings(MemoryProvider()) == ""


@pytest.mark.parametrize(
    ("provider", "finding"),
    [
        (RetriesBlindly, "is stored 2 times"),
        (LosesAWrite, "but stored is []"),
        (RetriesASwap, "was refused, and is stored"),
        (RetriesAnUpdate, "2 of 2 updates returned, but the version is 4"),
        (TearsAFile, "has a record and not its content"),
        (LeaksADriverError, "raised ConnectionResetError()"),
        (ForgetsLeases, "a and b held the lock at once"),
    ],
)
async def test_a_planted_fault_is_found(provider, finding):
    assert finding in await findings(provider())


async def test_a_long_wait_is_found():
    slow = await findings(MemoryProvider(), lambda call: replace(call, ended=call.began + 10.5))

    assert "took 10.5 s" in slow
