"""Finding the author's factory from `module:name`, and calling it."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PurePath
from typing import Any

from conformance.harness.outcomes import SetupError
from conformance.harness.showing import provider_traceback, show, show_error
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
            for parameter in signature_of(self.factory).parameters.values()
        )

    async def build(self, store: Store) -> Any:
        return await settled(self.factory(store) if self.takes_store else self.factory())


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations stay text: in working code they may name what only a type checker knows."""
    return inspect.signature(function, annotation_format=Format.STRING)


async def settled(result: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await result if inspect.isawaitable(result) else result


def load_target(spec: str) -> Target:
    """Raises `SetupError`, with a message that says what to type or change."""
    module_name, name = _split(spec)
    factory = _import(module_name)
    for step in name.split("."):
        factory = _member(factory, step)
    if not callable(factory):
        raise SetupError(
            f"{spec} is not callable: its type is {type(factory).__name__}. Name a function or a "
            "class that makes a new provider each time that it is called."
        )
    target = Target(spec, factory)
    try:
        signature_of(factory).bind(*["store"][: target.takes_store])
    except (TypeError, ValueError) as error:
        raise SetupError(
            f"{spec} cannot be called ({error}). A factory takes the store, or nothing: "
            "`def factory(store): return MyProvider(...)`."
        ) from None
    return target


def _split(spec: str) -> tuple[str, str]:
    form = "Name it as module:name, such as mymodule:factory."
    if not spec:
        raise SetupError(f"the name of the provider's factory is empty. {form}")
    module, colon, name = spec.partition(":")
    if not colon:
        raise SetupError(f"{show(spec)} has no colon, so it names no factory. {form}")
    if module.endswith(".py") and _is_dotted_name(name):
        dotted = ".".join(PurePath(module).with_suffix("").parts).lstrip("./")
        raise SetupError(f"name the module and not its file: {dotted}:{name}, not {show(spec)}.")
    if not (_is_dotted_name(module.replace("-", "_")) and _is_dotted_name(name)):
        raise SetupError(f"{show(spec)} is not the name of a factory. {form}")
    return module, name


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _import(name: str) -> object:
    try:
        # Unlike import_module, this leaves the import system's frames out of a traceback.
        return __import__(name, fromlist=["__name__"])
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit() and pytest.importorskip() among them.
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            nearby = [path.stem for path in Path.cwd().glob("*.py")]
            raise SetupError(
                f"cannot import {name}: no module named {error.name!r} is in this folder or "
                f"installed.{did_you_mean(name, nearby)}"
            ) from None
        # A syntax error has no frame of the author's, so ours would be shown instead.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise SetupError(
            f"importing {name} raised {show_error(error)}\n{provider_traceback(error)}"
        ) from None


def _member(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        owner_name = getattr(owner, "__name__", type(owner).__name__)
        members = getattr(owner, "__dict__", {})
        own = [k for k, v in members.items() if getattr(v, "__module__", None) == owner_name]
        advice = did_you_mean(name, members) or (f" It defines {', '.join(own[:8])}." * bool(own))
        raise SetupError(f"{owner_name} has no {name!r}.{advice}") from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append, with its leading space, or nothing if no known word is near."""
    near = get_close_matches(word, list(known))
    return f" Did you mean {' or '.join(near)}?" if near else ""
