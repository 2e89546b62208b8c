"""A server process on loopback, with its data in a temporary folder."""

import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

from conformance.servers.errors import ServerError

HOST = "127.0.0.1"
PATIENCE_SECONDS = 60
POLL_SECONDS = 0.01

# Reads the server's current process id, a line at a time. Its input ends when the process that
# owns the server does, however that happens, so even SIGKILL leaves nothing behind.
_GUARD_SCRIPT = """
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -s "$1" "$pid"; sleep 1; fi
rm -rf "$2"
"""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class LocalServer(ABC):
    """Entering starts the server; leaving ends it and removes its data.

    In between, `stop`, `kill` and `start` keep the port and the data.
    """

    title: ClassVar[str]
    _ready_text: ClassVar[str]

    def __init__(
        self, arguments: Sequence[str], *, stop: signal.Signals, discard: signal.Signals
    ) -> None:
        """`stop` shuts the server down cleanly; `discard` ends it at once and frees all it held."""
        self.port = 0
        self._stop_signal = stop
        self._discard_signal = discard
        self._arguments = list(arguments)
        self._process: subprocess.Popen[bytes] | None = None

    @property
    @abstractmethod
    def url(self) -> str: ...

    @property
    def pid(self) -> int | None:
        """The server's process id while it runs."""
        return self._process.pid if self._process else None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            name = f"conformance-{self.title.lower()}-{secrets.token_hex(8)}"
            self.directory = Path(self._parent(), name)
            # The guard is there before the folder and after it, so no interruption leaves one.
            self._guard = cleanup.enter_context(self._start_guard())
            cleanup.callback(self._guard.kill)
            cleanup.callback(shutil.rmtree, self.directory, ignore_errors=True)
            cleanup.callback(self._discard)
            self.directory.mkdir(mode=0o700)
            self._prepare()
            self._launch(keep_port=False)
            self._settle()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        """Start again after `stop` or `kill`, and wait until the server takes writes."""
        if not self.port:
            raise ServerError(f"Start it by entering it: `with {type(self).__name__}() as server`.")
        if self._process is None:
            self._launch(keep_port=True)
            self._settle()

    def stop(self) -> None:
        """Shut down cleanly, as an operator would, and wait for the end."""
        self._end(self._stop_signal)

    def kill(self) -> None:
        """End the server with SIGKILL, so that the next `start` is a crash recovery."""
        self._end(signal.SIGKILL)

    @abstractmethod
    def _prepare(self) -> None:
        """Fill `directory` with what the first start needs."""

    @abstractmethod
    def _command(self) -> list[str]: ...

    def _settle(self) -> None:  # noqa: B027 - optional
        """Wait for whatever else must happen between listening and taking writes."""

    def _parent(self) -> str:
        return tempfile.gettempdir()

    def _process_options(self) -> dict[str, Any]:
        return {}

    def _start_guard(self) -> subprocess.Popen[bytes]:
        signal_name = self._discard_signal.name.removeprefix("SIG")
        return subprocess.Popen(
            ["/bin/sh", "-c", _GUARD_SCRIPT, "guard", signal_name, self.directory],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": "/bin:/usr/bin"},
            start_new_session=True,
        )

    def _watch(self, process: subprocess.Popen[bytes] | None) -> None:
        self._process = process
        assert self._guard.stdin is not None
        self._guard.stdin.write(f"{self.pid or ''}\n".encode())

    def _launch(self, *, keep_port: bool) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if not keep_port:
                self.port = free_port()
            log = self._try_launch(deadline)
            if self._process is not None:
                return
            # Another program took the port, or a killed server's children still hold its memory.
            if " in use" not in log or time.monotonic() > deadline:
                ending = "\n".join(log.splitlines()[-15:])
                raise ServerError(f"{self.title} did not start. Its log ends:\n{ending}")
            time.sleep(10 * POLL_SECONDS)

    def _try_launch(self, deadline: float) -> str:
        """Run the server until it is ready or has failed, and return its log."""
        log_path = self.directory / "server.log"
        log_path.unlink(missing_ok=True)
        with log_path.open("xb") as output:
            process = subprocess.Popen(
                [*self._command(), *self._arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=self.directory,
                # Ctrl-C must not reach the server: stores are still to be dropped on it.
                start_new_session=True,
                **self._process_options(),
            )
        self._watch(process)
        while True:
            failed = process.poll() is not None or time.monotonic() > deadline
            log = log_path.read_text(errors="replace")
            if failed:
                self._discard()
            if failed or self._ready_text in log:
                return log
            time.sleep(POLL_SECONDS)

    def _discard(self) -> None:
        self._end(self._discard_signal)

    def _end(self, how: signal.Signals) -> None:
        if self._process is None:
            return
        self._process.send_signal(how)
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._watch(None)
