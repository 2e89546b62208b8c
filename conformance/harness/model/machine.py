"""The Hypothesis state machine. It steps the model, and leaves a script for a trial to play.

No provider is involved yet, so random ids and flaky answers cannot confuse Hypothesis.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from random import Random
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from conformance.harness.flags import ARGUMENT_FLAGS, METHOD_FLAGS
from conformance.harness.generated.generating import run_machine
from conformance.harness.model.provider import Model
from conformance.harness.model.signatures import (
    AREAS,
    LEASE_KEYS,
    MILLISECOND,
    SIGNATURES,
    Choices,
    ids_of,
    instants,
)
from conformance.harness.model.steps import START, Call, MoveClock, Prediction, Restart

_OBJECTS = 3
_CLOCK_RANGE = (START - timedelta(seconds=10), START + timedelta(seconds=200))
_CLOCK, _RESTART, _SWITCH = "move the clock", "restart", "switch to another object"
_FLAGS = {**METHOD_FLAGS, **ARGUMENT_FLAGS, _RESTART: "persistent", _SWITCH: "multi_instance"}


def generate_scripts(
    claimed: frozenset[str], *, seed: int, runs: int, steps: int
) -> list[list[Prediction]]:
    scripts: list[list[Prediction]] = []
    run_machine(lambda: Machine(claimed, scripts.append), seed=seed, runs=runs, steps=steps)
    return list(_varied(scripts, at_least=steps // 2))


def _varied(scripts: list[list[Prediction]], at_least: int) -> Iterator[list[Prediction]]:
    """Hypothesis starts with trivial runs and then varies earlier ones, and each costs a store."""
    seen: set[tuple[str, ...]] = set()
    for script in scripts:
        names = [getattr(prediction.step, "method", "") for prediction in script]
        phrases = {tuple(names[start : start + 4]) for start in range(len(names))}
        if len(phrases - seen) >= at_least:
            seen |= phrases
            yield script


class Machine(RuleBasedStateMachine):
    def __init__(self, claimed: frozenset[str], keep: Callable[[list[Prediction]], None]) -> None:
        super().__init__()
        self._claimed, self._keep = claimed, keep
        self._model = Model()
        self._through = 0
        self._actions: list[str] = []

    # One rule, because Hypothesis switches rules off at random, and a few runs would miss some.
    # Its choices come through `randoms`, which costs a fraction of `data`.
    @rule(random=st.randoms(use_true_random=False))
    def act(self, random: Random) -> None:
        self._random = random
        if not self._actions:
            self._actions = self._choose_actions()
        action = self._choose(self._actions)
        if action == _CLOCK:
            self._move_clock()
        elif action == _RESTART:
            self._model.take(Restart())
            self._through = 0
        elif action == _SWITCH:
            self._through = self._choose(range(_OBJECTS))
        else:
            self._call(action)

    def teardown(self) -> None:
        """End by reading everything back, so that no write goes unchecked."""
        for method, args, kwargs in self._reads_of_everything():
            if self._allows(method):
                self._model.take(Call(method, args, kwargs, self._through))
        self._keep(self._model.predictions)

    def _choose_actions(self) -> list[str]:
        """Every action, with one area's several times over, so that a run goes deep there."""
        focus = self._choose(list(AREAS.values()))
        weights = {_CLOCK: 20, _RESTART: 2, _SWITCH: 6}
        for method, signature in SIGNATURES.items():
            weights[method] = signature.weight * (5 if method in focus else 1)
        return [name for name in weights if self._allows(name) for _ in range(weights[name])]

    def _move_clock(self) -> None:
        ahead = [self._model.now + n * MILLISECOND for n in (1, 1, 1, 2, 1000)]
        to = self._choose(self._choose([ahead, instants(self._model)]))
        if to != self._model.now and _CLOCK_RANGE[0] <= to <= _CLOCK_RANGE[1]:
            self._model.take(MoveClock(to))

    def _call(self, method: str) -> None:
        signature = SIGNATURES[method]
        if not all(map(self._values, (*signature.args, *signature.required.values()))):
            self._call(self._creator_needed_by(method))
            return
        args = tuple(self._choose(self._values(choices)) for choices in signature.args)
        kwargs = {
            name: self._choose(self._values(choices))
            for name, choices in signature.required.items()
        }
        for name, choices in signature.optional.items():
            if self._allows(name) and (values := self._values(choices)):
                kwargs |= self._choose([{}] * len(values) + [{name: value} for value in values])
        kind = signature.creates
        variable = kind and f"{kind}{len(ids_of(self._model, kind)) + 1}"
        self._model.take(Call(method, args, kwargs, self._through, variable))

    @staticmethod
    def _creator_needed_by(method: str) -> str:
        """What to call while the method has no record to work on. Each area's creator is first."""
        first = next(next(iter(area)) for area in AREAS.values() if method in area)
        needs_parent = method in (first, "get_messages", "list_files", "events.list")
        return "create_conversation" if needs_parent else first

    def _reads_of_everything(self) -> Iterator[tuple[str, tuple[Any, ...], dict[str, Any]]]:
        reads = {
            "conversation": ("get_conversation", "get_messages", "list_files", "events.list"),
            "message": ("get_message",),
            "file": ("get_file", "get_file_content"),
            "task": ("get_task", "get_task_result"),
        }
        for kind, methods in reads.items():
            for id in ids_of(self._model, kind):
                yield from ((method, (id,), {}) for method in methods)
        for method in ("get_conversations", "get_tasks"):
            yield method, (), {}
            yield method, (), {"order_by": "updated_at"}
        yield "events.summary", (ids_of(self._model, "conversation"),), {}
        yield "get_leases", (LEASE_KEYS,), {}
        yield "list_expired_leases", (), {}

    def _allows(self, name: str) -> bool:
        return name not in _FLAGS or _FLAGS[name] in self._claimed

    def _values(self, choices: Choices) -> Sequence[Any]:
        return choices(self._model) if callable(choices) else choices

    def _choose(self, values: Sequence[Any]) -> Any:
        return self._random.choice(values)
