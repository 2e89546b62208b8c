"""The deadline on each command."""

import asyncio
from contextlib import suppress

import pytest

from reference_providers.mongodb.deadline import Deadline


async def test_it_outlasts_a_swallowed_cancel():
    with pytest.raises(TimeoutError, match="no answer"), Deadline(0.01):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(5)
        await asyncio.sleep(5)
    assert asyncio.current_task().cancelling() == 0


async def test_a_callers_own_timeout_is_not_taken_for_it():
    with pytest.raises(TimeoutError) as raised:
        async with asyncio.timeout(0.01):
            with Deadline(5):
                await asyncio.sleep(5)
    assert not str(raised.value)
