"""Each write of several commands, held or killed before each of them while another call runs."""

from datetime import timedelta

import pytest
import time_machine

from conformance import EventSummary, NewEvent, NotFoundError
from reference_providers.mongodb import files
from tests.mongodb.support import at_each_command, save, say, tomorrow

RUNNING = NewEvent(type="session.status_running")
IDLE = NewEvent(type="session.status_idle", data={"stop_reason": "done"})

CHILD_WRITES = {
    "message": lambda p, parent: say(p, parent.conversation_id),
    "file": lambda p, parent: save(p, conversation_id=parent.conversation_id),
    "file of a message": lambda p, parent: save(p, message_id=parent.id),
    "events": lambda p, parent: p.events.append(parent.conversation_id, [IDLE, IDLE]),
}


def new_conversation(provider):
    async def prepare():
        return (await provider.create_conversation(agent_id="a")).id

    return prepare


def new_family(provider):
    """A conversation with a child of each kind. Its message stands for it."""

    async def prepare():
        message = await say(provider, await new_conversation(provider)())
        await save(provider, message_id=message.id)
        await provider.events.append(message.conversation_id, [RUNNING])
        return message

    return prepare


def delete_family(provider):
    return lambda message: provider.delete_conversation(message.conversation_id)


def assert_done_or_not_found(outcome):
    assert isinstance(outcome, NotFoundError) or not isinstance(outcome, BaseException)


async def numbers(provider, id):
    return [event.seq for event in (await provider.events.list(id)).events]


@pytest.mark.parametrize("kind", CHILD_WRITES)
async def test_a_delete_inside_a_child_write_leaves_nothing(provider, other, raw, kind):
    writes = at_each_command(other, new_family(provider), lambda m: CHILD_WRITES[kind](other, m))
    async for message, write in writes:
        await delete_family(provider)(message)
        assert_done_or_not_found(await write.resume())
        assert raw.counts() == {}


async def test_child_writes_inside_a_delete_leave_nothing(provider, other, raw):
    async for message, delete in at_each_command(other, new_family(provider), delete_family(other)):
        for write in CHILD_WRITES.values():
            try:
                await write(provider, message)
            except NotFoundError:
                assert await provider.get_conversation(message.conversation_id) is None
        assert await delete.resume() is None
        assert raw.counts() == {}


async def test_a_task_deleted_inside_the_write_of_its_result(provider, other, raw):
    async for task, write in at_each_command(
        other,
        lambda: provider.create_task(agent_id="a", input=""),
        lambda task: other.create_task_result(task_id=task.id, content=""),
    ):
        await provider.delete_task(task.id)
        assert_done_or_not_found(await write.resume())
        assert raw.counts() == {}


async def test_a_message_deleted_inside_the_save_of_its_file(provider, other, conversation, raw):
    async for message, write in at_each_command(
        other, lambda: say(provider, conversation), lambda m: save(other, message_id=m.id)
    ):
        await provider.delete_message(message.id)
        outcome = await write.resume()
        assert_done_or_not_found(outcome)
        kept = [] if isinstance(outcome, NotFoundError) else [(outcome.id, None)]
        listed = (await provider.list_files(conversation)).data
        assert [(file.id, file.message_id) for file in listed] == kept
        for id, _ in kept:
            await provider.delete_file(id)
        assert raw.counts() == {"conversations": 1}


async def test_a_killed_delete_shows_no_empty_file_and_can_be_repeated(provider, other, raw):
    async for message, delete in at_each_command(other, new_family(provider), delete_family(other)):
        await delete.kill()
        for file in (await provider.list_files(message.conversation_id)).data:
            assert await provider.get_file_content(file.id) == b"bytes"
        await delete_family(provider)(message)
        assert raw.counts() == {}


async def test_a_killed_delete_of_a_large_file(provider, other, raw, monkeypatch):
    monkeypatch.setattr(files, "_BYTES_PER_DELETE", files.CHUNK_BYTES)
    content = b"x" * (3 * files.CHUNK_BYTES)
    async for file, delete in at_each_command(
        other, lambda: save(provider, content), lambda file: other.delete_file(file.id)
    ):
        await delete.kill()
        seen = await provider.get_file(file.id), await provider.get_file_content(file.id)
        assert seen in [(file, content), (None, None)]
        await provider.delete_file(file.id)
        assert raw.counts() == {}


async def test_a_killed_save_shows_no_file_without_content(provider, other):
    async for id, write in at_each_command(
        other, new_conversation(provider), lambda id: save(other, conversation_id=id)
    ):
        await write.kill()
        for file in (await provider.list_files(id)).data:
            assert await provider.get_file_content(file.id) == b"bytes"


class TestAnInterruptedAppend:
    @pytest.fixture
    def appends(self, provider, other):
        return at_each_command(
            other, new_conversation(provider), lambda id: other.events.append(id, [RUNNING, IDLE])
        )

    async def test_holds_up_nobody_and_leaves_no_hole(self, provider, appends):
        async for id, append in appends:
            [overtaking] = await provider.events.append(id, [RUNNING])
            assert await numbers(provider, id) == list(range(1, overtaking.seq + 1))
            _, last = await append.resume()
            assert await numbers(provider, id) == [1, 2, 3]
            assert await provider.events.summary([id]) == {
                id: EventSummary(last_seq=3, stop_reason="done" if last.seq == 3 else None)
            }

    async def test_when_killed_is_summarized_as_listed_and_then_whole_or_absent(
        self, provider, appends
    ):
        async for id, append in appends:
            await append.kill()
            listed = await numbers(provider, id)
            whole = {id: EventSummary(last_seq=2, stop_reason="done")}
            assert (listed, await provider.events.summary([id])) in [([], {}), ([1, 2], whole)]
            [later] = await provider.events.append(id, [NewEvent(type="t")])
            assert (later.seq, await numbers(provider, id)) in [(1, [1]), (3, [1, 2, 3])]

    async def test_revives_and_loses_nothing_around_a_prune(self, provider, appends):
        async for id, append in appends:
            pruned = await provider.events.prune(tomorrow())
            [overtaking] = await provider.events.append(id, [RUNNING])
            pruned += await provider.events.prune(tomorrow())
            batch = await append.resume()
            assert sorted(event.seq for event in [overtaking, *batch]) == [1, 2, 3]
            assert await numbers(provider, id) == list(range(overtaking.seq + 1, 4))
            assert pruned + await provider.events.prune(tomorrow()) == 3

    async def test_is_finished_though_its_caller_is_cancelled(self, provider, appends):
        async for id, append in appends:
            append.task.cancel()
            await append.resume()
            assert await numbers(provider, id) == [1, 2]


async def test_what_a_killed_append_staged_is_pruned_a_day_later(provider, other, raw):
    async for _, append in at_each_command(
        other, new_conversation(provider), lambda id: other.events.append(id, [IDLE])
    ):
        await append.kill()
    await provider.events.prune(tomorrow())
    assert raw["events"].count_documents({}) > 0
    with time_machine.travel(tomorrow() + timedelta(minutes=1)):
        assert await provider.events.prune(tomorrow()) == 0
    assert raw["events"].count_documents({}) == 0
