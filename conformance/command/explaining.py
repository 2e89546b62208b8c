"""`conformance rules` and `conformance explain`."""

import ast
import inspect
import shlex
from collections.abc import Callable
from itertools import groupby
from textwrap import dedent, indent
from typing import Any

from conformance.command.errors import CommandError
from conformance.harness.catalog import Case, Rule, all_rules, topics
from conformance.harness.factories import did_you_mean
from conformance.harness.settings import Effort
from conformance.report.failure_text import paragraph
from conformance.report.model import counted


def list_rules(topic: str | None) -> str:
    """One line a rule, so that grep finds a sentence together with its id."""
    if topic is not None and topic not in topics():
        raise CommandError(f"no topic is called {topic!r}. The topics are {', '.join(topics())}.")
    rules = [rule for rule in all_rules() if topic in (None, rule.topic)]
    lines = []
    for name, group in groupby(rules, key=lambda rule: rule.topic):
        members = list(group)
        width = max(len(rule.id) for rule in members)
        lines.append(topics()[name])
        for rule in members:
            needs = f" [{', '.join(sorted(rule.needs))}]" if rule.needs else ""
            lines.append(f"  {rule.id:{width}}  {rule.sentence}{needs}")
        lines.append("")
    size = f"{counted(len(rules), 'rule')}, {counted(sum(len(r.cases) for r in rules), 'case')}"
    return "\n".join([*lines, f"{size}. `conformance explain ID` prints a rule and its test."])


def explain(typed: str) -> str:
    name = typed.strip().rpartition("::")[2]  # A test id, as pytest prints it, will do.
    if name in topics():
        return list_rules(name)
    rule, case = _find(name)
    facts = [f"Needs: {', '.join(sorted((case or rule).needs)) or 'no capability (core)'}"]
    if rule.effort > Effort.QUICK:
        facts.append(f"Runs at: {' and '.join(str(e) for e in Effort if e >= rule.effort)} effort")
    if labels := [each.id.removeprefix(rule.id)[1:-1] for each in rule.cases if each.arguments]:
        facts.append(paragraph(f"Cases: {', '.join(labels)}"))
    return "\n\n".join(
        [
            paragraph(f"{name}: {rule.sentence}"),
            "\n".join(facts),
            f"Example:\n{indent(rule.example, '    ')}",
            paragraph(f"Usual cause of a failure: {rule.hint}"),
            f"Test, in {rule.test.__module__}:\n{indent(_source(rule.test), '    ')}",
            f"Run it: pytest --provider=mymodule:factory {shlex.quote(f'conformance::{name}')}",
        ]
    )


def _find(name: str) -> tuple[Rule, Case | None]:
    rule_id = name.partition("[")[0]
    rules = {rule.id: rule for rule in all_rules()}
    if rule_id not in rules:
        holding = [known for known in rules if rule_id in known][:5]
        near = f" Did you mean {' or '.join(holding)}?" if holding else did_you_mean(rule_id, rules)
        raise CommandError(f"no rule is called {rule_id!r}.{near} `conformance rules` lists them.")
    cases = {case.id: case for case in rules[rule_id].cases}
    if name != rule_id and name not in cases:
        raise CommandError(f"{rule_id} has no case {name!r}.{did_you_mean(name, cases)}")
    return rules[rule_id], cases.get(name)


def _source(test: Callable[..., Any]) -> str:
    """Without the decorator and the docstring, whose text has been printed already."""
    source = dedent(inspect.getsource(test))
    function: Any = ast.parse(source).body[0]
    lines = source.splitlines()
    if ast.get_docstring(function):
        del lines[function.body[0].lineno - 1 : function.body[0].end_lineno]
    return "\n".join(lines[function.lineno - 1 :]).replace(":\n\n", ":\n", 1)
