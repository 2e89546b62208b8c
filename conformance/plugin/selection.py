"""Test ids: how they are printed, and which cases they select when typed back."""

import re
from typing import NamedTuple

import pytest

from conformance.harness.catalog import Case, all_cases
from conformance.harness.factories import did_you_mean

# Below the root folder, pytest prints a relative path in front of every id.
_NODE_ID = re.compile(r"(?:.*/)?conformance(?:/(?P<provider>[^/:]+:[^/:]+))?::(?P<name>.+)")


def group_id(provider: str | None = None) -> str:
    """The provider is named only in a run of several."""
    return f"conformance/{provider}" if provider else "conformance"


def node_id(case_id: str, provider: str | None = None) -> str:
    return f"{group_id(provider)}::{case_id}"


def names_of(case: Case) -> tuple[str, str, str]:
    return case.id, case.rule.id, case.rule.topic


class TypedId(NamedTuple):
    provider: str | None
    name: str
    """A case's id, a rule's id or a topic."""

    def selects(self, provider: str, case: Case) -> bool:
        return self.provider in (None, provider) and self.name in names_of(case)


def take_typed_ids(config: pytest.Config, providers: list[str]) -> list[TypedId]:
    """Take our ids out of pytest's arguments, and leave there only the paths that were typed."""
    arguments = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    config.args, config.args_source = [], pytest.Config.ArgsSource.ARGS
    typed_ids = []
    for argument in map(str, arguments):
        if match := _NODE_ID.fullmatch(argument):
            typed_ids.append(_checked(TypedId(match["provider"], match["name"]), providers))
        elif any(argument in (case.id, case.rule.id) for case in all_cases()):
            typed_ids.append(TypedId(None, argument))
        else:
            config.args.append(argument)
    return typed_ids


def _checked(typed: TypedId, providers: list[str]) -> TypedId:
    if typed.provider not in (None, *providers):
        raise pytest.UsageError(f"a test id names {typed.provider}, which is not in this run.")
    known = {name for case in all_cases() for name in names_of(case)}
    if typed.name not in known:
        raise pytest.UsageError(
            f"no rule, case or topic is called {typed.name!r}.{did_you_mean(typed.name, known)} "
            "`conformance rules` lists them."
        )
    return typed
