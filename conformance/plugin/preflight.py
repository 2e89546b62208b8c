"""Trying a factory once before any rule, so that a wrong one gets one message."""

import inspect
from contextlib import ExitStack, suppress
from typing import Any

from conformance.harness import Lab, RuleFailure, Trial
from conformance.harness.factories import Target, load_target, signature_of
from conformance.harness.outcomes import SetupError
from conformance.harness.settings import Settings
from conformance.harness.showing import provider_traceback, show, show_error
from conformance.harness.watching import RETURN_TYPES, find_method
from conformance.interface import Capabilities, NotFoundError, Store
from conformance.servers import ServerError

_SAMPLE_ARGUMENTS: dict[str, object] = {
    "version": 0,
    "events": [],
    "keys": [],
    "conversation_ids": [],
}
_NEVER_SAMPLED = ("connect", "disconnect", "events.prune", "purge_expired_files")


class Labs:
    """This process's lab for each provider, opened when it is first needed."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._settings, self._resources = settings, resources
        self.opened: dict[str, Lab] = {}

    def open(self, spec: str) -> Lab:
        """Raises `SetupError` if the factory is wrong."""
        if spec not in self.opened:
            target = load_target(spec)
            try:
                lab = Lab(_InspectedTarget(spec, target.factory), self._settings)
                self._resources.enter_context(lab)
                lab.target = target
                # A failure to disconnect or to drop is for the rules to report.
                with suppress(RuleFailure), lab.trial() as trial:
                    trial.run(_check_async(trial))
            except SetupError, KeyboardInterrupt:
                raise
            except BaseException as error:  # pytest.skip() raises no Exception.
                raise _plain(spec, error) from None
            self.opened[spec] = lab
        return self.opened[spec]


class _InspectedTarget(Target):
    """Looks at what the factory returns before the lab relies on it."""

    async def build(self, store: Store) -> Any:
        provider = await super().build(store)
        if complaint := _not_a_provider(provider) or self._wrong_capabilities(provider):
            raise SetupError(f"{self.spec}: {complaint}")
        return provider

    def _wrong_capabilities(self, provider: Any) -> str | None:
        try:
            claims = provider.capabilities()
        except Exception as error:
            return (
                f"capabilities() raised {show_error(error)}. It must work before connect().\n"
                + provider_traceback(error)
            )
        if inspect.iscoroutine(claims):
            claims.close()
            return "capabilities() must be a plain method: define it with `def`, not `async def`."
        if not isinstance(claims, Capabilities):
            return f"capabilities() must return a conformance.Capabilities, not {show(claims)}."
        if not all(isinstance(n, int) for n in (claims.max_file_bytes, claims.max_state_bytes)):
            return f"the limits in {show(claims)} must be ints. For no limit, claim 2**53 - 1."
        shared = [flag for flag in ("persistent", "multi_instance") if getattr(claims, flag)]
        if shared and not self.takes_store:
            return (
                f"the provider claims {' and '.join(shared)}, so the kit must be able to open the "
                "same data again, but the factory takes no store. Write `def factory(store):`, "
                "and find the data from store.name or store.directory."
            )
        return None


def _not_a_provider(value: object) -> str | None:
    name = type(value).__name__
    if value is None:
        return "the factory returned None. It must end with `return MyProvider(...)`."
    if inspect.isclass(value):
        name = value.__name__
        return f"the factory returned the class {name}. Return an instance: `return {name}(...)`."
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        return "the factory yields. Return the provider, and clean up with store.on_drop(fn)."
    if isinstance(getattr(value, "capabilities", None), Capabilities):
        return f"{name}.capabilities must be a method, not an attribute or a property."
    if missing := [m for m in ("capabilities", "connect") if not callable(find_method(value, m))]:
        return f"the factory returned a {name}, which has no method {missing[0]}()."
    return None


async def _check_async(trial: Trial) -> None:
    """A plain `def` may still return a coroutine, so only calling it can tell."""
    methods = {name: find_method(trial.provider.raw, name) for name in RETURN_TYPES}
    plain = [n for n, m in methods.items() if callable(m) and not inspect.iscoroutinefunction(m)]
    # Reads go first: if they are not async, the store has not been seen to be empty.
    for name in sorted(plain, key=lambda name: not name.startswith("get_")):
        if name not in _NEVER_SAMPLED and await _runs_at_once(trial, name, methods[name]):
            others = [other for other in plain if other != name]
            raise SetupError(
                f"{trial.target.spec}: `{name}` is not async. Every method but capabilities() and "
                "is_connected() must be a coroutine: define it with `async def`."
                + (f" Check these too: {', '.join(others)}." if others else "")
            )


async def _runs_at_once(trial: Trial, name: str, method: Any) -> bool:
    samples = _SAMPLE_ARGUMENTS | ({"content": b"x"} if name == "save_file" else {})
    with trial.log.call(name), suppress(Exception):
        arguments = {
            parameter.name: samples.get(parameter.name, "x")
            for parameter in signature_of(method).parameters.values()
            if parameter.default is parameter.empty
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        try:
            result = method(**arguments)
        except NotFoundError:
            return True
        if not inspect.isawaitable(result):
            return True
        await result
    return False


def _plain(spec: str, error: BaseException) -> SetupError:
    doing = "the factory"
    if isinstance(error, RuleFailure):
        failure = error.failure
        if failure.actual is None or error.__context__ is None:
            return SetupError(f"{spec}: {failure.message}\n{failure.traceback or ''}".strip())
        error = error.__context__
        if (failure.cause or "").startswith("`connect`"):
            doing = "connect()"
    if isinstance(error, ServerError):
        return SetupError(str(error))
    return SetupError(f"{spec}: {doing} raised {show_error(error)}\n{provider_traceback(error)}")
