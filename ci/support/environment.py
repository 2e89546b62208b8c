"""The checkout's own virtual environment. This runs before it exists: standard library only."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONSTRAINTS = ROOT / "ci" / "constraints.txt"
PYPROJECT = ROOT / "pyproject.toml"
CACHE = ROOT / ".cache"


def run_or_exit(*command: str | Path) -> None:
    """Run a set-up command, which explains its own failure."""
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"This set-up step failed: {' '.join(map(str, command))}")


def prepare(group: str) -> Path:
    """Install the project and a dependency group at their pins, and return the `bin` folder."""
    environment = CACHE / f"python{sys.version_info.major}.{sys.version_info.minor}"
    # Empty files record what the environment was made for, and which groups it holds.
    origin = environment / _digest(f"{ROOT} {sys.base_prefix} {sys.version}".encode())
    pins = _digest(PYPROJECT.read_bytes() + CONSTRAINTS.read_bytes())
    installed = environment / f"{group}.{pins}.installed"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "environment.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not origin.exists():
            run_or_exit(sys.executable, "-m", "venv", "--clear", environment)
            origin.touch()
        if not installed.exists():
            print(f"Installing the {group} tools in {environment}", file=sys.stderr)
            # While pins are being rewritten, the old ones may contradict pyproject.toml.
            project = ["-c", str(CONSTRAINTS), "-e", f"{ROOT}[postgres,motor,containers]"]
            run_or_exit(
                *(environment / "bin" / "python", "-m", "pip", "install", "--quiet"),
                *("--disable-pip-version-check", f"--group={PYPROJECT}:{group}"),
                *(project if group != "pin" else []),
            )
            for record in environment.glob("*.installed"):
                if pins not in record.name:
                    record.unlink()
            installed.touch()
    return environment / "bin"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def main(group: str, module: str, *arguments: str) -> None:
    programs = prepare(group)
    os.environ["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))
    python = str(programs / "python")
    os.execv(python, [python, "-P", "-m", module, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
