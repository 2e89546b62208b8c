"""The capability flags, and the methods, arguments and fields that belong to each."""

from conformance.interface import Capabilities, Conversation, FileRecord

FLAGS = tuple(name for name in Capabilities.__struct_fields__ if not name.startswith("max_"))

METHOD_FLAGS = {
    "update_conversation_if": "atomic_update",
    "list_files": "file_index",
    "purge_expired_files": "file_index",
    "events.append": "events",
    "events.list": "events",
    "events.summary": "events",
    "events.prune": "events",
    "acquire_lease": "leases",
    "renew_lease": "leases",
    "release_lease": "leases",
    "get_leases": "leases",
    "mark_lease_cancel": "leases",
    "list_expired_leases": "leases",
}

ARGUMENT_FLAGS = {
    "action_due_at": "action_deadlines",
    "action_due_before": "action_deadlines",
    "expires_at": "file_index",
    "pinned_first": "pinned_first",
}

FIELD_FLAGS: dict[tuple[type, str], str] = {
    (Conversation, "version"): "atomic_update",
    (Conversation, "action_due_at"): "action_deadlines",
    (FileRecord, "expires_at"): "file_index",
}


def claimed_flags(capabilities: Capabilities) -> frozenset[str]:
    return frozenset(flag for flag in FLAGS if getattr(capabilities, flag))
