"""MongoDB from local binaries."""

import shutil
import signal
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from conformance.servers.errors import MissingServerError, ServerError
from conformance.servers.local import HOST, PATIENCE_SECONDS, POLL_SECONDS, LocalServer

# mongod keeps a dropped collection's files open for a minute or more, and aborts when it can open
# no more. With a store for each case that takes seconds, so these make it let go within two.
EAGER_CLEANUP = (
    "--syncdelay=1",
    "--setParameter=minSnapshotHistoryWindowInSeconds=0",
    "--setParameter=wiredTigerFileHandleCloseIdleTime=1",
    "--setParameter=wiredTigerFileHandleCloseMinimum=1",
    "--setParameter=wiredTigerFileHandleCloseScanInterval=1",
)
_WITH_MOST_OPEN_FILES = ("/bin/sh", "-c", 'ulimit -n "$(ulimit -Hn)"; exec "$@"', "sh")
_REPLICA_SET = "conformance"


class LocalMongoDB(LocalServer):
    """MongoDB on loopback with its journal on: standalone, or a replica set of one member.

    `binaries` is the folder holding `mongod`; by default it is looked for on PATH.
    `arguments` are added to the server's command line. `eager_cleanup` checkpoints every second
    to close dropped files early; turn it off to measure a server with its default settings.
    """

    title = "MongoDB"
    _ready_text = "Waiting for connections"

    def __init__(
        self,
        replica_set: bool = False,
        *,
        binaries: Path | None = None,
        arguments: Sequence[str] = (),
        eager_cleanup: bool = True,
    ) -> None:
        arguments = [*EAGER_CLEANUP, *arguments] if eager_cleanup else arguments
        super().__init__(arguments, stop=signal.SIGTERM, discard=signal.SIGKILL)
        if replica_set and not find_spec("pymongo"):
            raise ServerError("Starting a replica set needs PyMongo: install the `mongodb` extra.")
        self._binaries = self.find_binaries(binaries)
        self._replica_set = replica_set

    @staticmethod
    def find_binaries(folder: Path | None = None) -> Path:
        """The folder given, else the first on PATH."""
        if mongod := shutil.which("mongod", path=folder):
            return Path(mongod).absolute().parent
        raise MissingServerError(f"mongod is not in {folder or 'PATH'}")

    @property
    def url(self) -> str:
        options = f"/?replicaSet={_REPLICA_SET}" if self._replica_set else ""
        return f"mongodb://{HOST}:{self.port}{options}"

    def _prepare(self) -> None:
        (self.directory / "data").mkdir()
        self._initiated = False

    def _command(self) -> list[str]:
        command = [
            *_WITH_MOST_OPEN_FILES,
            str(self._binaries / "mongod"),
            f"--dbpath={self.directory / 'data'}",
            f"--port={self.port}",
            f"--bind_ip={HOST}",
            "--nounixsocket",
            "--setParameter=diagnosticDataCollectionEnabled=false",
        ]
        if self._replica_set:
            command += [
                f"--replSet={_REPLICA_SET}",
                # A member otherwise lingers 15 seconds for clients to move to the others.
                "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
            ]
        return command

    def _settle(self) -> None:
        if not self._replica_set:
            return
        from pymongo import MongoClient

        deadline = time.monotonic() + PATIENCE_SECONDS
        client: MongoClient[dict[str, Any]] = MongoClient(HOST, self.port, directConnection=True)
        with client:
            if not self._initiated:
                members = [{"_id": 0, "host": f"{HOST}:{self.port}"}]
                client.admin.command("replSetInitiate", {"_id": _REPLICA_SET, "members": members})
                self._initiated = True
            while not client.admin.command("hello")["isWritablePrimary"]:
                if time.monotonic() > deadline:
                    raise ServerError("The MongoDB replica set did not elect its member.")
                time.sleep(POLL_SECONDS)
