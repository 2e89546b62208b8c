"""What happens once a provider is named: the plugin's stateful parts are put to work."""

import sys
from contextlib import ExitStack

import pytest

from conformance.plugin.judge import Judge
from conformance.plugin.memory import Sweeper, rare_collections, reuse_large_blocks
from conformance.plugin.options import read_options
from conformance.plugin.preflight import Labs
from conformance.plugin.runner import Runner
from conformance.plugin.selection import take_typed_ids
from conformance.plugin.threads import ThreadGuard
from conformance.servers import shared_run


def activate(config: pytest.Config) -> None:
    options = read_options(config)
    typed_ids = take_typed_ids(config, options.providers)
    _make_project_importable(config)
    config.pluginmanager.register(ThreadGuard(), "conformance-threads")

    # Closed in reverse: stores are dropped while their servers still run.
    resources = ExitStack()
    config.add_cleanup(resources.close)
    resources.enter_context(shared_run())
    labs = Labs(options.settings, resources)

    config.pluginmanager.register(Runner(options, typed_ids, labs), "conformance-runner")
    if not hasattr(config, "workerinput"):
        judge = Judge(config, options, labs, has_typed_ids=bool(typed_ids))
        config.pluginmanager.register(judge, "conformance-judge")

    config.pluginmanager.register(Sweeper(), "conformance-sweeper")
    resources.enter_context(rare_collections())
    reuse_large_blocks()


def _make_project_importable(config: pytest.Config) -> None:
    """The `pytest` script, unlike `python -m pytest`, does not look in the current folder."""
    here, root = str(config.invocation_params.dir), str(config.rootpath)
    if here not in sys.path:
        sys.path.insert(0, here)
    if root not in sys.path:
        sys.path.append(root)
