"""Providers that damage one kind of value in one place, for the generated round trips to find."""

from datetime import timedelta

from reference_providers.memory import MemoryProvider


class ListsDropNone(MemoryProvider):
    async def get_messages(self, *args, **kwargs):
        page = await super().get_messages(*args, **kwargs)
        for message in page.data:
            message.metadata = {k: v for k, v in message.metadata.items() if v is not None}
        return page


class CommentsAreAscii(MemoryProvider):
    async def get_task(self, id):
        task = await super().get_task(id)
        for comment in task.comments:
            comment.content = comment.content.encode("ascii", "replace").decode()
        return task


class ExpiredLeasesLoseLists(MemoryProvider):
    async def list_expired_leases(self, **kwargs):
        leases = await super().list_expired_leases(**kwargs)
        for lease in leases:
            lease.data = {k: v for k, v in lease.data.items() if not isinstance(v, list)}
        return leases


class RoundsExpiry(MemoryProvider):
    async def save_file(self, *, expires_at=None, **kwargs):
        rounded = expires_at and expires_at + timedelta(microseconds=500)
        return await super().save_file(expires_at=rounded, **kwargs)


class StripsContent(MemoryProvider):
    async def get_file_content(self, id):
        return (await super().get_file_content(id)).replace(b"\x00", b"")


class CrashesOnFloats(MemoryProvider):
    async def update_task(self, id, **changes):
        if any(isinstance(value, float) for value in changes.get("metadata", {}).values()):
            raise TypeError("no floats")
        return await super().update_task(id, **changes)


class HoldsTenTasks(MemoryProvider):
    async def create_task(self, **kwargs):
        if (await self.get_tasks()).total == 10:
            raise RuntimeError("full")
        return await super().create_task(**kwargs)
