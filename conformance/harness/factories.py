"""Finding the author's factory from `module:name`, and calling it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from conformance.interface import Store


@dataclass(frozen=True)
class Target:
    """A provider under test. `spec` lets another process find the same factory."""

    spec: str
    factory: Callable[..., Any]

    @property
    def takes_store(self) -> bool:
        positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return any(
            parameter.kind in positional and parameter.default is inspect.Parameter.empty
            for parameter in inspect.signature(self.factory).parameters.values()
        )

    async def build(self, store: Store) -> Any:
        return await settled(self.factory(store) if self.takes_store else self.factory())


async def settled(result: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await result if inspect.isawaitable(result) else result


def load_target(spec: str) -> Target:
    module, _, name = spec.partition(":")
    return Target(spec, getattr(import_module(module), name))
