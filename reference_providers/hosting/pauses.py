"""Storing a paused turn's state, or saying why the turn cannot pause."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from conformance.interface import (
    UNSET,
    Conversation,
    JsonObject,
    StorageLimitError,
    StorageProvider,
    UnsetType,
)
from reference_providers.base import checks
from reference_providers.hosting.limits import Limits
from reference_providers.hosting.lookup import require_conversation


@dataclass(frozen=True, kw_only=True)
class Pause:
    """What came of a pause. It is true when the state was stored."""

    conversation: Conversation | None = None
    warnings: list[JsonObject] = field(default_factory=list)
    """For the assistant message's `metadata["warnings"]`; empty when the state was stored."""

    def __bool__(self) -> bool:
        return self.conversation is not None


async def store_pause(
    provider: StorageProvider,
    limits: Limits,
    conversation_id: str,
    state: JsonObject,
    *,
    action_due_at: datetime | UnsetType | None = UNSET,
) -> Pause:
    """Replace the conversation's state or, if it would not fit, store nothing and warn.

    Any other failure is raised. `action_due_at` goes into the same write, on a provider that
    claims `action_deadlines`.
    """
    if not isinstance(state, dict):
        raise checks.wrong_type("state", state, "a dict")
    changes: dict[str, Any] = {"state": checks.json_object("state", state)}
    if action_due_at is not UNSET and provider.capabilities().action_deadlines:
        changes["action_due_at"] = action_due_at
    size = len(msgspec.json.encode(changes["state"]))
    reason = f"the limit is {limits.max_state_bytes}"
    if size <= limits.max_state_bytes:
        try:
            return Pause(
                conversation=await provider.update_conversation(conversation_id, **changes)
            )
        except StorageLimitError as refusal:
            # Only the provider knows its own measure, such as BSON. A refusal changes nothing.
            reason = f"the storage provider refused it: {refusal}"
    await require_conversation(provider, conversation_id)
    message = f"The turn was not paused. Its state is {size} bytes of JSON, and {reason}"
    return Pause(warnings=[{"code": "pause_state_too_large", "message": message}])
