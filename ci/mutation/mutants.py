"""The mutants that mutmut makes, each under a name that unrelated edits do not change."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple

from mutmut.configuration import config
from mutmut.mutation.file_mutation import create_mutations

MODULE_LEVEL = "<module>"


class Name(NamedTuple):
    file: str
    function: str
    before: str
    after: str
    occurrence: int = 1
    """Tells apart mutants that make the same change to equal lines of one function."""

    def __str__(self) -> str:
        repeat = f" (occurrence {self.occurrence})" if self.occurrence > 1 else ""
        return f"{self.file}: {self.function}{repeat}\n  - {self.before}\n  + {self.after}"


@dataclass(frozen=True)
class Mutant:
    name: Name
    source: str
    """The whole mutated file."""
    lines: range | None
    """A case must run one of these lines to notice it. `None` if it acts on import."""


def all_mutants(tree: Path) -> list[Mutant]:
    """Unlike mutmut's own runner, this keeps the mutants of constants, which hold the limits."""
    paths = [path for folder in config().source_paths for path in (tree / folder).glob("*.py")]
    files = sorted(path.relative_to(tree).as_posix() for path in paths)
    return [
        mutant
        for file in filter(config().should_mutate, files)
        for mutant in _mutants_of(file, (tree / file).read_text(encoding="utf-8"))
    ]


def _mutants_of(file: str, source: str) -> Iterator[Mutant]:
    module, mutations, _, _ = create_mutations(file, source)
    lines = source.splitlines(keepends=True)
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    seen: Counter[tuple[str, ...]] = Counter()
    for mutation in mutations:
        span = mutation.source_span
        assert span is not None
        head = (
            "".join(lines[: span.start_line - 1]) + lines[span.start_line - 1][: span.start_column]
        )
        tail = lines[span.end_line - 1][span.end_column :] + "".join(lines[span.end_line :])
        mutated = head + module.code_for_node(mutation.mutated_node) + tail
        # The walk is breadth first, so these go from the outermost inwards.
        around = [node for node in statements if span.start_line in _lines_of(node)]
        functions = [n for n in around if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)]
        function = functions[0].name if functions else MODULE_LEVEL
        change = (function, *_changed_lines(source, mutated))
        seen[change] += 1
        name = Name(file, *change, seen[change])
        yield Mutant(name, mutated, _lines_of(around[-1]) if functions else None)


def _lines_of(statement: ast.stmt) -> range:
    return range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _changed_lines(source: str, mutated: str) -> tuple[str, str]:
    before, after = ([line.split() for line in text.splitlines()] for text in (source, mutated))
    for _ in ("from the start", "from the end"):
        shared = sum(takewhile(bool, map(eq, before, after, strict=False)))
        before, after = before[shared:][::-1], after[shared:][::-1]
    return _one_line(before), _one_line(after)


def _one_line(lines: list[list[str]]) -> str:
    return " ".join(word for line in lines for word in line)
