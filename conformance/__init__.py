"""The storage provider contract: its names here, and its rules as a pytest plugin."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from conformance.interface import *  # noqa: F403
else:
    # pytest imports this package on every run, so the names load on first use.

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            interface = import_module("conformance.interface")
            if name == "__all__" or name in interface.__all__:
                globals()[name] = value = getattr(interface, name)
                return value
        raise AttributeError(f"module 'conformance' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
