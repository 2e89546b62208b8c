"""Running a command in the foreground, and ending with its status."""

import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from conformance.servers import ServerError, shared_run

_INTERRUPTED = 128 + signal.SIGINT


def run(*command: str | Path) -> int:
    """Run a command and return its status. After Ctrl-C, let it clean up before servers end."""
    with subprocess.Popen(command) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.wait()  # the terminal sent it the same signal
            raise


def pytest(*arguments: str, python: str | Path = sys.executable) -> int:
    return run(python, "-m", "pytest", *arguments)


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        with shared_run():
            sys.exit(main())
    except ServerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
