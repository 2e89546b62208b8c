"""`conformance new`: the first file of a provider."""

import keyword
import sys
from importlib.machinery import PathFinder
from importlib.resources import files
from pathlib import Path
from string import Template

from conformance.command.errors import CommandError


def write_skeleton(typed: str) -> str:
    module = typed.removesuffix(".py")
    parts = module.replace("/", ".").split(".")
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        raise CommandError(
            f"{typed!r} is not a name that Python can import. Use one such as my_provider."
        )
    module, path = ".".join(parts), Path(*parts).with_suffix(".py")
    if path.exists() or path.with_suffix("").joinpath("__init__.py").exists():
        raise CommandError(f"{module} already exists here, and was left as it is.")
    if len(parts) == 1 and _is_installed(module):
        raise CommandError(
            f"{path} would hide the installed module {module}. Try {module}_provider."
        )
    name = parts[-1].title().replace("_", "").removesuffix("Provider")
    template = Template(files(__package__).joinpath("skeleton.py.template").read_text("utf-8"))
    text = template.substitute(
        module=module, Provider=f"{name if name.isidentifier() else 'My'}Provider"
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise CommandError(f"cannot create {path}: {error.strerror}.") from None
    return (
        f"Wrote {path}. Fill in its hooks; each run says what to fix first:\n"
        f"    pytest --provider={module}:factory --conformance-effort=quick"
    )


def _is_installed(module: str) -> bool:
    found = PathFinder.find_spec(module)
    ours = ("conformance", "reference_providers")
    return module in (*sys.stdlib_module_names, *ours) or bool(found and found.origin)
