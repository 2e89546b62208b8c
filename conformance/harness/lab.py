"""Running cases against one provider. Nothing here knows of pytest."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from conformance.harness.calls import CallLog, overlap
from conformance.harness.catalog import Case
from conformance.harness.clock import frozen_clock
from conformance.harness.factories import Target
from conformance.harness.flags import FLAGS, claimed_flags
from conformance.harness.outcomes import (
    CaseResult,
    Inconclusive,
    KitError,
    NotVerified,
    RuleFailure,
    SetupError,
)
from conformance.harness.processes.workers import Workers
from conformance.harness.settings import Settings
from conformance.harness.showing import printable, provider_traceback, show_error
from conformance.harness.stores import OpenStore
from conformance.harness.trial import Trial
from conformance.harness.watchdog import Watchdog
from conformance.interface import Capabilities

# A factory's first call may start a database server, or fetch its image.
_FIRST_OPENING_PATIENCE = 10


class Lab:
    """Use as a context manager. Entering it learns the capabilities, from an empty store."""

    capabilities: Capabilities

    def __init__(self, target: Target, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self.claimed: frozenset[str] = frozenset()
        self.workers = Workers(target.spec)
        self._watchdog = Watchdog(settings.timeout)
        self._notes: list[str] = []
        self._hanging_probes: set[str] = set()

    def __enter__(self) -> Lab:
        try:
            self._open_first_store()
        except BaseException:
            self._watchdog.close()
            raise
        return self

    def _open_first_store(self) -> None:
        log = CallLog()
        open_store = OpenStore(self.target, log, frozenset(FLAGS))
        try:
            with _explained(log):
                log.patience = _FIRST_OPENING_PATIENCE
                self.capabilities = self._watchdog.run(_ask_capabilities(open_store), log)
                self.claimed = claimed_flags(self.capabilities)
                log.patience = 1
                self._watchdog.run(open_store.providers[0].connect(), log)
                self._check_empty(open_store, log)
        finally:
            self._drop(open_store, log)  # A failure to disconnect is for the rules to report.

    def __exit__(self, *exc_info: object) -> None:
        self.workers.end_all()
        self._watchdog.close()

    def run(self, case: Case) -> CaseResult:
        """Raises `SetupError` if the store turns out to hold data."""
        if missing := sorted(case.needs - self.claimed):
            return CaseResult(case_id=case.id, outcome="not-claimed", notes=missing)
        self._notes = []
        try:
            if inspect.iscoroutinefunction(case.rule.test):
                with self.trial() as trial:
                    trial.run(case.rule.test(trial, *case.arguments))
            else:
                case.rule.test(self, *case.arguments)
        except RuleFailure as error:
            return CaseResult(case_id=case.id, outcome="failed", failure=error.failure)
        except NotVerified as reason:
            return CaseResult(case_id=case.id, outcome="not-verified", notes=[str(reason)])
        except Inconclusive as reason:
            return CaseResult(case_id=case.id, outcome="inconclusive", notes=[str(reason)])
        return CaseResult(case_id=case.id, outcome="passed", notes=self._notes)

    @contextmanager
    def trial(self, *, connect: bool = True) -> Iterator[Trial]:
        """A provider on a new store, under a frozen clock. Any error leaves as a `RuleFailure`.

        Without `connect` the store is untouched, and `check_empty` is the rule's to call.
        """
        with self._store() as (open_store, log), frozen_clock(log.remark) as clock:
            with _explained(log):
                self._watchdog.run(_open_first(open_store, connect), log)
                if connect:
                    self._check_empty(open_store, log)
                    log.recent.clear()
            trial = Trial(
                target=self.target,
                capabilities=self.capabilities,
                claimed=self.claimed,
                settings=self.settings,
                open_store=open_store,
                clock=clock,
                log=log,
                watchdog=self._watchdog,
                workers=self.workers,
                notes=self._notes,
            )
            try:
                with _explained(log):
                    yield trial
            finally:
                trial.stop_tasks()

    def check_empty(self, trial: Trial) -> None:
        """Raise `SetupError` if the trial's first provider, now connected, shows any data."""
        self._check_empty(trial.open_store, trial.log)

    def _check_empty(self, open_store: OpenStore, log: CallLog) -> None:
        for kind, seen in self._probe(open_store, log).items():
            if seen:
                open_store.holds_real_data = True
                raise SetupError(
                    f"a new store from {self.target.spec} already holds {kind}. The rules delete "
                    "and prune, so the kit has stopped without writing to it. Have the factory "
                    "keep each store's data apart, by store.name or under store.directory."
                )
            if seen is None and kind == "conversations":
                open_store.may_hold_real_data = open_store.providers[0].may_hold_real_data = True

    def _probe(self, open_store: OpenStore, log: CallLog) -> dict[str, bool | None]:
        """Whether each probe sees data. One that hangs is not tried again in this run."""
        probes = open_store.emptiness_probes(self.claimed)
        seen: dict[str, bool | None] = dict.fromkeys(probes)
        waiting = [kind for kind in probes if kind not in self._hanging_probes]
        begun: list[str] = []

        async def try_each() -> None:
            while waiting:
                begun.append(kind := waiting.pop(0))
                seen[kind] = await _sees_data(probes[kind])

        while waiting:
            try:
                self._watchdog.run(try_each(), log)
            except RuleFailure:
                self._hanging_probes.update(begun[-1:])
        return seen

    @contextmanager
    def _store(self) -> Iterator[tuple[OpenStore, CallLog]]:
        log = CallLog()
        open_store = OpenStore(self.target, log, self.claimed)
        try:
            yield open_store, log
        except BaseException:
            self.workers.end_all()  # One may be stuck in a call, and holding the store's locks.
            self._drop(open_store, log)  # What went wrong first is what the author needs.
            raise
        if failure := self._drop(open_store, log):
            self.workers.end_all()
            raise failure

    def _drop(self, open_store: OpenStore, log: CallLog) -> RuleFailure | None:
        """Take every step, whatever the others do, and return the first one's failure."""
        failures = []
        interrupt = None
        steps = [provider.disconnect for provider in open_store.providers]
        if open_store.has_drop_hook:
            steps.append(open_store.run_drop_hook)
        try:
            for step in steps:
                try:
                    with _explained(log):
                        self._watchdog.run(step(), log)
                except RuleFailure as failure:
                    failures.append(failure)
                except KeyboardInterrupt as error:
                    interrupt = error
        finally:
            self.workers.end_single_use()
            open_store.remove_directory()
            log.forget()
        if interrupt:
            raise interrupt
        return failures[0] if failures else None


