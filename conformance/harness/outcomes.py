"""How a case ends. Results are plain printable data, so that they cross process borders."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

type Outcome = Literal["passed", "failed", "not-claimed", "not-verified", "inconclusive"]


class CallRecord(Struct, kw_only=True):
    """One provider call as text. With no `outcome` it is a remark, such as a clock move."""

    call: str
    outcome: str | None = None
    actor: str = ""
    start: float = 0.0
    end: float | None = None
    """Seconds on the monotonic clock, like `start`; `None` if the call never returned."""


class Failure(Struct, kw_only=True):
    message: str
    expected: str | None = None
    actual: str | None = None
    cause: str | None = None
    """What many failures may share, such as "`get_tasks` is not implemented"."""
    traceback: str | None = None
    calls: list[CallRecord] = field(default_factory=list)
    is_race: bool = False
    """Whether `calls` overlap in time, and are best shown as a timeline."""
    snippet: str | None = None
    """Runnable Python that shows the failure."""


class CaseResult(Struct, kw_only=True):
    case_id: str
    outcome: Outcome
    failure: Failure | None = None
    notes: list[str] = field(default_factory=list)
    """Why it was not verified or inconclusive, or how far a pass goes."""


class RuleFailure(AssertionError):
    """The provider broke the rule. The trial adds the last calls, unless `calls` is given."""

    def __init__(
        self,
        message: str,
        *,
        expected: str | None = None,
        actual: str | None = None,
        cause: str | None = None,
        traceback: str | None = None,
        calls: Sequence[CallRecord] = (),
        snippet: str | None = None,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(
            message=message,
            expected=expected,
            actual=actual,
            cause=cause,
            traceback=traceback,
            calls=list(calls),
            snippet=snippet,
        )


class NotVerified(Exception):
    """The factory does not give the kit what this rule needs. The run can still conform."""


class Inconclusive(Exception):
    """The rule could not tell right from wrong, so the run is incomplete."""


class SetupError(Exception):
    """The run cannot go on: the factory is wrong, or its store holds data."""


class KitError(Exception):
    """A mistake in the kit itself, never the provider's."""
