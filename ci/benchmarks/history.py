"""Walking a whole conversation of 100,000 messages, beside one of 10,000."""

from argparse import Namespace
from functools import partial
from typing import Any

from ci.benchmarks.places import TITLES, new_provider
from ci.benchmarks.scale import many
from ci.benchmarks.timing import Work, duration, medians, print_table
from reference_providers.hosting import iter_history


async def _walk(provider: Any, id: str, length: int) -> None:
    seen = 0
    async for _ in iter_history(provider, id):
        seen += 1
    if seen != length:
        raise RuntimeError(f"the walk gave {seen} of {length} messages")


async def _long_conversation(provider: Any, length: int) -> Work:
    id = (await provider.create_conversation(agent_id="agent")).id
    append = partial(provider.create_message, conversation_id=id, role="user", content="x" * 300)
    await many(length, lambda _: append())
    return partial(_walk, provider, id, length)


async def main(options: Namespace) -> None:
    rows = []
    for backend in options.backends:
        async with new_provider(backend) as provider:
            walks = {f"{n:,}": await _long_conversation(provider, n) for n in (10_000, 100_000)}
            short, long = (await medians(walks, options.rounds, seconds=0.1)).values()
        rows.append([TITLES[backend], duration(short), duration(long), f"{long / short:.1f}"])
    print_table("hosting.iter_history:", ["Provider", *walks, "ratio"], rows)
