"""Calls on a large store beside the same calls on a store a tenth of its size.

The large one has 100,000 conversations, a million messages (100,000 in one conversation) and a
million events, all written through the public methods.
"""

import asyncio
from argparse import Namespace
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from ci.benchmarks.places import TITLES, new_provider
from ci.benchmarks.timing import Work, duration, medians, print_table, timed
from conformance import NewEvent

_CONVERSATIONS = 100_000
_WRITERS = 64
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_TOTAL = "total of "


async def many(count: int, write: Callable[[int], Awaitable[Any]]) -> None:
    numbers = iter(range(count))

    async def writer() -> None:
        for number in numbers:
            await write(number)

    await asyncio.gather(*(writer() for _ in range(_WRITERS)))


class _Store:
    def __init__(self, provider: Any, size: int) -> None:
        self.provider, self.size = provider, size
        self.ids: list[str] = []

    async def fill(self) -> None:
        provider, size, ids = self.provider, self.size, self.ids

        async def add_conversation(number: int) -> None:
            conversation = await provider.create_conversation(
                agent_id="agent",
                user_id=f"user{number % (size // 100)}",
                metadata={"pinned": number % (size // 10) == 0},
            )
            ids.append(conversation.id)

        await many(size, add_conversation)
        # Every tenth message goes to the first conversation, which makes it the long one.
        await many(size * 10, lambda n: self.append(ids[n // 10 if n % 10 else 0]))
        batch = [NewEvent(type="delta", data={"text": "word"})] * 100
        await many(size // 10, lambda n: provider.events.append(ids[n if n % 10 else 0], batch))
        await many(size // 10, lambda n: provider.acquire_lease(key=f"key{n}", owner="filler"))
        await many(size // 10, lambda n: provider.create_task(agent_id="agent", input="work"))
        await many(size // 10, lambda n: self.save(conversation_id=ids[n]))

    def append(self, id: str) -> Awaitable[Any]:
        pending: Awaitable[Any] = self.provider.create_message(
            conversation_id=id, role="user", content="x" * 100
        )
        return pending

    async def save(self, **fields: object) -> Any:
        return await self.provider.save_file(name="f", mime_type="a/b", content=b"x", **fields)

    async def calls(self) -> dict[str, Work]:
        """A page that counts its matches has a twin that only counts them."""
        p, long, other = self.provider, self.ids[0], self.ids[-1]
        middle = (await p.get_messages(long, offset=self.size // 2, limit=1)).data[0].id
        lease = {"key": "bench", "owner": "bench"}
        pages = {
            "first page of conversations": partial(p.get_conversations),
            "first page, by updated_at": partial(p.get_conversations, order_by="updated_at"),
            "first page, pinned first": partial(p.get_conversations, pinned_first=True),
            "first page of tasks": partial(p.get_tasks, status="pending"),
            "newest messages": partial(p.get_messages, long, order="desc"),
            "cursor page": partial(p.get_messages, long, before=middle),
        }
        return {
            "get_conversation": partial(p.get_conversation, other),
            "get_message": partial(p.get_message, middle),
            "first page of one user": partial(p.get_conversations, user_id="user7"),
            **pages,
            **{_TOTAL + name: partial(page, limit=0) for name, page in pages.items()},
            "list_files": partial(p.list_files, self.ids[1]),
            "events.list": partial(p.events.list, long, after=self.size // 2),
            "events.summary": partial(p.events.summary, self.ids[:20]),
            "create_message": partial(self.append, long),
            "events.append": partial(p.events.append, long, [NewEvent(type="delta")]),
            "acquire_lease": partial(p.acquire_lease, **lease),
            "renew_lease": partial(p.renew_lease, **lease),
            "get_leases": partial(p.get_leases, ["bench"]),
            "list_expired_leases": partial(p.list_expired_leases, limit=10),
            "write and delete a conversation": self._write_and_delete,
            "save and purge a file": self._save_and_purge,
            "prune nothing": partial(p.events.prune, _EPOCH),
        }

    async def _write_and_delete(self) -> None:
        id = (await self.provider.create_conversation(agent_id="agent")).id
        await self.append(id)
        await self.provider.events.append(id, [NewEvent(type="delta")] * 10)
        await self.provider.delete_conversation(id)

    async def _save_and_purge(self) -> None:
        await self.save(expires_at=_EPOCH)
        await self.provider.purge_expired_files(before=_EPOCH)

    async def seconds_to_remove_one(self) -> dict[str, float]:
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        messages = (await self.provider.get_messages(self.ids[0], limit=0)).total
        return {
            "prune all, per 1,000 events": await timed(
                partial(self.provider.events.prune, tomorrow)
            )
            / (self.size / 100),
            "delete, per 1,000 messages": await timed(
                partial(self.provider.delete_conversation, self.ids[0])
            )
            / (messages / 1000),
        }


async def _measure(backend: str, rounds: int) -> None:
    async with new_provider(backend) as tenth, new_provider(backend) as whole:
        stores = {
            "tenth": _Store(tenth, _CONVERSATIONS // 10),
            "whole": _Store(whole, _CONVERSATIONS),
        }
        for store in stores.values():
            await store.fill()
            if backend == "postgres":  # Or a count's time depends on when autovacuum comes by.
                await store.provider._pool.run(lambda link: link.connection.execute("VACUUM"))
        calls = {name: await store.calls() for name, store in stores.items()}
        times = {
            call: await medians({name: calls[name][call] for name in stores}, rounds, seconds=0.03)
            for call in calls["whole"]
        }
        for name, store in stores.items():
            for call, seconds in (await store.seconds_to_remove_one()).items():
                times.setdefault(call, {})[name] = seconds
    rows = [
        [call, duration(t["tenth"]), duration(t["whole"]), f"{t['whole'] / t['tenth']:.2f}"]
        for call, t in times.items()
    ]
    print_table(f"{TITLES[backend]}:", ["Call", "a tenth", "full size", "ratio"], rows)


async def main(options: Namespace) -> None:
    for backend in options.backends:
        await _measure(backend, options.rounds)