async def _ask_capabilities(open_store: OpenStore) -> Capabilities:
    capabilities: Capabilities = (await open_store.build()).capabilities()
    return capabilities


async def _open_first(open_store: OpenStore, connect: bool) -> None:
    provider = await open_store.build()
    if connect:
        await provider.connect()


async def _sees_data(probe: Callable[[], Coroutine[Any, Any, object]]) -> bool | None:
    """`None` if the probe fails: that method's own rules say why, and the others still run."""
    try:
        return bool(await probe())
    except Exception:
        return None


@contextmanager
def _explained(log: CallLog) -> Iterator[None]:
    """Turn whatever goes wrong into a `RuleFailure` that holds the last calls."""
    try:
        yield
    except KitError, SetupError, NotVerified, Inconclusive:
        raise
    except (Exception, asyncio.CancelledError, SystemExit) as error:
        explained = error if isinstance(error, RuleFailure) else unexpected(error, log)
        failure = explained.failure
        failure.message = printable(failure.message)
        failure.calls = failure.calls or log.last_calls()
        failure.is_race = overlap(failure.calls)
        raise explained from None


def unexpected(error: BaseException, log: CallLog) -> RuleFailure:
    call = log.raiser_of(error)
    traceback = provider_traceback(error)
    if call is None:
        message = f"the rule could not use what the provider returned: {show_error(error)}"
        return RuleFailure(message, traceback=traceback)
    if isinstance(error, NotImplementedError):
        cause = f"`{call.method}` is not implemented"
        return RuleFailure(f"{cause}: {error}", cause=cause, traceback=traceback)
    return RuleFailure(
        f"{call.text} raised",
        expected="no error",
        actual=show_error(error),
        cause=f"`{call.method}` raises {type(error).__name__}",
        traceback=traceback,
    )
