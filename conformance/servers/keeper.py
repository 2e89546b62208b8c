"""The process that holds one server for a run: `python -m conformance.servers.keeper KIND FOLDER`.

The worker or child that first asks for a server may end long before the run does, or be killed,
so it cannot own the server. The keeper outlives it, and ends when the run's owner lets go.
"""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from conformance.servers.errors import ServerError
from conformance.servers.kinds import KINDS, Kind
from conformance.servers.run_folder import KEEPERS_LOCK, RunFolder


def keep(kind: Kind, folder: RunFolder) -> None:
    with folder.locked(KEEPERS_LOCK, shared=True), ExitStack() as server:
        with folder.locked(f"{kind.name}.lock"):
            if folder.read_answer(kind.name):
                return
            _exit_with_owner(folder)
            folder.write_answer(kind.name, _start(kind, server))
        _release_asker()
        while True:
            time.sleep(1)


def _start(kind: Kind, server: ExitStack) -> dict[str, str]:
    try:
        return {"url": kind.start(server)}
    except ServerError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"{kind.local.title} did not start: {type(error).__name__}: {error}"}


def _exit_with_owner(folder: RunFolder) -> None:
    """Unwind the main thread when the run ends, even in the middle of a slow start."""
    main_thread = threading.get_ident()

    def unwind(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit()

    def watch() -> None:
        folder.wait_for_end()
        folder.remove()  # an owner that was killed cannot
        signal.pthread_kill(main_thread, signal.SIGTERM)

    signal.signal(signal.SIGTERM, unwind)
    threading.Thread(target=watch, daemon=True).start()


def _release_asker() -> None:
    """Close the pipe that the asking process is reading, which tells it the answer is there."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, sys.stderr.fileno())


if __name__ == "__main__":
    # Forking leaves the asker no child to wait for.
    if os.fork() == 0:
        keep(KINDS[sys.argv[1]], RunFolder(Path(sys.argv[2])))
