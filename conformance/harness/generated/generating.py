"""Running Hypothesis for a rule: repeatably, and without touching the user's folder or profiles.

Importing this module imports Hypothesis, which is slow, so rules import it when they run.
"""

import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import monotonic
from typing import Any
from unittest.mock import patch

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, configuration
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test
from hypothesis.strategies import SearchStrategy

from conformance.harness.lab import Lab
from conformance.harness.outcomes import RuleFailure
from conformance.harness.settings import Settings

SHRINKING_SECONDS = 10.0


class _Stop(BaseException):
    """Ends a search at once. Hypothesis would shrink and replay an `Exception`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def search[T](
    lab: Lab, strategy: SearchStrategy[T], check: Callable[[T], object], *, examples: int
) -> None:
    """Call `check` on generated values, and raise the `RuleFailure` of the smallest that fails."""
    failures: list[RuleFailure] = []
    stop_at = float("inf")
    outer_random = random.getstate()

    @hypothesis.seed(lab.settings.seed)
    @_hypothesis_settings(examples, Phase.generate, Phase.shrink)
    @hypothesis.given(strategy)
    def attempt(value: T) -> None:
        nonlocal stop_at, outer_random
        started = monotonic()
        if started > stop_at:
            raise _Stop(failures[-1])
        # Hypothesis reseeds `random` for each value, so ids drawn from it would repeat.
        random.setstate(outer_random)
        try:
            check(value)
        except RuleFailure as failure:
            failures[:] = [failure]
            stop_at = min(stop_at, started + SHRINKING_SECONDS)
            raise
        except Exception as error:
            raise _Stop(error) from None
        finally:
            outer_random = random.getstate()

    try:
        with _isolated(), suppress(RuleFailure, Flaky):
            attempt()
    except _Stop as stop:
        if not isinstance(stop.error, RuleFailure):
            raise stop.error from None
    finally:
        random.setstate(outer_random)
    if failures:
        raise replayable(failures[-1], lab.settings)


def run_machine(
    build: Callable[[], RuleBasedStateMachine], *, seed: int, runs: int, steps: int
) -> None:
    """Run a state machine that only records its steps, and so has nothing to shrink."""
    settings = _hypothesis_settings(runs, Phase.generate, steps=steps)
    # `seed` marks the function that it is given. Any callable will do, despite the annotation.
    seeded: Any = hypothesis.seed(seed)(lambda: build())
    with _isolated():
        run_state_machine_as_test(seeded, settings=settings)


def replayable(error: RuleFailure, settings: Settings) -> RuleFailure:
    """The failure, saying which options generate it again."""
    options = f"--conformance-seed={settings.seed} --conformance-effort={settings.effort}"
    error.failure.message += f" (generated; {options} replays it)"
    return error


def _hypothesis_settings(examples: int, *phases: Phase, steps: int = 1) -> hypothesis.settings:
    # A setting that is left out would come from the user's profile.
    return hypothesis.settings(
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        max_examples=examples,
        phases=phases,
        print_blob=False,
        report_multiple_bugs=False,
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )


@contextmanager
def _isolated() -> Iterator[None]:
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="conformance_hypothesis_"))
        users_home: Any = configuration.storage_directory(intent_to_write=False)
        # Newer versions wrap the path in an object.
        stack.callback(
            configuration.set_hypothesis_home_dir, getattr(users_home, "path", users_home)
        )
        configuration.set_hypothesis_home_dir(home)
        # Hypothesis mixes in literals from the user's loaded modules. Values would then depend on
        # what is imported, and could be a password. It has no setting for this, only internals.
        with suppress(ImportError, AttributeError):
            from hypothesis.internal.conjecture import providers
            from hypothesis.internal.constants_ast import Constants

            stack.enter_context(patch.object(providers, "_get_local_constants", Constants))
            providers.CONSTANTS_CACHE.cache.clear()
            stack.callback(providers.CONSTANTS_CACHE.cache.clear)
        yield
