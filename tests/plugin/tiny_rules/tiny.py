"""One rule for each way in which a case can end."""

import asyncio
import os

from conformance.harness import Effort, Inconclusive, KitError, rule


@rule(
    "conversations.kept",
    "A conversation keeps its `title` and `user_id`.",
    example="...",
    cases={"title": "title", "user_id": "user_id"},
)
async def kept(t, field):
    """A column is missing."""
    created = await t.provider.create_conversation(agent_id="a", **{field: "Hello"})
    t.same(getattr(await t.provider.get_conversation(created.id), field), "Hello", field)


@rule("files.no-orphans", "A new store holds no content.", example="...")
async def no_orphans(t):
    """Content is left behind."""
    t.same(await t.count_contents(), 0, "the count")
    t.verified_only("only up to 1 byte")


@rule(
    "tasks.unknown",
    "An unknown task is None.",
    example="...",
    cases={f"n{n}": n for n in range(12)},
)
async def unknown(t, number):
    """The wrong table is read."""
    t.same(await t.provider.get_task(str(number)), None, "the task")


@rule("leases.free", "A free key is won.", example="...", needs="leases")
async def free(t):
    """The key is not free."""
    t.same((await t.provider.acquire_lease(key="k", owner="o")).acquired, True, "the attempt")


@rule("concurrency.all-count", "Every write counts.", example="...", effort=Effort.STANDARD)
async def all_count(t):
    """A read is followed by a write."""
    if os.environ.get("TINY_RULE") == "inconclusive":
        raise Inconclusive("the search ran out")
    if os.environ.get("TINY_RULE") == "buggy":
        raise KitError("a slip in the kit")
    await t.together(*(t.provider.create_task(agent_id="a", input="x") for _ in range(3)))
    await asyncio.sleep(0)
    t.same((await t.provider.get_tasks()).total, 3, "the total")


@rule("generated.long", "It holds for long.", example="...", effort=Effort.THOROUGH)
async def long(t):
    """It wears out."""
    t.verified_only(f"seed {t.settings.seed}, timeout {t.settings.timeout}")
