"""`ci/pin`: resolve every dependency, for all platforms, into ci/constraints.txt."""

import os
import sys

from ci.support.environment import CONSTRAINTS, ROOT, run_or_exit

if __name__ == "__main__":
    os.chdir(ROOT)
    run_or_exit(
        *("uv", "pip", "compile", "pyproject.toml", "--all-extras", "--quiet"),
        *("--group=dev", "--group=mutate"),
        *("--universal", "--no-annotate", "--system-certs"),
        *("--custom-compile-command=ci/pin", f"--output-file={CONSTRAINTS}", *sys.argv[1:]),
    )
