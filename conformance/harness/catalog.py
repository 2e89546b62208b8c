"""Rules, their cases, and the list of them all."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any
from zlib import crc32

from conformance.harness.flags import FLAGS
from conformance.harness.outcomes import KitError
from conformance.harness.settings import Effort

_RULE_ID = re.compile(r"[a-z]+\.[a-z0-9]+(-[a-z0-9]+)*")
_CASE_LABEL = re.compile(r"[A-Za-z0-9_.-]+")


@dataclass(eq=False, kw_only=True)
class Rule:
    """One sentence of the contract, and the test that holds a provider to it."""

    id: str
    sentence: str
    example: str
    hint: str
    needs: frozenset[str]
    effort: Effort
    all_at_quick: bool
    test: Callable[..., Any]
    cases: list[Case] = field(default_factory=list, repr=False)

    @property
    def topic(self) -> str:
        return self.id.partition(".")[0]

    @cached_property
    def sample(self) -> Case:
        """The case that a quick run tries. It goes by the id, to vary the method among rules."""
        widest = [case for case in self.cases if case.needs == self.needs] or self.cases
        return widest[crc32(self.id.encode()) % len(widest)]


@dataclass(frozen=True, eq=False)
class Case:
    """A rule as it applies to one method or field. Each case runs on a store of its own."""

    rule: Rule
    id: str
    needs: frozenset[str]
    arguments: tuple[object, ...]

    def runs_at(self, effort: Effort) -> bool:
        is_chosen = effort > Effort.QUICK or self.rule.all_at_quick or self is self.rule.sample
        return self.rule.effort <= effort and is_chosen


def rule(
    id: str,
    sentence: str,
    *,
    example: str,
    needs: str | Iterable[str] = (),
    cases: Mapping[str, object] | None = None,
    effort: Effort = Effort.QUICK,
    all_at_quick: bool = False,
) -> Callable[[Callable[..., Any]], Rule]:
    """Declare a rule. The test's docstring is the hint: the usual cause of a failure.

    An async test is given a `Trial`. A plain one is given the `Lab`, to open trials itself.
    With `cases` it runs once per label, and is given that label's value too; a value's own
    `needs` attribute adds to the rule's. `effort` is the least effort at which it runs. A quick
    run tries only one of its cases, unless `all_at_quick`.
    """

    def declare(test: Callable[..., Any]) -> Rule:
        if not _RULE_ID.fullmatch(id) or not test.__doc__:
            raise KitError(f"{id}: a rule needs an id like topic.some-words, and a docstring")
        declared = Rule(
            id=id,
            sentence=" ".join(sentence.split()),
            example=inspect.cleandoc(example),
            hint=" ".join(test.__doc__.split()),
            needs=_flag_set(needs),
            effort=effort,
            all_at_quick=all_at_quick,
            test=test,
        )
        if cases is None:
            declared.cases.append(Case(declared, id, declared.needs, ()))
        for label, value in (cases or {}).items():
            if not _CASE_LABEL.fullmatch(label):
                raise KitError(f"{id}: the label {label!r} could not be pasted into a shell")
            case_needs = declared.needs | _flag_set(getattr(value, "needs", None) or ())
            declared.cases.append(Case(declared, f"{id}[{label}]", case_needs, (value,)))
        return declared

    return declare


def _flag_set(needs: str | Iterable[str]) -> frozenset[str]:
    flags = frozenset([needs] if isinstance(needs, str) else needs)
    if unknown := flags.difference(FLAGS):
        raise KitError(f"unknown capabilities {sorted(unknown)}; the flags are {', '.join(FLAGS)}")
    return flags


def topics() -> dict[str, str]:
    """Each topic's title, in the order in which topics run and are shown."""
    titles: dict[str, str] = import_module("conformance.rules").TOPICS
    return titles


@cache
def all_rules() -> tuple[Rule, ...]:
    package = import_module("conformance.rules")
    found: dict[str, Rule] = {}
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, Rule) and found.setdefault(value.id, value) is not value:
                raise KitError(f"two rules have the id {value.id}")
    order = list(topics())
    return tuple(sorted(found.values(), key=lambda rule: order.index(rule.topic)))


def all_cases() -> list[Case]:
    return [case for rule in all_rules() for case in rule.cases]
