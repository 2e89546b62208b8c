"""Records that share both time and `seq`: old ones, and those of two processes."""

from datetime import timedelta

import pytest
import time_machine

from tests.mongodb.support import NOON, say

# In the order written: the milliseconds after noon, and the `seq`.
PLACES = [(0, None)] * 3 + [(0, 5.0), (0, 5), (0, 5.0), (0, 6.0), (1, None), (1, None), (1, 2.0)]
IDS = list("qbxmazcykd")


def write_messages(raw):
    raw["messages"].insert_many(
        {"_id": id, "conversationId": "c", "createdAt": NOON + timedelta(milliseconds=ms)}
        | ({} if seq is None else {"seq": seq})
        for id, (ms, seq) in zip(IDS, PLACES, strict=True)
    )


async def assert_every_page_follows(provider, expected):
    async def page(**options):
        found = await provider.get_messages("c", **options)
        return [message.id for message in found.data], found.total

    for at, id in enumerate(expected):
        assert await page(offset=at, limit=2) == (expected[at : at + 2], 10)
        assert await page(offset=at, limit=2, order="desc") == (expected[::-1][at : at + 2], 10)
        after, before = expected[at + 1 :], expected[:at][::-1]
        for offset, limit in (0, 2), (1, 2), (0, 0):
            window, cut = {"offset": offset, "limit": limit}, slice(offset, offset + limit)
            assert await page(after=id, **window) == (after[cut], len(after))
            assert await page(before=id, order="desc", **window) == (before[cut], len(before))


async def test_messages_keep_the_order_they_were_written_in(provider, raw):
    write_messages(raw)
    await provider.update_message(IDS[0], content="x" * 100_000)
    await assert_every_page_follows(provider, IDS)


async def test_without_indexes_they_go_by_id(on_blank, blank):
    write_messages(blank)
    async with on_blank(auto_index=False) as provider:
        await assert_every_page_follows(provider, list("bqxamzckyd"))


@pytest.mark.parametrize("pinned", [True, False])
async def test_conversations_have_one_order_in_every_list(provider, raw, pinned):
    shared = {"agentId": "a", "userId": "u", "metadata": {"pinned": pinned}, "seq": 1.0}
    times = dict.fromkeys(["createdAt", "updatedAt", "actionDueAt"], NOON)
    raw["conversations"].insert_many({"_id": id} | shared | times for id in IDS)

    async def walk(**options):
        pages = [await provider.get_conversations(offset=n, limit=4, **options) for n in (0, 4, 8)]
        return [conversation.id for page in pages for conversation in page.data]

    ascending = await walk(order="asc")
    assert sorted(ascending) == sorted(IDS)
    assert await walk(action_due_before=NOON) == ascending
    for options in {"user_id": "u"}, {"agent_id": "a"}, {"order_by": "updated_at"}:
        for pinned_first in True, False:
            assert await walk(order="asc", pinned_first=pinned_first, **options) == ascending
            assert await walk(pinned_first=pinned_first, **options) == ascending[::-1]


async def test_a_clock_moved_back_keeps_insertion_order_among_ties(provider, conversation):
    written = []
    for hours in 0, 1, 0, -1, 0:
        with time_machine.travel(NOON + timedelta(hours=hours), tick=False):
            written.append(await say(provider, conversation))
    listed = (await provider.get_messages(conversation)).data
    assert listed == sorted(written, key=lambda message: message.created_at)


async def test_only_true_itself_is_pinned(provider):
    for value in True, [True], 1, "true", [[True]], {"pinned": True}:
        await provider.create_conversation(agent_id="a", metadata={"pinned": value})
    listed = (await provider.get_conversations(pinned_first=True)).data
    assert [repr(each.metadata["pinned"]) for each in listed] == [
        *("True", "{'pinned': True}", "[[True]]", "'true'", "1", "[True]")
    ]
