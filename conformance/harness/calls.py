"""The log of a trial's calls: what is still running, and what a failure shows."""

import asyncio
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf
from time import monotonic
from types import TracebackType
from typing import Self

from conformance.harness.outcomes import CallRecord
from conformance.harness.showing import shortened, show, show_error

_REMEMBERED = 48
_SHOWN = 8


class Call:
    """One call in flight or finished. It holds its values, and makes text only for a failure."""

    __slots__ = (
        "_log",
        "_shown",
        "args",
        "end",
        "error",
        "kwargs",
        "label",
        "method",
        "patience",
        "result",
        "start",
        "task",
    )

    def __init__(
        self,
        log: CallLog,
        method: str,
        args: Sequence[object],
        kwargs: Mapping[str, object],
        label: str,
    ) -> None:
        self._log = log
        self._shown: CallRecord | None = None
        self.method, self.args, self.kwargs, self.label = method, args, kwargs, label
        self.patience = log.patience
        self.result: object = None
        self.error: BaseException | None = None
        self.end: float | None = None

    def __enter__(self) -> Self:
        self.task = asyncio.current_task()
        self.start = monotonic()
        self._log.running.add(self)
        self._log.recent.append(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.end = monotonic()
        self._log.running.discard(self)
        if error is not None:
            self.error = error
            self._log.raised.append(self)

    @property
    def text(self) -> str:
        arguments = [show(value, 160) for value in self.args]
        arguments += [f"{name}={show(value, 160)}" for name, value in self.kwargs.items()]
        return f"{self.label}{self.method}({shortened(', '.join(arguments), 400)})"

    def record(self) -> CallRecord:
        if self._shown is not None:
            return self._shown
        if self.end is None:
            outcome = "has not returned"
        elif isinstance(self.error, asyncio.CancelledError):
            outcome = "was cancelled"
        elif self.error is not None:
            outcome = f"raised {show_error(self.error)}"
        else:
            outcome = f"-> {show(self.result)}"
        name = self.task.get_name() if self.task else ""
        record = CallRecord(
            call=self.text,
            outcome=outcome,
            actor="" if name.startswith("Task-") else name,
            start=self.start,
            end=self.end,
        )
        if self.end is not None:
            self._shown = record
        return record


class CallLog:
    def __init__(self) -> None:
        self.running: set[Call] = set()
        self.recent: deque[Call | CallRecord] = deque(maxlen=_REMEMBERED)
        self.raised: deque[Call] = deque(maxlen=_REMEMBERED)
        self.patience = 1.0
        """How many timeouts a call that starts now may take."""
        self.race_start = inf
        """When the latest race began. A failure shows it, as long as its calls are remembered."""

    def call(
        self,
        method: str,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        label: str = "",
    ) -> Call:
        """Use in a `with` around something that can hang, to have it timed and shown."""
        return Call(self, method, args, kwargs or {}, label)

    def remark(self, text: str) -> None:
        now = monotonic()
        self.recent.append(CallRecord(call=text, start=now, end=now))

    def fix_text(self) -> None:
        """Make the last calls' text now, because their values are about to be changed."""
        for entry in list(self.recent)[-_SHOWN:]:
            if isinstance(entry, Call):
                entry.record()

    def forget(self) -> None:
        """Free the calls' values now: they may be large, and a cycle holds them."""
        self.recent.clear()
        self.raised.clear()

    def raiser_of(self, error: BaseException) -> Call | None:
        return next((call for call in self.raised if call.error is error), None)

    def last_calls(self) -> list[CallRecord]:
        """The last few calls, reaching back far enough to show a race among them whole."""
        records = [entry.record() if isinstance(entry, Call) else entry for entry in self.recent]
        first = max(len(records) - _SHOWN, 0)
        for index in reversed(range(first)):
            end = records[index].end
            if end is None or end > min(records[first].start, self.race_start):
                first = index
        return records[first:]


def overlap(records: Sequence[CallRecord]) -> bool:
    calls = sorted((r for r in records if r.outcome is not None), key=lambda r: r.start)
    return any(
        earlier.end is None or earlier.end > later.start for earlier, later in pairwise(calls)
    )
