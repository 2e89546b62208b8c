"""PostgreSQL from local binaries."""

import base64
import hashlib
import hmac
import os
import re
import secrets
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from conformance.servers.errors import MissingServerError, ServerError
from conformance.servers.local import HOST, LocalServer

# Debian, Red Hat and Homebrew keep the server's programs off PATH.
PACKAGE_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)
_NOBODY = 65534
_AS_NOBODY: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
_SEEM_NOBODY = ["unshare", f"--map-user={_NOBODY}", f"--map-group={_NOBODY}"]


class LocalPostgres(LocalServer):
    """PostgreSQL on loopback, with a random password and its default, durable settings.

    `binaries` is the folder holding `initdb` and `postgres`; by default it is looked for.
    `arguments` are added to the server's command line, such as `["-c", "work_mem=64MB"]`.
    """

    title = "PostgreSQL"
    _ready_text = "database system is ready to accept connections"

    def __init__(self, *, binaries: Path | None = None, arguments: Sequence[str] = ()) -> None:
        super().__init__(arguments, stop=signal.SIGINT, discard=signal.SIGQUIT)
        self._binaries = self.find_binaries(binaries)
        self._password = secrets.token_hex(16)
        # PostgreSQL refuses to run as root, so root runs it as nobody. Where nobody cannot reach
        # the programs (under /root, say), a user namespace gives root another user id instead.
        is_root = os.geteuid() == 0
        self._as_nobody = is_root and _nobody_reaches(self._binaries / "initdb")
        self._launcher = _namespace_for(self._binaries) if is_root and not self._as_nobody else []

    def __exit__(self, *exception: object) -> None:
        try:
            # A killed server leaves its shared memory behind, and only the next start frees it.
            if (self.directory / "data" / "postmaster.pid").exists():
                self.start()
        finally:
            super().__exit__(*exception)

    @staticmethod
    def find_binaries(folder: Path | None = None) -> Path:
        """The folder given, else the first on PATH, else the newest that a package installed."""
        packaged = [found for pattern in PACKAGE_FOLDERS for found in Path("/").glob(pattern)]
        packaged.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", str(path))])
        for candidate in [folder] if folder else [*map(Path, os.get_exec_path()), *packaged[::-1]]:
            if initdb := shutil.which("initdb", path=candidate):
                binaries = Path(initdb).resolve().parent
                # A client-only installation can hold initdb without the server.
                if (binaries / "postgres").exists():
                    return binaries
        raise MissingServerError(f"initdb and postgres are not in {folder or 'PATH'}")

    @property
    def url(self) -> str:
        return f"postgresql://postgres:{self._password}@{HOST}:{self.port}/postgres"

    def _parent(self) -> str:
        usual = super()._parent()
        return "/tmp" if self._as_nobody and not _nobody_reaches(Path(usual)) else usual

    def _process_options(self) -> dict[str, Any]:
        # PGPORT, PGDATA and the like describe the user's own server.
        inherited = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        return {"env": inherited | {"LC_ALL": "C"}, **(_AS_NOBODY if self._as_nobody else {})}

    def _prepare(self) -> None:
        verifier = self.directory / "verifier"
        verifier.write_text(_scram_verifier(self._password))
        if self._as_nobody:
            for path in (verifier, self.directory):
                os.chown(path, _NOBODY, _NOBODY)
        initdb = subprocess.Popen(
            [
                *self._program("initdb"),
                *("--username=postgres", "--auth=scram-sha-256", "--pwfile=verifier"),
                *("--encoding=UTF8", "--locale=C", "--no-sync"),
            ],
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            **self._process_options(),
        )
        # Discarded like the server, it waits for its child. Killed, it would leave that writing.
        self._watch(initdb)
        complaint = initdb.communicate()[1].decode(errors="replace").strip()
        self._watch(None)
        if initdb.returncode:
            raise ServerError(f"PostgreSQL's initdb failed:\n{complaint}")

    def _command(self) -> list[str]:
        return [
            *self._program("postgres"),
            f"--port={self.port}",
            f"--listen_addresses={HOST}",
            "--unix_socket_directories=",
            # Races open many pools, in every worker.
            "--max_connections=300",
        ]

    def _program(self, name: str) -> list[str]:
        return [*self._launcher, str(self._binaries / name), "-D", str(self.directory / "data")]


def _nobody_reaches(path: Path) -> bool:
    test = ["/bin/sh", "-c", 'test -x "$0"', str(path)]
    return subprocess.run(test, **_AS_NOBODY).returncode == 0


def _namespace_for(binaries: Path) -> list[str]:
    trial = [*_SEEM_NOBODY, str(binaries / "postgres"), "--version"]
    if shutil.which("unshare") and subprocess.run(trial, capture_output=True).returncode == 0:
        return _SEEM_NOBODY
    raise ServerError(
        f"PostgreSQL does not run as root, and no other user can reach {binaries}. "
        "Install it in a folder that all users can read, or run as another user."
    )


def _scram_verifier(password: str) -> str:
    """The stored form of a password (RFC 5802), hashed once.

    A random password needs no stretching, and the usual 4,096 rounds slow every connection.
    """
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    parts = (base64.b64encode(part).decode() for part in (salt, stored_key, server_key))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*parts)
