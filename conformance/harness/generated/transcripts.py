"""A trial's calls, noted as they are made, as a Python program that makes them again."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from conformance.harness.showing import show
from conformance.harness.trial import Trial
from conformance.harness.watching import Watched
from conformance.interface import UNSET

_IMPORTS = {
    r"\bdatetime\.": "import datetime",
    r"\binf\b": "from math import inf",
    r"\bnan\b": "from math import nan",
    r"\bUNSET\b": "from conformance import UNSET",
    r"\bNewEvent\(": "from conformance import NewEvent",
    r"\bTaskComment\(": "from conformance import TaskComment",
}


class Transcript(Watched):
    """Takes the place of the trial's provider."""

    def __init__(self, t: Trial) -> None:
        super().__init__(t.provider.raw, t.log, t.claimed)
        t.provider = self
        self._t, self._now = t, t.clock.now
        self._lines = ["p = t.provider"]
        self._results: dict[str, Any] = {}

    async def call(self, method: str, /, *args: object, **kwargs: object) -> Any:
        if elapsed := self._t.clock.now - self._now:
            self._lines.append(f"t.clock.advance({elapsed.total_seconds()})")
            self._now = self._t.clock.now
        arguments = [
            *map(self._source, args),
            *(f"{k}={self._source(v)}" for k, v in kwargs.items()),
        ]
        name = f"r{len(self._results) + 1}"
        self._lines.append(f"{name} = await p.{method}({', '.join(arguments)})")
        self._results[name] = result = await super().call(method, *args, **kwargs)
        return result

    def same(self, actual: object, expected: object, what: str, *, field: str = "") -> None:
        """Check the last call's result, or a record in it, or that record's field."""
        name, result = next(reversed(self._results.items()))
        if actual is None and result is not None:
            self._lines.append(f"print({name})  # the record is missing from this")
            self._t.fail(f"no record: {what}", expected="the record", actual=show(result))
        place = name + next(_paths_to(actual, result))
        if field and actual is not None:
            actual, place = getattr(actual, field), f"{place}.{field}"
        if not self._t.equal(actual, expected):
            self._lines.append(f"t.same({place}, {expected!a}, {what!r})")
            self._t.same(actual, expected, what)

    def program(self) -> str:
        body = "\n".join(f"    {line}" for line in self._lines)
        imports = [line for use, line in _IMPORTS.items() if re.search(use, body)]
        imports.append("from conformance.harness.replaying import replay")
        run = f"replay({self._t.target.spec!r}, calls)"
        return "\n".join([*imports, "", "async def calls(t):", body, "", run])

    def _source(self, value: object) -> str:
        """An id differs on every run, so it is written as where it came from."""
        for name, result in self._results.items():
            if getattr(result, "id", UNSET) is value:
                return f"{name}.id"
        return ascii(value)


def _paths_to(wanted: object, within: object) -> Iterator[str]:
    if within is wanted:
        yield ""
    elif isinstance(within, Struct):
        for name, item in structs.asdict(within).items():
            yield from (f".{name}{rest}" for rest in _paths_to(wanted, item))
    elif isinstance(within, list):
        for index, item in enumerate(within):
            yield from (f"[{index}]{rest}" for rest in _paths_to(wanted, item))
