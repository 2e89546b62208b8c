"""Three MongoDB servers that hold an election only when told to, so no slow moment causes one."""

import os
import signal
from contextlib import ExitStack, contextmanager, suppress

from pymongo import MongoClient
from pymongo.errors import ConnectionFailure, OperationFailure

from conformance.servers import LocalMongoDB
from tests.servers.probes import eventually

_NAME = "trio"
_SETTINGS = {
    "electionTimeoutMillis": 600_000,
    "heartbeatIntervalMillis": 200,
    "catchUpTimeoutMillis": 200,  # Or a winner waits ten seconds to hear from a frozen member.
}


class ReplicaSet:
    def __enter__(self):
        with ExitStack() as cleanup:
            self._members = [
                cleanup.enter_context(
                    LocalMongoDB(arguments=[f"--replSet={_NAME}"], eager_cleanup=False)
                )
                for _ in range(3)
            ]
            hosts = [f"127.0.0.1:{member.port}" for member in self._members]
            self.url = f"mongodb://{','.join(hosts)}/?replicaSet={_NAME}"
            configuration = {
                "_id": _NAME,
                "members": [{"_id": n, "host": host} for n, host in enumerate(hosts)],
                "settings": _SETTINGS,
            }
            _ask(self._members[0], "replSetInitiate", configuration)
            self.primary = None
            assert eventually(lambda: all(_ask(m, "hello")["secondary"] for m in self._members))
            self.elect_another()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    @property
    def secondaries(self):
        return [member for member in self._members if member is not self.primary]

    def elect_another(self):
        assert eventually(self._hold_an_election)
        assert eventually(lambda: _ask(self.primary, "hello")["isWritablePrimary"])

    def _hold_an_election(self):
        """A member that lags behind loses, so each is asked in turn."""
        for member in self.secondaries:
            with suppress(ConnectionFailure, OperationFailure):
                _ask(member, "replSetStepUp")
                self.primary = member
                return True
        return False


@contextmanager
def frozen(*members):
    for member in members:
        os.kill(member.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for member in members:
            os.kill(member.pid, signal.SIGCONT)


def _ask(member, *command):
    with MongoClient(member.url, directConnection=True) as client:
        return client.admin.command(*command)
