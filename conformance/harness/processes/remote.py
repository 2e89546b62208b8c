"""Providers that live in worker processes, and races among them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from time import monotonic
from types import SimpleNamespace
from typing import Any, Self

from conformance.harness.processes.orders import Manner, Reply
from conformance.harness.processes.workers import Worker
from conformance.harness.racing.races import Contender, Race, Watcher
from conformance.harness.racing.requests import Request
from conformance.harness.trial import Trial
from conformance.harness.watching import RETURN_TYPES, Provider, Watched

# A process's first factory call and first connect may import a driver.
OPENING_SECONDS = 10.0
_SHORTEST_LEAD, _LONGEST_LEAD = 0.002, 0.03
_DAWDLE = 0.001
_TRIES_PER_CONTEST = 15


class Remote:
    """Stands in for the provider in a worker, and passes each call on to it."""

    def __init__(self, trial: Trial, worker: Worker) -> None:
        self._trial, self.worker = trial, worker
        self._is_connected = False
        self.next_manner: Manner | None = None
        self.mannered_reply: Reply | None = None
        """The reply to the call that `next_manner` was for."""
        self.events = SimpleNamespace()
        for method in RETURN_TYPES:
            owner = self.events if "." in method else self
            setattr(owner, method.rpartition(".")[2], partial(self._call, method))

    def is_connected(self) -> bool:
        return self._is_connected and self.worker.is_alive

    def send(self, request: Request, manner: Manner) -> asyncio.Future[Reply]:
        now = self._trial.clock.now
        return asyncio.wrap_future(self.worker.ask("call", request=request, now=now, manner=manner))

    async def _call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method == "disconnect" and not self.worker.is_alive:
            return None
        manner, self.next_manner = self.next_manner, None
        reply = await self.send(Request(method, args, kwargs), manner or Manner())
        if manner:
            self.mannered_reply = reply
        result = self.worker.result_of(reply, method)
        if method in ("connect", "disconnect"):
            self._is_connected = method == "connect"
        return result


async def providers_in(
    t: Trial, workers: Sequence[Worker], *, connect: bool = True
) -> list[Provider]:
    """A provider on the trial's store in each worker. Its `raw` is a `Remote`."""
    for worker in workers:
        await worker.ready()
    providers: list[Provider] = []
    # One by one: calling a factory in several processes at once is not what is on trial here.
    for number, worker in enumerate(workers, 1):
        providers.append(await _build(t, worker, f"process{number}."))
    if connect:
        with opening_patience(t):
            await t.together(*(provider.connect() for provider in providers))
    return providers


def opening_patience(t: Trial) -> AbstractContextManager[None]:
    return t.patience(max(OPENING_SECONDS / t.settings.timeout, 1))


async def _build(t: Trial, worker: Worker, label: str) -> Provider:
    opening = worker.ask(
        "open",
        name=t.store.name,
        directory=t.store.directory,
        start=t.clock.start,
        now=t.clock.now,
        claimed=t.claimed,
        label=label,
    )
    with opening_patience(t), t.log.call("factory", label=label):
        worker.result_of(await asyncio.wrap_future(opening), "the factory's call")
    provider = Watched(Remote(t, worker), t.log, t.claimed, label)
    provider.may_hold_real_data = t.open_store.may_hold_real_data
    t.open_store.providers.append(provider)
    return provider


class Starter:
    """Releases processes together, round after round, until enough rounds were real contests.

    A round counts only if one process began its call before the earliest had finished. So a busy
    machine makes the race longer, not weaker. `in_lockstep` is for long calls, whose window may be
    any small part of them: all are slowed alike, and a round counts only if two began together.
    """

    def __init__(self, contests: int, *, in_lockstep: bool = False) -> None:
        self._in_lockstep = in_lockstep
        self._wanted, self._contests = contests, 0
        self._lead = _SHORTEST_LEAD
        self._round = 0
        self._slow_call = 0.0

    def wants_another(self) -> bool:
        return self._contests < self._wanted and self._round < self._wanted * _TRIES_PER_CONTEST

    def report_to(self, t: Trial) -> None:
        if self._contests < self._wanted:
            t.verified_only(
                f"calls from different processes overlapped in only {self._contests} "
                f"of {self._round} rounds on this machine"
            )

    def arm(self, t: Trial, remotes: Sequence[Remote]) -> None:
        """Time each process's next call. In turn: all alike, all slowed, and one slowed."""
        release, style = monotonic() + self._lead, 1 if self._in_lockstep else self._round % 3
        slow = remotes[self._round // 3 % len(remotes)]
        for remote in remotes:
            is_late = style == 2 and remote is not slow
            remote.mannered_reply = None
            remote.next_manner = Manner(
                not_before=release + is_late * t.random.uniform(0, self._slow_call),
                dawdle=_DAWDLE if style and not is_late else 0.0,
                stall=_DAWDLE * self._in_lockstep,
            )

    def tally(self, remotes: Sequence[Remote]) -> None:
        replies = (remote.mannered_reply for remote in remotes)
        first, second, *_ = sorted(filter(None, replies), key=lambda reply: reply.start)
        if self._round % 3 == 1:
            self._slow_call = min(first.end - first.start, _LONGEST_LEAD)
        is_contest = second.start < (first.start + _DAWDLE if self._in_lockstep else first.end)
        self._contests += is_contest
        self._round += 1
        lead = self._lead * (0.8 if is_contest else 1.5)
        self._lead = min(max(lead, _SHORTEST_LEAD), _LONGEST_LEAD)


class ProcessRace(Race):
    """A `Race` whose callers are spread over the crew's processes."""

    def __init__(self, trial: Trial, objects: Sequence[Provider], callers: int) -> None:
        super().__init__(trial, objects, callers)
        self._remotes: list[Remote] = [each.raw for each in objects]
        # Two callers must meet in the right order, where any two of a crowd need only meet.
        self._starter = Starter(trial.scaled(3, 12 if callers == 2 else 8, 150))

    @classmethod
    async def among(cls, trial: Trial, callers: int) -> Self:
        return cls(trial, await providers_in(trial, trial.workers.crew()[:callers]), callers)

    def rounds(self) -> Iterator[list[Provider]]:
        while self._starter.wants_another():
            self.number += 1
            yield [self._objects[n % len(self._objects)] for n in range(self._callers)]
        self._starter.report_to(self._trial)

    async def run(self, *contenders: Contender, watcher: Watcher | None = None) -> list[Any]:
        self._starter.arm(self._trial, self._remotes)
        results = await super().run(*contenders, watcher=watcher)
        self._starter.tally(self._remotes)
        return results
