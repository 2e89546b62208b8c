"""An author's folder, with a provider in `mymodule.py`, and pytest run there."""

import json
import shutil
from pathlib import Path
from textwrap import dedent

# Loaded now, because pytester forgets what an in-process run imports.
import tomlkit  # noqa: F401

import conformance.plugin.activation
import conformance.report.pages  # noqa: F401
from tests.providers.plain import core

ROOT = Path(__file__).parents[2]
PROVIDER = "--provider=mymodule:factory"
TINY_CATALOG = ("-p", "tests.plugin.tiny_catalog")
# Loading every installed plugin would double the cost of a run.
ONLY_OUR_PLUGINS = ("--disable-plugin-autoload", "-p", "conformance", "-p", "xdist")
CASES = 17
"""In the tiny catalog, at the standard effort."""

LOSES_TITLES = """
    async def create_conversation(self, *, title=None, **fields):
        return await super().create_conversation(**fields)
"""
LOSES_A_RACE = """
    async def create_task(self, **fields):
        seen = dict(self.tasks)
        await asyncio.sleep(0)
        self.tasks = seen
        return await super().create_task(**fields)
"""

_MODULE = """
import asyncio, dataclasses, logging, os, sys, threading, time, warnings
import pytest
from conformance import Capabilities
from plain import PlainProvider

class Mine(PlainProvider):
    '''A right provider, but for what follows.'''
{methods}

def factory(store):
    provider = Mine()
    store.count_contents_with(lambda: len(provider.contents))
    return provider

def right():
    return PlainProvider()

{rest}
"""


class Project:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        shutil.copy(core.__file__, self.path / "plain.py")
        self.provider()

    def provider(self, methods="", rest=""):
        self.write("mymodule.py", _MODULE.format(methods=methods, rest=dedent(rest)))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)
        return path

    def pytest(self, *arguments):
        """In this process, on the tiny catalog."""
        return self.pytester.runpytest_inprocess(*ONLY_OUR_PLUGINS, *TINY_CATALOG, *arguments)

    def certify(self, *arguments):
        return self.pytest(PROVIDER, *arguments)

    def certify_apart(self, *arguments):
        """The same in a process of its own."""
        arguments = (*ONLY_OUR_PLUGINS, *TINY_CATALOG, PROVIDER, *arguments)
        return self.pytester.runpytest_subprocess(*arguments, timeout=60)

    def json(self, name="report.json"):
        return json.loads((self.path / name).read_text(encoding="utf-8"))


def verdicts(result):
    starts = ("CONFORMS", "DOES NOT CONFORM", "INCOMPLETE")
    return [line.partition(":")[0] for line in result.outlines if line.startswith(starts)]


def ending(result):
    """The exit status, and the one verdict."""
    (verdict,) = verdicts(result)
    return int(result.ret), verdict


def output(result):
    return f"{result.stdout}\n{result.stderr}"
