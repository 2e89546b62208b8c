import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest


class Machine:
    """A place to run scripts outside this run: no URL given, no engine, and its own temp folder."""

    def __init__(self, folder):
        self.folder = folder
        self.temp = folder / "temp"
        self.temp.mkdir()
        self.engine_socket = folder / "engine.sock"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("CONFORMANCE_", "PYTEST_", "DOCKER_"))
        } | {"TMPDIR": str(self.temp), "DOCKER_HOST": f"unix://{self.engine_socket}"}
        self._processes = []

    def start(self, *arguments, **variables):
        process = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            env=self.environment | variables,
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def start_script(self, script, **variables):
        source = f"from conformance.servers import *\n{textwrap.dedent(script)}"
        return self.start("-c", source, **variables)

    def run_script(self, script, **variables):
        """What a script printed; it must succeed."""
        process = self.start_script(script, **variables)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output
        return output.strip()

    def leftovers(self):
        return sorted(path.name for path in self.temp.glob("conformance-*"))

    def close(self):
        for process in self._processes:
            with process:
                process.kill()


@pytest.fixture
def machine():
    # Not tmp_path: a socket's path must be short, and root's PostgreSQL must reach its folder.
    folder = Path(tempfile.mkdtemp(prefix="machine-", dir="/tmp"))
    folder.chmod(0o755)
    machine = Machine(folder)
    yield machine
    machine.close()
    shutil.rmtree(folder)
