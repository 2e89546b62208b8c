"""What a rule works with: a connected provider on a new store, the clock, and the checks."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any, NoReturn

from conformance.harness.calls import CallLog
from conformance.harness.clock import Clock
from conformance.harness.comparing import difference
from conformance.harness.factories import Target
from conformance.harness.flags import METHOD_FLAGS
from conformance.harness.outcomes import RuleFailure
from conformance.harness.processes.workers import Workers
from conformance.harness.settings import Settings
from conformance.harness.showing import provider_traceback, show, show_error
from conformance.harness.stores import OpenStore
from conformance.harness.watchdog import Watchdog
from conformance.harness.watching import Provider
from conformance.interface import Capabilities, StorageError


class Trial:
    def __init__(
        self,
        *,
        target: Target,
        capabilities: Capabilities,
        claimed: frozenset[str],
        settings: Settings,
        open_store: OpenStore,
        clock: Clock,
        log: CallLog,
        watchdog: Watchdog,
        workers: Workers,
        notes: list[str],
    ) -> None:
        self.target, self.capabilities, self.settings = target, capabilities, settings
        self.claimed, self.clock, self.log = claimed, clock, log
        self.store, self.workers = open_store.store, workers
        self.random = Random(settings.seed)
        self.provider: Provider = open_store.providers[0]
        self.open_store, self._watchdog, self._notes = open_store, watchdog, notes
        self._tasks: set[asyncio.Task[Any]] = set()

    # Providers

    def claims(self, *flags: str) -> bool:
        return self.claimed.issuperset(flags)

    def can_call(self, method: str) -> bool:
        """Whether the method is a core one, or its capability is claimed."""
        return method not in METHOD_FLAGS or self.claims(METHOD_FLAGS[method])

    def scaled[T](self, quick: T, standard: T, thorough: T) -> T:
        return (quick, standard, thorough)[self.settings.effort]

    async def another(self, *, connect: bool = True) -> Provider:
        """One more provider on this store: for `multi_instance`, or after a disconnect."""
        provider = await self.open_store.build()
        if connect:
            await provider.connect()
        return provider

    async def instances(self, count: int = 3) -> list[Provider]:
        """`count` providers to race through: separate objects if `multi_instance` is claimed."""
        if not self.claims("multi_instance"):
            return [self.provider] * count
        return [self.provider] + [await self.another() for _ in range(count - 1)]

    async def restart(self) -> Provider:
        """Disconnect every provider, and make a new one `self.provider`. Needs `persistent`."""
        for provider in self.open_store.providers:
            if provider.raw.is_connected():
                await provider.disconnect()
        self.provider = await self.another()
        return self.provider

    @property
    def counts_contents(self) -> bool:
        return self.open_store.counts_contents

    async def count_contents(self) -> int:
        """The file contents physically held. Ends the case as not verified if it cannot tell."""
        return await self.open_store.count_contents()

    # Running

    def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """For a plain test: run a coroutine to its end, under the timeout."""
        return self._watchdog.run(coroutine, self.log)

    def spawn[T](
        self, coroutine: Coroutine[Any, Any, T], name: str | None = None
    ) -> asyncio.Task[T]:
        """Start a task that does not outlive the trial. Its name labels its calls."""
        task = asyncio.create_task(coroutine, name=name)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def together[T](self, *coroutines: Coroutine[Any, Any, T]) -> list[T]:
        """Run them at once. All have ended before the first one's error is raised."""
        tasks = [self.spawn(each, f"caller {n}") for n, each in enumerate(coroutines, 1)]
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]

    def stop_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            self._watchdog.run(asyncio.wait(set(self._tasks), timeout=1), CallLog())
        self.log.running.clear()

    @contextmanager
    def patience(self, timeouts: float) -> Iterator[None]:
        """Give the calls in this block several timeouts each, because their job is large."""
        before, self.log.patience = self.log.patience, timeouts
        try:
            yield
        finally:
            self.log.patience = before

    # Reporting

    def remark(self, text: str) -> None:
        """Add a line to the call log. Do so before changing an argument or a result in place."""
        self.log.fix_text()
        self.log.remark(text)

    def verified_only(self, note: str) -> None:
        """Tell the author how far a pass goes, as when a limit is too large to try."""
        self._notes.append(note)

    # Checks

    def fail(self, message: str, *, expected: str, actual: str) -> NoReturn:
        raise RuleFailure(message, expected=expected, actual=actual)

    def equal(self, actual: object, expected: object) -> bool:
        return difference(actual, expected, self.claimed) is None

    def same(self, actual: object, expected: object, what: str) -> None:
        """Fail, naming the first place that differs, unless they are equal (see `difference`)."""
        if found := difference(actual, expected, self.claimed):
            where = f" at {found.path}" if found.path else ""
            self.fail(f"wrong value{where}: {what}", expected=found.expected, actual=found.actual)

    async def raises[E: StorageError](
        self,
        kinds: type[E] | tuple[type[E], ...],
        call: Awaitable[object],
        what: str | Callable[[], str],
    ) -> E:
        """Await a call that must raise one of these errors. `what` names the bad input."""
        names = " or ".join(k.__name__ for k in (kinds if isinstance(kinds, tuple) else (kinds,)))
        describe = what if callable(what) else lambda: what
        try:
            result = await call
        except kinds as error:
            return error
        except Exception as error:
            if isinstance(error, NotImplementedError) or self.log.raiser_of(error) is None:
                raise
            raise RuleFailure(
                f"wrong error for {describe()}",
                expected=f"conformance.{names}",
                actual=show_error(error),
                traceback=provider_traceback(error),
            ) from None
        self.fail(
            f"no error for {describe()}", expected=names, actual=f"it returned {show(result)}"
        )
