"""What a script is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

START = datetime(2000, 1, 1, tzinfo=UTC)
"""Stands for the time at which a trial's clock starts."""


@dataclass(frozen=True)
class Ref:
    """Text that the provider chooses: a field of the record that the call `name` returned."""

    name: str
    field: str = "id"


@dataclass(frozen=True)
class Call:
    method: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    through: int = 0
    """Which of the connected provider objects is called."""
    name: str | None = None
    """What later steps call the record that this one creates."""


@dataclass(frozen=True)
class MoveClock:
    to: datetime


@dataclass(frozen=True)
class Restart:
    pass


type Step = Call | MoveClock | Restart


@dataclass(frozen=True)
class Prediction:
    step: Step
    outcome: Any = None
    """What the call returns, or the class of the error that it raises."""


class Undetermined(Exception):
    """The contract allows this call several results, so a script leaves it out."""


def substituted(value: Any, substitute: Callable[[Ref | datetime], Any]) -> Any:
    """A deep copy of the value, with each symbol replaced."""
    if isinstance(value, Ref | datetime):
        return substitute(value)
    if isinstance(value, Struct):
        return type(value)(**substituted(asdict(value), substitute))
    if isinstance(value, dict):
        return dict(substituted(list(value.items()), substitute))
    if isinstance(value, list | tuple):
        return type(value)(substituted(item, substitute) for item in value)
    return value
