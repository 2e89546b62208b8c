"""`BaseStorageProvider`: the checks, ids and normalisation, written once for every provider."""

from reference_providers.base.events import Events
from reference_providers.base.files import Files
from reference_providers.base.leases import Leases, decide_lease
from reference_providers.base.queries import (
    UNBOUNDED,
    Changes,
    ConversationQuery,
    EventQuery,
    ListQuery,
    MessageQuery,
    Rows,
)
from reference_providers.base.tasks import Tasks

__all__ = [
    "UNBOUNDED",
    "BaseStorageProvider",
    "Changes",
    "ConversationQuery",
    "EventQuery",
    "ListQuery",
    "MessageQuery",
    "Rows",
    "decide_lease",
]


class BaseStorageProvider(Files, Tasks, Events, Leases):
    """A provider with everything but the storage. A subclass fills in the hooks.

    A hook is called only while connected, with checked arguments: plain JSON values, UTC times
    cut to milliseconds, and ids and filters that are never empty and hold no U+0000. The records
    that pass in and out of a hook go to the caller, so it stores copies and returns copies.
    """
