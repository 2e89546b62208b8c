"""PgBouncer in transaction mode, with its other settings at their defaults."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from ci.support.databases import require_server, serving
from ci.support.programs import require_from_debian
from conformance.servers import postgres_url
from conformance.servers.kinds import POSTGRES
from conformance.servers.local import HOST, LocalServer


class LocalPgBouncer(LocalServer):
    """Stands before the PostgreSQL server at `url`."""

    title = "PgBouncer"
    _ready_text = "process up"

    def __init__(self, url: str) -> None:
        # It refuses to stay root, and changes user after reading its files.
        arguments = ["--user=nobody"] if os.geteuid() == 0 else []
        super().__init__(arguments, stop=signal.SIGQUIT, discard=signal.SIGKILL)
        self._upstream = urlsplit(url)

    @property
    def url(self) -> str:
        login, at, _ = self._upstream.netloc.rpartition("@")
        return self._upstream._replace(netloc=f"{login}{at}{HOST}:{self.port}", query="").geturl()

    def _prepare(self) -> None:
        login = (self._upstream.username or "", self._upstream.password or "")
        quoted = ('"{}"'.format(unquote(part).replace('"', '""')) for part in login)
        (self.directory / "users.txt").write_text(" ".join(quoted) + "\n")

    def _command(self) -> list[str]:
        settings = [
            "[databases]",
            f"* = host={self._upstream.hostname} port={self._upstream.port or 5432}",
            "[pgbouncer]",
            "pool_mode = transaction",
            f"listen_addr = {HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            f"auth_type = {'plain' if self._upstream.password else 'trust'}",
            "auth_file = users.txt",
            "max_client_conn = 300",
        ]
        (self.directory / "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        return ["pgbouncer", "pgbouncer.ini"]


@contextmanager
def serving_pgbouncer() -> Iterator[None]:
    require_from_debian("pgbouncer")
    require_server(POSTGRES)
    with LocalPgBouncer(postgres_url()) as pooler, serving(POSTGRES, pooler.url):
        yield
