"""What each text, JSON and time field promises to hold. `writers` says how to write and read it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Field:
    name: str
    _: KW_ONLY
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Text(Field):
    longest: int | None = None
    """The code points that are always held; `None` if only the record's size bounds it."""
    empty: Literal["refused", "absent", "kept"] = "absent"
    holds_nul: bool = False


@dataclass(frozen=True)
class Json(Field):
    container: type[dict[Any, Any]] | type[list[Any]] = dict

    def around(self, members: dict[Any, Any]) -> Any:
        """The object as a value for this field: itself, or the one item of a list."""
        return members if self.container is dict else [members]


@dataclass(frozen=True)
class Time(Field):
    pass


type Fields = tuple[Field, ...]

METADATA, DATA, STATE, FILES = Json("metadata"), Json("data"), Json("state"), Json("files", list)
AGENT_ID, USER_ID = Text("agent_id", 255, "refused"), Text("user_id", 255)
TITLE, ROLE = Text("title", 500, holds_nul=True), Text("role", 50, "refused")
CONTENT, PARTS = Text("content", empty="kept", holds_nul=True), Json("content", list)
TASK_LABEL = Text("conversation_id", 64)
OWNER = Text("owner", 128, "refused")

CONVERSATION: Fields = (AGENT_ID, USER_ID, TITLE, METADATA, STATE)
CONVERSATION_CHANGES: Fields = (
    TITLE,
    METADATA,
    STATE,
    Time("action_due_at", needs=("action_deadlines",)),
)
MESSAGE: Fields = (
    ROLE,
    CONTENT,
    PARTS,
    Text("name", 255, holds_nul=True),
    Json("tool_calls", list),
    Text("tool_call_id", 255),
    FILES,
    METADATA,
)
MESSAGE_CHANGES: Fields = (CONTENT, PARTS, METADATA)
FILE: Fields = (
    Text("name", 500, "refused", holds_nul=True),
    Text("mime_type", 255, "refused"),
    USER_ID,
    Text("agent_id", 255),
    Time("expires_at", needs=("file_index",)),
    METADATA,
)
TASK: Fields = (
    AGENT_ID,
    Text("input", empty="kept", holds_nul=True),
    USER_ID,
    TASK_LABEL,
    Text("callback_url", 2000),
    FILES,
    METADATA,
)
TASK_CHANGES: Fields = (
    TASK_LABEL,
    Time("started_at"),
    Time("completed_at"),
    Text("error", holds_nul=True),
    METADATA,
)
COMMENT: Fields = (
    Text("id", 64, "kept"),
    Text("task_id", 64, "kept"),
    ROLE,
    Text("content", empty="kept"),
    METADATA,
    Time("created_at"),
)
RESULT: Fields = (CONTENT, FILES, METADATA, Json("usage"))
EVENT: Fields = (Text("type", 64, "refused"), DATA, Text("run_id", 64))
LEASE: Fields = (Text("key", 128, "refused"), OWNER, DATA)
LEASE_AGAIN: Fields = (DATA,)
LEASE_TAKEN_OVER: Fields = (OWNER, DATA)
