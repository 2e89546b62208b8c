"""The history iterator and the window."""

import asyncio
from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
import time_machine

from conformance import NotFoundError, ValidationError
from reference_providers.hosting import history, iter_history, message_window, resolve_limits
from tests.hosting.doubles import Intercepted
from tests.hosting.marks import on


@pytest.fixture
def clock():
    """Frozen, so that all messages share a millisecond until it is shifted."""
    with time_machine.travel(datetime.now(UTC), tick=False) as clock:
        yield clock


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(history, "_FIRST_PAGE", 3)


@pytest.fixture
def add(provider, conversation):
    async def add(count):
        new = {"conversation_id": conversation, "role": "user", "content": ""}
        return [(await provider.create_message(**new)).id for _ in range(count)]

    return add


async def test_every_window_has_the_right_messages_and_flags(provider, conversation, add, clock):
    ids = await add(4)
    limits = resolve_limits(provider)
    cursors = [{}, *({side: id} for side in ("before", "after") for id in ids)]
    for cursor, limit, order in product(cursors, range(6), ("asc", "desc")):
        if "after" in cursor:
            start = ids.index(cursor["after"]) + 1
            end = min(start + limit, len(ids))
        else:
            end = ids.index(cursor["before"]) if cursor else len(ids)
            start = max(end - limit, 0)
        window = await message_window(
            provider, limits, conversation, limit=limit, order=order, **cursor
        )
        assert [each.id for each in window.messages] == ids[start:end][
            :: 1 if order == "asc" else -1
        ]
        assert (window.has_more_before, window.has_more_after) == (start > 0, end < len(ids))
        assert (window.limit, window.order) == (limit, order)


@on("flagless")
async def test_a_window_has_the_default_size_and_no_more_than_the_largest(
    provider, conversation, add
):
    limits = resolve_limits(provider, message_page_size=2, max_page_size=3)
    empty = await message_window(provider, limits, conversation)
    assert (empty.messages, empty.has_more_before, empty.has_more_after) == ([], False, False)
    ids = await add(5)
    for asked, applied in [(None, 2), (10**30, 3)]:
        window = await message_window(provider, limits, conversation, limit=asked)
        assert ([each.id for each in window.messages], window.limit) == (ids[-applied:], applied)


@on("flagless")
async def test_a_bad_window_is_refused(provider, conversation, add):
    [id], limits = await add(1), resolve_limits(provider)
    for bad in [{"limit": -1}, {"limit": True}, {"order": "up"}, {"before": id, "after": id}]:
        with pytest.raises(ValidationError):
            await message_window(provider, limits, conversation, **bad)
    for unknown in [{"before": "gone"}, {"after": ""}]:
        with pytest.raises(NotFoundError):
            await message_window(provider, limits, conversation, **unknown)


@pytest.mark.usefixtures("clock", "small_pages")
class TestHistory:
    async def test_it_gives_what_was_there_while_more_is_added(self, provider, conversation, add):
        assert [each async for each in iter_history(provider, conversation)] == []
        ids, given = await add(9), []
        async for message in iter_history(provider, conversation):
            given.append(message.id)
            await add(2)
        assert given == ids

    async def test_it_survives_the_deletion_of_every_cursor(
        self, provider, conversation, add, clock
    ):
        ids, given = await add(5), []
        clock.shift(1)
        ids += await add(5)
        async for message in iter_history(provider, conversation):
            given.append(message.id)
            if len(given) % 3 == 0:
                await provider.delete_message(message.id)
        assert given == ids

    async def test_it_ends_when_its_last_message_is_deleted(
        self, provider, conversation, add, clock
    ):
        ids, given = await add(7), []
        clock.shift(1)
        async for message in iter_history(provider, conversation):
            given.append(message.id)
            await provider.delete_message(ids[-1])
            await add(1)
        assert given == ids[:-1]

    async def test_it_ends_when_the_conversation_is_deleted(self, provider, conversation, add):
        ids, given = await add(7), []
        async for message in iter_history(provider, conversation):
            given.append(message.id)
            await provider.delete_conversation(conversation)
        assert given == ids[:3]

    @on("flagless")
    async def test_a_writer_whose_clock_is_behind_cannot_keep_it_going(
        self, provider, conversation, add, clock
    ):
        ids, given = await add(4), []
        clock.shift(1)
        ids += await add(1)
        clock.shift(timedelta(seconds=-1))
        async for message in iter_history(provider, conversation):
            given.append(message.id)
            await add(1)
            assert len(given) < 1000
        assert [id for id in given if id in ids] == ids
        assert len(set(given)) == len(given)


async def test_the_history_is_whole_beside_concurrent_writers(
    provider, conversation, add, small_pages
):
    ids = await add(20)
    messages = iter_history(provider, conversation)
    given = [(await anext(messages)).id]
    writers = asyncio.gather(*(add(5) for _ in range(4)))
    given += [message.id async for message in messages]
    await writers
    assert given == ids


@on("memory")
async def test_pages_grow_where_counting_costs_so_that_work_is_in_step_with_length(
    provider, conversation, add, monkeypatch
):
    async def walk(length, cost_to_count_a_row):
        """The work, in rows read, and the largest page. The clock shows the work so far."""
        work, sizes = [], []

        async def record(call):
            page = await call()
            sizes.append(len(page.data))
            work.append(len(page.data) + page.total * cost_to_count_a_row)
            return page

        monkeypatch.setattr(history, "perf_counter", lambda: sum(work))
        counting = Intercepted(provider, get_messages=record)
        assert sum([1 async for _ in iter_history(counting, conversation)]) == length
        return sum(work), max(sizes)

    await add(10_000)
    short = {cost: (await walk(10_000, cost))[0] for cost in (0, 0.01, 1)}
    await add(90_000)
    for cost, largest_page in {0: 1000, 0.01: 12_500, 1: 12_500}.items():
        work, largest = await walk(100_000, cost)
        assert work <= 15 * short[cost]
        assert largest == largest_page
