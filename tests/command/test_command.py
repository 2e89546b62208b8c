"""The `conformance` command."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from conformance.command import main
from conformance.harness.catalog import all_cases, all_rules
from tests.plugin.projects import ROOT, ending, output


def test_rules_lists_every_rule(capsys):
    assert main(["rules"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[:1] == " "]
    assert listed == [rule.id for rule in all_rules()]


def test_every_rule_is_explained_with_its_test(capsys):
    for rule in all_rules():
        assert main(["explain", rule.id]) == 0
        text = " ".join(capsys.readouterr().out.split())
        assert rule.sentence in text
        assert rule.hint in text
        assert f"def {rule.test.__name__}(" in text


def test_a_printed_test_id_is_explained(capsys):
    case = next(case for case in all_cases() if case.arguments)
    assert main(["explain", f"conformance::{case.id}"]) == 0
    assert capsys.readouterr().out.startswith(f"{case.id}: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "leases.one-winer"], "Did you mean leases.one-winner"),
        (["explain", "one-winner"], "leases.one-winner"),
        (["explain", "leases.one-winner[nope]"], "has no case"),
        (["rules", "lease"], "The topics are lifecycle,"),
        (["new", "my-provider"], "not a name that Python can import"),
        (["new", "../outside"], "not a name that Python can import"),
        (["new", "sqlite3"], "would hide the installed module sqlite3"),
        (["new", "mymodule"], "already exists"),
        (["new", "nowhere.mine"], "cannot create nowhere/mine.py"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_no_file(project, capsys, arguments, message):
    before = {path: path.read_text() for path in project.path.glob("*.py")}
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_text() for path in project.path.glob("*.py")} == before


@pytest.mark.parametrize(
    "command",
    [[Path(sys.executable).with_name("conformance")], [sys.executable, "-m", "conformance"]],
)
def test_both_ways_to_start_it(project, command):
    subprocess.run([*command, "new", "my_store.py"], check=True)
    assert "class MyStoreProvider(" in (project.path / "my_store.py").read_text()


def test_the_skeleton_says_what_to_fix_first(project):
    main(["new", "mine"])
    result = project.pytest("--provider=mine:factory")
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert "Fix first: `get_task` is not implemented" in output(result)
    assert "write _get_task" in output(result)


def test_the_skeleton_has_the_base_classes_hooks(project):
    main(["new", "mine"])
    skeleton = runpy.run_path("mine.py")["MineProvider"]

    def described(method):
        doc = inspect.getdoc(method)
        words = (doc.partition(": ")[2] if doc.startswith("Hook") else doc).lower().split()
        return inspect.signature(method), inspect.iscoroutinefunction(method), words

    hooks = {
        name: described(method)
        for name, method in inspect.getmembers(skeleton.__base__, inspect.isfunction)
        if (method.__doc__ or "").startswith("Hook") and name != "capabilities"
    }
    own = {name for name, value in vars(skeleton).items() if inspect.isfunction(value)}
    assert {n: described(vars(skeleton)[n]) for n in own - {"__init__", "capabilities"}} == hooks


@pytest.mark.parametrize(
    "tool", ["ruff check --extend-select=E,I,B,UP", "ruff format --check", "mypy --strict"]
)
def test_the_skeleton_is_clean(project, monkeypatch, tool):
    main(["new", "mine"])
    monkeypatch.setenv("MYPY_CACHE_DIR", str(ROOT / ".mypy_cache" / "skeleton"))
    run = project.pytester.run(sys.executable, "-m", *tool.split(), "mine.py")
    assert run.ret == 0, output(run)
