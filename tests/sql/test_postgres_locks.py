"""Each race is staged: another client holds a lock until both sides are waiting."""

import asyncio
from datetime import UTC, datetime

import pytest

from conformance import NewEvent, NotFoundError, ValidationError
from reference_providers.postgres import pool

LATER = datetime(9999, 1, 1, tzinfo=UTC)
TABLES = ["conversations", "messages", "files", "file_contents", "events", "event_streams"]


@pytest.fixture
def database(postgres, monkeypatch):
    monkeypatch.setattr(pool, "_ATTEMPTS", 1)  # So that a deadlock shows.
    return postgres


@pytest.fixture
async def message(provider):
    """In a conversation with an event, and with a file that is the message's."""
    id = (await provider.create_conversation(agent_id="agent")).id
    made = await provider.create_message(conversation_id=id, role="user", content="")
    await save(provider, made, b"", expires_at=made.created_at)
    await provider.events.append(id, [NewEvent(type="t")])
    return made


def save(provider, message, content, **fields):
    return provider.save_file(
        name="f", mime_type="a/b", content=content, message_id=message.id, **fields
    )


CHILD_WRITES = {
    "message": lambda p, m: p.create_message(
        conversation_id=m.conversation_id, role="u", content=""
    ),
    "file": lambda p, m: save(p, m, b"x"),
    "large file": lambda p, m: save(p, m, bytes(5 << 20)),
    "events": lambda p, m: p.events.append(m.conversation_id, [NewEvent(type="t")]),
    "message deleted": lambda p, m: p.delete_message(m.id),
}
# What stops each of them once it has locked the conversation.
HURDLES = {
    "file": "SELECT FROM messages FOR UPDATE",
    "large file": "SELECT FROM messages FOR UPDATE",
    "events": "SELECT FROM event_streams FOR UPDATE",
    "message deleted": "SELECT FROM messages FOR UPDATE",
}


async def race(database, hurdle, first, second):
    async with database.holding(hurdle):
        calls = []
        for call in (first, second):
            calls.append(asyncio.create_task(call))
            await database.until_blocked(len(calls))
    return await asyncio.gather(*calls, return_exceptions=True)


async def leftovers(database):
    return [table for table in TABLES if await database.count(table)]


@pytest.mark.parametrize("child", HURDLES)
async def test_a_delete_sweeps_up_the_write_it_waited_for(database, provider, message, child):
    write = CHILD_WRITES[child](provider, message)
    delete = provider.delete_conversation(message.conversation_id)
    outcomes = await race(database, HURDLES[child], write, delete)
    assert not any(isinstance(outcome, Exception) for outcome in outcomes), outcomes
    assert await leftovers(database) == []


@pytest.mark.parametrize("child", CHILD_WRITES)
async def test_a_write_that_waited_for_a_delete_is_refused(database, provider, message, child):
    write = CHILD_WRITES[child](provider, message)
    delete = provider.delete_conversation(message.conversation_id)
    deleted, written = await race(database, "SELECT FROM files FOR UPDATE", delete, write)
    assert deleted is None
    assert written is None if child == "message deleted" else isinstance(written, NotFoundError)
    assert await leftovers(database) == []


async def test_purge_and_prune_skip_locked_rows(database, provider, message):
    async with database.holding("SELECT FROM files, events FOR UPDATE"):
        assert await provider.purge_expired_files(before=LATER) == 0
        assert await provider.events.prune(LATER) == 0
    assert await provider.purge_expired_files(before=LATER) == 1
    assert await provider.events.prune(LATER) == 1


async def test_an_append_follows_a_co_writer_who_holds_the_stream(database, provider, message):
    async with database.holding("SELECT FROM event_streams FOR UPDATE") as other:
        append = asyncio.create_task(CHILD_WRITES["events"](provider, message))
        await database.until_blocked(1)
        await other.execute(
            """INSERT INTO events SELECT conversation_id, 2, 't', '{}', NULL, now() FROM events;
            UPDATE event_streams SET last_seq = 2"""
        )
    assert [event.seq for event in await append] == [3]


async def test_an_asker_loses_to_a_co_writer_who_was_inserting_the_lease(database, provider):
    insert = "INSERT INTO leases (key, owner, expires_at) VALUES ('k', 'js', $1)"
    async with database.holding(insert, LATER):
        asking = asyncio.create_task(provider.acquire_lease(key="k", owner="python"))
        await database.until_blocked(1)
    attempt = await asking
    assert (attempt.acquired, attempt.lease.owner) == (False, "js")


@pytest.mark.parametrize("meanwhile", ["connect", "disconnect"])
async def test_a_deadlock_with_a_co_writer_is_tried_again(
    database, provider, message, monkeypatch, meanwhile
):
    monkeypatch.undo()
    share_the_stream = "SELECT FROM event_streams FOR SHARE"
    async with database.connect() as other, other.transaction():
        await other.execute("SET deadlock_timeout = '1min'")  # So that our side is the victim.
        # A waiter looks for a deadlock only once, so ours must be the wait that closes the cycle.
        # It waits for the stream's first holder, and only then for the co-writer.
        async with database.holding(share_the_stream):
            await other.execute(share_the_stream)
            append = asyncio.create_task(CHILD_WRITES["events"](provider, message))
            await database.until_blocked(1)
            locking = asyncio.create_task(
                other.execute(f"SELECT FROM {database.schema}.conversations FOR UPDATE")
            )
            await database.until_blocked(2)
            transition = asyncio.create_task(getattr(provider, meanwhile)())
        await locking
    assert [event.seq for event in await asyncio.wait_for(append, 20)] == [2]
    await transition


async def test_waiting_appends_share_a_commit_that_a_refused_one_does_not_spoil(
    database, provider, message
):
    async def append_together(*roles):
        fields = {"conversation_id": message.conversation_id, "content": ""}
        writes = [provider.create_message(role=role, **fields) for role in roles]
        return await asyncio.gather(*writes, return_exceptions=True)

    await append_together("a", "b", "c", "d")
    assert await database.sql(
        "SELECT count(DISTINCT xmin::text) AS commits FROM messages WHERE role <> 'user'"
    ) == [{"commits": 2}]
    await database.sql("ALTER TABLE messages ADD CHECK (role <> 'refused')")
    outcomes = await append_together("e", "f", "refused", "g")
    assert isinstance(outcomes[2], ValidationError)
    page = await provider.get_messages(message.conversation_id, after=message.id)
    assert [each.role for each in page.data] == list("abcdefg")
