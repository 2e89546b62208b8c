"""A divergence as a Python program that shows it."""

import re
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import fields

from conformance import interface
from conformance.harness.model.playing import Divergence
from conformance.harness.model.steps import START, Call, MoveClock, Prediction, Ref

_FIELD_OR_INDEX = re.compile(r"\.(\w+)|\[(\d+)\]")


def snippet(divergence: Divergence, spec: str) -> str:
    lines = ["p = t.provider"]
    connected = {0}
    for prediction in divergence.script:
        step = prediction.step
        if isinstance(step, Call):
            if step.through not in connected:
                connected.add(step.through)
                lines.append(f"{_provider(step)} = await t.another()")
            is_last = prediction is divergence.script[-1]
            lines += _call_lines(step, prediction, divergence.path if is_last else None)
        elif isinstance(step, MoveClock):
            lines.append(f"t.clock.move_to({_source(step.to)})")
        else:
            connected = {0}
            lines.append("p = await t.restart()")
    body = "\n".join(f"    {line}" for line in lines)
    imports = ["from datetime import timedelta"] if "timedelta(" in body else []
    if names := sorted(set(re.findall(r"\b[A-Z]\w+(?=[(,])", body)) & set(interface.__all__)):
        imports.append(f"from conformance import {', '.join(names)}")
    imports.append("from conformance.harness.replaying import replay")
    return "\n".join([*imports, "", "async def calls(t):", body, "", f"replay({spec!r}, calls)"])


def _provider(call: Call) -> str:
    return f"p{call.through + 1}" if call.through else "p"


def _call_lines(call: Call, prediction: Prediction, wrong_at: str | None) -> list[str]:
    arguments = [*map(_source, call.args), *(f"{k}={_source(v)}" for k, v in call.kwargs.items())]
    pending = f"{_provider(call)}.{call.method}({', '.join(arguments)})"
    expected = prediction.outcome
    if isinstance(expected, type):
        return [f"await t.raises({expected.__name__}, {pending}, {call.method!r})"]
    if wrong_at is None:
        return [f"{call.name} = await {pending}" if call.name else f"await {pending}"]
    actual = call.name or "result"
    lines = [f"{actual} = await {pending}"]
    if call.method == "get_leases":
        lines.append("result.sort(key=lambda lease: lease.key)")
    while part := _FIELD_OR_INDEX.match(wrong_at):
        expected = getattr(expected, part[1]) if part[1] else expected[int(part[2])]
        actual, wrong_at = actual + part[0], wrong_at[part.end() :]
    # Two lists of records differ as wholes only in their length.
    if isinstance(expected, list) and expected and isinstance(expected[0], Struct):
        actual, expected = f"len({actual})", len(expected)
    return [*lines, f"t.same({actual}, {_source(expected)}, {call.method!r})"]


def _source(value: Any) -> str:
    if isinstance(value, Ref):
        return f"{value.name}.{value.field}"
    if isinstance(value, datetime):
        return "t.clock.start" + (f" + {_source(value - START)}" if value != START else "")
    if isinstance(value, timedelta):
        return f"timedelta(milliseconds={value // timedelta(milliseconds=1)})"
    if isinstance(value, Struct):
        given = [
            f"{field.name}={_source(item)}"
            for field in fields(value)
            if (item := getattr(value, field.name)) or field.required or item != _default(field)
        ]
        return f"{type(value).__name__}({', '.join(given)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_source(k)}: {_source(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_source, value))}]"
    return repr(value)


def _default(field: Any) -> object:
    return field.default_factory() if callable(field.default_factory) else field.default
