"""The module that pytest loads on every run, so it imports nothing heavy."""

import sys
from collections.abc import Generator
from typing import Any

import pytest

# Each is both --conformance-NAME and the setting conformance_NAME: (metavar, type, help).
OPTIONS: dict[str, tuple[str, Any, str]] = {
    "provider": (
        "MODULE:FACTORY",
        "args",
        "Certify this storage provider; repeat for several. "
        "--provider is the same, unless your project has an option of that name.",
    ),
    "effort": (
        "LEVEL",
        "string",
        "quick, standard (the default, and the certificate) or thorough.",
    ),
    "seed": ("N", "int", "Vary the generated values and call sequences (default: 0)."),
    "timeout": ("SECONDS", "float", "How long one provider call may take (default: 30)."),
    "require": ("FLAGS", "args", "Fail unless these capabilities are claimed: all, or a,b,c."),
    "report": ("PATH", "args", "Write a .json, .md or .html report; repeat for several."),
    "known-failures": ("FILE", "string", "Waive the rules and cases listed in this TOML file."),
    "write-known-failures": ("FILE", "string", "Create or update that file from this run."),
}
OWNS_SHORT_FLAG = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "storage provider conformance")
    for name, (metavar, kind, text) in OPTIONS.items():
        action = "append" if kind == "args" else "store"
        group.addoption(f"--conformance-{name}", action=action, metavar=metavar, help=text)
        parser.addini(setting_name(name), text, type=kind, default=None)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Many projects have a --provider of their own, so take it only if typed and still free."""
    yield
    if _has_short_flag(args) and _has_short_flag(parser.parse_known_and_unknown_args(args)[1]):
        parser.getgroup("conformance").addoption(
            "--provider", action="append", dest="conformance_provider", metavar="MODULE:FACTORY"
        )
        early_config.stash[OWNS_SHORT_FLAG] = True


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "conformance: a case of the storage provider contract.")
    if given(config, "provider") and not config.getoption("help"):
        # pytest would recompile each module of the kit and of Hypothesis, since both are plugins,
        # to explain their asserts. Only the user's tests gain from that, if any are to run.
        rewriter: Any = config.pluginmanager.rewrite_hook
        if was_rewriting := rewriter in sys.meta_path:
            sys.meta_path.remove(rewriter)
        from conformance.plugin.activation import activate

        activate(config)
        if was_rewriting and config.args:
            sys.meta_path.insert(0, rewriter)


def setting_name(option: str) -> str:
    return f"conformance_{option.replace('-', '_')}"


def given(config: pytest.Config, option: str) -> Any:
    """The option as typed, or else as it stands in the settings file, or else `None`."""
    name = setting_name(option)
    typed = config.getoption(name)
    try:
        return config.getini(name) if typed is None else typed
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"the setting {name} is wrong: {error}") from None


def _has_short_flag(args: list[str]) -> bool:
    return any(str(arg).partition("=")[0] == "--provider" for arg in args)
