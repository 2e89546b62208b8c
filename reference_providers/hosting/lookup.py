"""The check that a conversation exists, for the calls that the provider cannot check itself."""

from conformance.interface import StorageProvider
from reference_providers.base.lifecycle import not_found


async def require_conversation(provider: StorageProvider, conversation_id: str) -> None:
    if await provider.get_conversation(conversation_id) is None:
        raise not_found("conversation", conversation_id)
