"""Limits at startup, and the uploads and pauses that they bound."""

from datetime import UTC, datetime

import pytest

from conformance import NotFoundError, StorageLimitError, UnavailableError, ValidationError
from reference_providers import MemoryProvider
from reference_providers.hosting import (
    ConfigurationError,
    Limits,
    resolve_limits,
    save_upload,
    store_pause,
)
from tests.hosting.doubles import SMALLEST_LIMIT, Flagless, Intercepted
from tests.hosting.marks import on

MIB = 1024 * 1024
FILE = {"name": "a.txt", "mime_type": "text/plain"}
DUE = datetime(2030, 1, 1, tzinfo=UTC)


def test_the_defaults_give_way_to_smaller_ceilings():
    assert resolve_limits(MemoryProvider()) == Limits(
        max_file_size=10 * MIB, max_state_bytes=2**53 - 1, message_page_size=100, max_page_size=200
    )
    assert resolve_limits(Flagless(), max_page_size=50) == Limits(
        max_file_size=SMALLEST_LIMIT,
        max_state_bytes=SMALLEST_LIMIT,
        message_page_size=50,
        max_page_size=50,
    )


async def test_a_limit_may_reach_the_providers_but_not_pass_it(provider):
    holds = provider.capabilities()
    ceilings = {
        "max_file_size": holds.max_file_bytes,
        "max_state_bytes": holds.max_state_bytes,
        "message_page_size": 200,
    }
    for option, ceiling in ceilings.items():
        assert getattr(resolve_limits(provider, **{option: ceiling}), option) == ceiling
        with pytest.raises(ConfigurationError, match=f"{option} is {ceiling + 1}.* {ceiling} "):
            resolve_limits(provider, **{option: ceiling + 1})


@pytest.mark.parametrize("option", Limits.__annotations__)
def test_a_limit_is_a_positive_int(option):
    for value in (0, -1, 1.5, "10", True):
        with pytest.raises(ConfigurationError, match=option):
            resolve_limits(Flagless(), **{option: value})


async def stream(chunks):
    for chunk in chunks:
        yield chunk


async def test_an_upload_of_exactly_the_limit_is_saved(provider, conversation):
    limits = resolve_limits(provider, max_file_size=4)
    for content in (b"abcd", stream([b"ab", b"", b"cd"])):
        file = await save_upload(provider, limits, content, conversation_id=conversation, **FILE)
        assert (file.size, file.conversation_id) == (4, conversation)
        assert await provider.get_file_content(file.id) == b"abcd"


@pytest.mark.parametrize("content", [b"abcde", bytearray(5), memoryview(bytes(8)).cast("q")])
async def test_an_upload_over_the_limit_never_reaches_the_provider(content):
    unconnected = Flagless()
    with pytest.raises(StorageLimitError, match="the limit is 4"):
        await save_upload(
            unconnected, resolve_limits(unconnected, max_file_size=4), content, **FILE
        )


@pytest.mark.parametrize(("declared_size", "chunks_read"), [(None, 3), (1, 3), (5, 0)])
async def test_an_oversized_stream_is_read_no_further_than_needed(declared_size, chunks_read):
    unconnected, chunks = Flagless(), iter([b"ab"] * 100)
    limits = resolve_limits(unconnected, max_file_size=4)
    with pytest.raises(StorageLimitError):
        await save_upload(unconnected, limits, stream(chunks), declared_size=declared_size, **FILE)
    assert len(list(chunks)) == 100 - chunks_read


async def test_text_is_not_an_upload():
    with pytest.raises(ValidationError, match="content must be bytes"):
        await save_upload(Flagless(), resolve_limits(Flagless()), "text", **FILE)


async def assert_not_paused(provider, limits, conversation, state):
    before = await provider.get_conversation(conversation)
    pause = await store_pause(provider, limits, conversation, state, action_due_at=DUE)
    assert not pause
    assert [warning["code"] for warning in pause.warnings] == ["pause_state_too_large"]
    assert await provider.get_conversation(conversation) == before
    return pause


async def test_a_pause_is_stored_up_to_the_last_byte_of_the_limit(provider, conversation):
    limits = resolve_limits(provider, max_state_bytes=len('{"a":"éé"}'.encode()))
    refused = await assert_not_paused(provider, limits, conversation, {"a": "éé!"})
    assert "13 bytes of JSON, and the limit is 12" in refused.warnings[0]["message"]
    message = await provider.create_message(
        conversation_id=conversation,
        role="assistant",
        content="",
        metadata={"warnings": refused.warnings},
    )
    assert message.metadata == {"warnings": refused.warnings}

    pause = await store_pause(provider, limits, conversation, {"a": "éé"}, action_due_at=DUE)
    assert pause and pause.warnings == []
    assert pause.conversation == await provider.get_conversation(conversation)
    assert pause.conversation.state == {"a": "éé"}
    if provider.capabilities().action_deadlines:
        assert pause.conversation.action_due_at == DUE


@on("flagless")
async def test_a_pause_is_held_to_the_providers_limit_by_default(provider, conversation):
    state = {"a": "x" * SMALLEST_LIMIT}
    await assert_not_paused(provider, resolve_limits(provider), conversation, state)


@on("mongodb")
async def test_a_pause_that_fits_as_json_but_not_as_bson_is_not_stored(provider, conversation):
    state = {"numbers": [0.5] * 1_000_000}  # 4 MB of JSON, and 16 MB of BSON.
    pause = await assert_not_paused(provider, resolve_limits(provider), conversation, state)
    assert "the storage provider refused it" in pause.warnings[0]["message"]


async def test_a_pause_that_fails_for_another_reason_is_an_error(provider, conversation):
    async def unavailable(call):
        raise UnavailableError("down")

    limits = resolve_limits(provider, max_state_bytes=20)
    for state in ({}, {"large": "x" * 20}):
        with pytest.raises(NotFoundError):
            await store_pause(provider, limits, "gone", state)
    for state in (None, [], {"large": "x" * 20, "a": {1}}):
        with pytest.raises(ValidationError):
            await store_pause(provider, limits, conversation, state)
    failing = Intercepted(provider, update_conversation=unavailable)
    with pytest.raises(UnavailableError):
        await store_pause(failing, limits, conversation, {})
