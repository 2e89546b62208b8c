"""Connecting, which every provider takes from the base class."""

import asyncio

from conformance import UnavailableError
from reference_providers import MemoryProvider


class DownAtFirst(MemoryProvider):
    attempts = 0

    async def _open(self):
        self.attempts += 1
        await asyncio.sleep(0)
        if self.attempts <= 2:
            raise UnavailableError(f"no answer to attempt {self.attempts}")


async def test_callers_who_connect_at_once_wait_for_one_attempt_and_later_ones_try_anew():
    provider = DownAtFirst()

    async def outcomes():
        callers = [provider.connect() for _ in range(3)]
        return list(map(repr, await asyncio.gather(*callers, return_exceptions=True)))

    assert await outcomes() == ["UnavailableError('no answer to attempt 1')"] * 3
    assert await outcomes() == ["UnavailableError('no answer to attempt 2')"] * 3
    assert await outcomes() == ["None"] * 3
    assert (provider.attempts, provider.is_connected()) == (3, True)


async def test_a_cancelled_attempt_leaves_the_next_caller_its_own():
    provider = DownAtFirst()
    provider.attempts = 2
    first, second = [asyncio.create_task(provider.connect()) for _ in range(2)]
    await asyncio.sleep(0)
    first.cancel()
    await second
    assert (first.cancelled(), provider.attempts, provider.is_connected()) == (True, 4, True)
