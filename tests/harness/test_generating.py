"""Hypothesis as rules run it: repeatable, bounded, and apart from the user's own use of it."""

import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st

from conformance.harness import KitError, RuleFailure
from conformance.harness.generated import generating
from conformance.harness.generated.generating import search
from conformance.harness.settings import Settings

LISTS = st.lists(st.integers())


def lab(seed=0):
    return SimpleNamespace(settings=Settings(seed=seed))


def values(seed):
    seen = []
    search(lab(seed), LISTS, seen.append, examples=20)
    return seen


def refuse_long(value):
    if len(value) > 2:
        raise RuleFailure(str(value))


def test_only_the_seed_varies_the_values():
    assert values(1) == values(1) != values(2)


def test_the_smallest_failure_is_raised_with_how_to_replay_it():
    with pytest.raises(RuleFailure) as raised:
        search(lab(7), LISTS, refuse_long, examples=50)
    assert raised.value.failure.message == (
        "[0, 0, 0] (generated; --conformance-seed=7 --conformance-effort=standard replays it)"
    )


def test_shrinking_stops_when_its_time_is_up(monkeypatch):
    monkeypatch.setattr(generating, "SHRINKING_SECONDS", -1)
    seen = []
    with pytest.raises(RuleFailure):
        search(lab(), LISTS, lambda value: (seen.append(value), refuse_long(value)), examples=50)
    assert [value for value in seen if len(value) > 2] == seen[-1:]


def test_a_failure_that_happens_once_is_still_the_providers():
    failures = [RuleFailure("only once")]

    def check(value):
        if failures:
            raise failures.pop()

    with pytest.raises(RuleFailure, match="only once"):
        search(lab(), LISTS, check, examples=5)


def test_any_other_error_ends_the_search_at_once():
    seen = []

    def check(value):
        seen.append(value)
        raise KitError("ours")

    with pytest.raises(KitError, match="ours"):
        search(lab(), LISTS, check, examples=5)
    assert len(seen) == 1


def test_ids_that_a_provider_draws_from_random_do_not_repeat():
    ids = []
    search(lab(), LISTS, lambda value: ids.append(random.random()), examples=10)
    ids.append(random.random())
    assert len(set(ids)) == len(ids) == 11


USERS_PROJECT = """
import sys, types
from hypothesis import Phase, Verbosity, settings, strategies as st
from conformance.harness.generated.generating import search
from conformance.harness.settings import Settings

def values():
    seen = []
    search(types.SimpleNamespace(settings=Settings()), st.integers(), seen.append, examples=150)
    return seen

plain = values()
import literals
settings.register_profile(
    "theirs", max_examples=1, phases=[Phase.explicit], verbosity=Verbosity.debug, derandomize=True
)
settings.load_profile("theirs")
print(len(plain), values() == plain, settings().max_examples)
"""


def test_the_users_folder_profiles_and_modules_play_no_part(tmp_path):
    (tmp_path / "literals.py").write_text(f"NUMBERS = {list(range(700_000, 700_050))}")
    run = subprocess.run(
        [sys.executable, "-B", "-c", USERS_PROJECT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("150 True 1\n", "")
    assert [path.name for path in tmp_path.iterdir()] == ["literals.py"]
