"""A plugin that swaps the contract for a few quick rules, so that a whole run costs little."""

from pathlib import Path

import pytest

import conformance.rules
from conformance.harness.catalog import all_rules


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    patch.setattr(conformance.rules, "__path__", [str(Path(__file__).with_name("tiny_rules"))])
    all_rules.cache_clear()
    config.add_cleanup(patch.undo)
    config.add_cleanup(all_rules.cache_clear)
