"""Run one suite in the current environment."""

import asyncio
import sys
from importlib import import_module

from ci.benchmarks.options import parse

if __name__ == "__main__":
    options = parse(sys.argv[1:])
    asyncio.run(import_module(f"ci.benchmarks.{options.suite}").main(options))
