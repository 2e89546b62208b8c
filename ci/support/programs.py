"""Programs that are not Python packages: use those the machine has, and fetch the others."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

from ci.support.environment import run_or_exit

CONDA_PINS = {"postgresql": "18.6", "mongodb": "8.3.7", "actionlint": "1.7.12"}
# Each Debian package, with the names its program goes by.
DEBIAN_PROGRAMS = {
    "openssl": ["openssl"],
    "pgbouncer": ["pgbouncer"],
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
}


def cache_folder() -> Path:
    if chosen := os.getenv("CONFORMANCE_CACHE"):
        return Path(chosen).expanduser().resolve()
    # Root runs PostgreSQL as another user, who cannot enter root's home.
    usual = "/var/cache" if os.geteuid() == 0 else os.getenv("XDG_CACHE_HOME") or "~/.cache"
    return Path(usual).expanduser() / "agent-storage-conformance"


def fetch(package: str, version: str | None = None) -> Path:
    """Install a conda-forge package in the cache, once, and return its `bin` folder."""
    version = version or CONDA_PINS[package]
    cache = cache_folder()
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / f"{package}-{version}"
    with (cache / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Fetching {package} {version} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_install(f"{package} {version}.*", prefix))
            except Exception as error:  # rattler's errors share no base class
                sys.exit(f"Could not fetch {package} {version} from conda-forge: {error}")
            (prefix / "complete").touch()
    return prefix / "bin"


async def _install(spec: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.parent / "downloads"
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records,
        prefix,
        cache_dir=downloads / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )


def add_to_path(folder: Path, *, first: bool = False) -> None:
    folders = [str(folder), *os.get_exec_path()] if first else [*os.get_exec_path(), str(folder)]
    os.environ["PATH"] = os.pathsep.join(folders)


def require_from_debian(package: str) -> None:
    """Make sure that a program of DEBIAN_PROGRAMS is on PATH."""
    add_to_path(Path("/usr/sbin"))
    if any(map(shutil.which, DEBIAN_PROGRAMS[package])):
        return
    if not shutil.which("apt-get"):
        sys.exit(f"The tests need {package}. Install it, and put it on PATH.")
    print(f"The tests need {package}: installing it with apt-get", file=sys.stderr)
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    apt_get = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run_or_exit(*apt_get, "update")
    run_or_exit(*apt_get, "install", "--no-install-recommends", package)
