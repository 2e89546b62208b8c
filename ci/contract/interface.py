"""What the interface page shows, read from `conformance.interface` itself."""

import ast
import inspect
from typing import get_args

from conformance.interface import errors, protocols, records

ERRORS = [e for e in errors.StorageError.__subclasses__() if e.__module__ == errors.__name__]
STATUSES = get_args(records.TaskStatus)


def _classes_in(source: str) -> list[tuple[str, str | None, str]]:
    """Each class's name, docstring and the source of its members."""
    classes = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            members = [" ".join(ast.unparse(member).split()) for member in node.body[1:]]
            text = "\n".join(member.removesuffix(": ...") for member in members)
            classes.append((node.name, ast.get_docstring(node), _without_plumbing(text)))
    return classes


def _without_plumbing(text: str) -> str:
    for written, shown in (
        ("field(default_factory=dict)", "{}"),
        ("field(default_factory=list)", "[]"),
        ("DEFAULT_TTL", f"timedelta(seconds={protocols.DEFAULT_TTL.seconds})"),
        ("builtins.", ""),
        ("(self, ", "("),
        ("(self)", "()"),
    ):
        text = text.replace(written, shown)
    return text


RECORDS = _classes_in(inspect.getsource(records))
PROTOCOLS = _classes_in(inspect.getsource(protocols))
