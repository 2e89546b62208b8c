"""What a server does with a provider. It works on any that conforms, whatever flags it claims."""

from reference_providers.base.configuration import ConfigurationError
from reference_providers.hosting.events import event_log, follow_events
from reference_providers.hosting.history import Window, iter_history, message_window
from reference_providers.hosting.limits import Limits, resolve_limits
from reference_providers.hosting.pauses import Pause, store_pause
from reference_providers.hosting.run import Run
from reference_providers.hosting.runs import (
    ConversationBusyError,
    hold_conversation,
    is_running,
    request_cancel,
)
from reference_providers.hosting.uploads import read_body, save_upload

__all__ = [
    "ConfigurationError",
    "ConversationBusyError",
    "Limits",
    "Pause",
    "Run",
    "Window",
    "event_log",
    "follow_events",
    "hold_conversation",
    "is_running",
    "iter_history",
    "message_window",
    "read_body",
    "request_cancel",
    "resolve_limits",
    "save_upload",
    "store_pause",
]
