"""What a failure's snippet calls, to run its calls outside pytest."""

import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from conformance.harness.factories import load_target
from conformance.harness.lab import Lab
from conformance.harness.outcomes import RuleFailure
from conformance.harness.settings import Settings
from conformance.harness.trial import Trial


def replay(spec: str, calls: Callable[[Trial], Coroutine[Any, Any, None]]) -> None:
    """Run the calls on a new store from `module:factory`. Exit with the failure, if any."""
    sys.path.insert(0, os.getcwd())  # The factory is found as in a run, wherever the file is.
    try:
        with Lab(load_target(spec), Settings()) as lab, lab.trial() as trial:
            trial.run(calls(trial))
    except RuleFailure as error:
        failure = error.failure
        parts = {
            "": failure.message,
            "expected: ": failure.expected,
            "actual:   ": failure.actual,
            "\n": failure.traceback,
        }
        sys.exit("\n".join(label + text for label, text in parts.items() if text))
    print("The provider did as expected.")
