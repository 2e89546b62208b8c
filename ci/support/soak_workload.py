"""A mixed workload that removes all it makes, so that any growth is a leak."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from conformance.interface import NewEvent, NotFoundError
from reference_providers import BaseStorageProvider

_TEXT = "word " * 60


async def live_one_conversation(provider: BaseStorageProvider, user: str) -> None:
    """From creation to deletion, with a refused call and a cancelled one on the way."""
    conversation = await provider.create_conversation(agent_id="soak", user_id=user)
    await provider.acquire_lease(key=conversation.id, owner=user)
    await _talk(provider, conversation.id)
    await _attach_files(provider, conversation.id)
    await _run_task(provider, conversation.id)
    await _go_wrong(provider, conversation.id)
    await provider.get_conversations(user_id=user, pinned_first=True)
    await provider.renew_lease(key=conversation.id, owner=user)
    await provider.release_lease(key=conversation.id, owner=user)
    await provider.delete_conversation(conversation.id)


async def _talk(provider: BaseStorageProvider, id: str) -> None:
    for role in ("user", "assistant"):
        await provider.create_message(conversation_id=id, role=role, content=_TEXT)
        await provider.events.append(id, [NewEvent(type="text", data={"text": _TEXT})] * 3)
    await provider.get_messages(id)
    await provider.events.list(id)
    await provider.events.summary([id])
    updated = await provider.update_conversation(id, title="Soak")
    await provider.update_conversation_if(id, updated.version, state={"notes": [_TEXT] * 30})


async def _attach_files(provider: BaseStorageProvider, id: str) -> None:
    now = datetime.now(UTC)
    file = await provider.save_file(
        name="upload.bin",
        mime_type="application/octet-stream",
        content=bytes(50_000),
        conversation_id=id,
        expires_at=now,
    )
    await provider.get_file_content(file.id)
    await provider.list_files(id)
    await provider.purge_expired_files(before=now + timedelta(seconds=1))


async def _run_task(provider: BaseStorageProvider, id: str) -> None:
    task = await provider.create_task(agent_id="soak", input=_TEXT, conversation_id=id)
    await provider.update_task(task.id, status="completed")
    await provider.create_task_result(task_id=task.id, content=_TEXT)
    await provider.delete_task(task.id)


async def _go_wrong(provider: BaseStorageProvider, id: str) -> None:
    with suppress(NotFoundError):
        await provider.create_message(conversation_id=f"{id}-gone", role="user", content=_TEXT)
    with suppress(TimeoutError):
        async with asyncio.timeout(0.0002):
            await provider.create_message(conversation_id=id, role="user", content=_TEXT)
