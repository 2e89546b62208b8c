"""What the kit and its worker processes say to each other, as pickles on a pair of pipes."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

from conformance.harness.outcomes import Failure

READY = 0
"""The number of the reply that a worker sends unasked, once it has imported the factory."""


@dataclass(frozen=True, kw_only=True)
class Manner:
    """How a worker makes one provider call."""

    not_before: float = 0.0
    """On the monotonic clock, which the processes of one machine share."""
    dawdle: float = 0.0
    """The seconds for which the process stands still at each await, as on a busy machine."""
    stall: float = 0.0
    """The same, after each slow C function: for windows that hold no await."""
    stop_at_await: int | None = None
    """The call goes no further than this await, and is answered as `stopped`."""
    die_after: float | None = None
    """The process dies this many seconds into the call, or when it returns if that is sooner."""


@dataclass(frozen=True)
class Order:
    """Call the method `action` of the worker's `Guest`."""

    number: int
    action: str
    arguments: Mapping[str, Any]


@dataclass(kw_only=True)
class Reply:
    result: Any = None
    failure: Failure | None = None
    refusal: type[Exception] | None = None
    """The contract's error, if that is what `failure` describes: a rule may be expecting it."""
    stopped: bool = False
    lost: bool = False
    """The process ended without answering."""
    awaits: int = 0
    start: float = 0.0
    end: float = 0.0

    @property
    def returned(self) -> bool:
        return not (self.failure or self.stopped or self.lost)


def write(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
