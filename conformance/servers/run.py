"""One server of each kind for a whole run, started when first asked for."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from conformance.servers.errors import ServerError
from conformance.servers.kinds import MONGODB, POSTGRES, Kind
from conformance.servers.run_folder import RunFolder

RUN_VARIABLE = "CONFORMANCE_SERVERS_RUN"
_joining = threading.Lock()


def postgres_url() -> str:
    """The URL of this run's PostgreSQL server. The first call blocks while it starts.

    It is `CONFORMANCE_POSTGRES_URL` if set, else a container's, else a local server's.
    Raises ServerError if none of the three can be had.
    """
    return _url(POSTGRES)


def mongodb_url() -> str:
    """The URL of this run's MongoDB server. The first call blocks while it starts.

    It is `CONFORMANCE_MONGODB_URL` if set, else a container's, else a local server's.
    Raises ServerError if none of the three can be had.
    """
    return _url(MONGODB)


@contextmanager
def shared_run() -> Iterator[None]:
    """Share servers with every process started inside the block, and end them on leaving it.

    Nothing starts until a URL is asked for. Inside another run, this joins that run.
    """
    if _current_run() or sys.platform == "win32":
        yield
        return
    with RunFolder.owned() as folder:
        os.environ[RUN_VARIABLE] = str(folder.path)
        try:
            yield
        finally:
            os.environ.pop(RUN_VARIABLE, None)


def _url(kind: Kind) -> str:
    if given := kind.given_url():
        return given
    if sys.platform == "win32":
        raise kind.three_ways("not on Windows; use WSL", "not on Windows; use WSL")
    folder = _join_or_begin_run()
    answer = folder.read_answer(kind.name) or _ask_keeper(kind, folder)
    if "error" in answer:
        raise ServerError(answer["error"])
    return answer["url"]


def _current_run() -> RunFolder | None:
    path = os.environ.get(RUN_VARIABLE, "")
    return RunFolder(Path(path)) if os.path.isdir(path) else None


def _join_or_begin_run() -> RunFolder:
    """The current run; outside one, a new run that lasts as long as this process."""
    with _joining:
        while (folder := _current_run()) is None:
            run = ExitStack()
            run.enter_context(shared_run())
            atexit.register(run.close)
        return folder


def _ask_keeper(kind: Kind, folder: RunFolder) -> dict[str, str]:
    keeper = subprocess.run(
        [sys.executable, "-P", "-m", "conformance.servers.keeper", kind.name, folder.path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    )
    failure = f"The run ended, or starting {kind.local.title} failed.\n{keeper.stderr}".strip()
    return folder.read_answer(kind.name) or {"error": failure}
