"""A provider call as plain data, so that it can be kept, judged, or sent to another process."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Any

from conformance.harness.calls import CallLog
from conformance.harness.outcomes import CallRecord
from conformance.harness.watching import Provider


@dataclass(frozen=True)
class Request:
    method: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    async def send(self, provider: Provider) -> Any:
        return await provider.call(self.method, *self.args, **self.kwargs)

    async def timed(self, provider: Provider, actor: str) -> Exchange:
        start = monotonic()
        result = await self.send(provider)
        return Exchange(self, result, actor, start, monotonic())


def request(method: str, /, *args: Any, **kwargs: Any) -> Request:
    return Request(method, args, kwargs)


@dataclass(frozen=True)
class Exchange:
    """A call that returned. Its times are on the monotonic clock, which processes share."""

    request: Request
    result: Any
    actor: str
    start: float
    end: float

    def record(self) -> CallRecord:
        call = CallLog().call(self.request.method, self.request.args, self.request.kwargs)
        call.task, call.result, call.start, call.end = None, self.result, self.start, self.end
        record = call.record()
        record.actor = self.actor
        return record


def timeline(exchanges: Iterable[Exchange]) -> list[CallRecord]:
    return [each.record() for each in sorted(exchanges, key=lambda each: each.start)]
