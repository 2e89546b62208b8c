"""Generated call sequences: what they cover, how they shrink, and that their snippets run."""

import subprocess
import sys
from datetime import timedelta
from functools import cache

import pytest

from conformance.harness import Lab
from conformance.harness.factories import load_target
from conformance.harness.flags import ARGUMENT_FLAGS, FLAGS, METHOD_FLAGS
from conformance.harness.generated import generating
from conformance.harness.model import machine
from conformance.harness.model.playing import play, shrunk
from conformance.harness.model.provider import predict
from conformance.harness.model.steps import START, Call, MoveClock, Ref, Restart
from conformance.harness.settings import Settings
from conformance.harness.watching import RETURN_TYPES
from conformance.rules.generated_sequences import RUNS, STEPS, sequences

FAULTS = "tests.harness.sequence_faults"
generate_scripts = cache(machine.generate_scripts)


@pytest.fixture(autouse=True)
def quick_and_independent_of_load(monkeypatch):
    monkeypatch.setattr(generating, "SHRINKING_SECONDS", float("inf"))
    monkeypatch.setattr(machine, "generate_scripts", generate_scripts)


def standard_scripts(flags=FLAGS):
    return generate_scripts(frozenset(flags), seed=0, runs=RUNS, steps=STEPS)


def steps_of(scripts):
    return [prediction.step for script in scripts for prediction in script]


@cache
def failure_of(fault):
    with Lab(load_target(f"{FAULTS}:{fault}"), Settings()) as lab:
        return lab.run(sequences.cases[0]).failure


def test_a_standard_run_makes_every_call_and_moves_the_clock_and_restarts():
    steps = steps_of(standard_scripts())
    calls = [step for step in steps if isinstance(step, Call)]
    assert {call.method for call in calls} == set(RETURN_TYPES) - {"connect", "disconnect"}
    assert {call.through for call in calls} == {0, 1, 2}
    assert {type(step) for step in steps} == {Call, MoveClock, Restart}


def test_a_script_uses_nothing_that_is_not_claimed():
    steps = steps_of(standard_scripts(flags=()))
    calls = [step for step in steps if isinstance(step, Call)]
    assert len(calls) > 300
    assert Restart() not in steps
    assert {call.through for call in calls} == {0}
    assert not {call.method for call in calls} & METHOD_FLAGS.keys()
    assert not {name for call in calls for name in call.kwargs} & ARGUMENT_FLAGS.keys()


def test_only_the_seed_varies_the_scripts():
    first, again, other = (
        generate_scripts.__wrapped__(frozenset(FLAGS), seed=seed, runs=6, steps=10)
        for seed in (1, 1, 2)
    )
    assert first == again != other


def creation(name, through=0):
    return Call("create_task", (), {"agent_id": "a", "input": ""}, through, name)


@pytest.mark.parametrize(
    ("between", "is_determined"),
    [
        ([creation("task2")], True),
        ([creation("task2", through=1)], False),
        ([Restart(), creation("task2")], False),
        ([MoveClock(START + timedelta(seconds=1)), creation("task2", through=1)], True),
    ],
)
def test_a_list_is_left_out_if_different_objects_wrote_a_tie(between, is_determined):
    listing = Call("get_tasks")
    assert (predict([creation("task1"), *between, listing])[-1].step is listing) == is_determined


def test_a_call_is_left_out_with_the_one_that_created_its_record():
    assert predict([Call("get_task", (Ref("task1"),))]) == []


@pytest.mark.parametrize(
    ("fault", "most_lines", "shown"),
    [
        ("MessageBumpsVersion", 4, "version"),
        ("ListsOnlyOneMessage", 5, "t.same(len(result.data), 2,"),
        ("ShowsExpiredLeases", 6, "t.clock.move_to("),
        ("RaisesTheWrongError", 5, "await t.raises(NotFoundError, p."),
        ("CrashesOnDeletedTasks", 3, "    await p.get_task_result(task"),
        ("LosesTasksInARestart", 4, "p = await t.restart()"),
        ("HidesTasksFromOtherObjects", 4, "await t.another()"),
    ],
)
def test_a_failure_shrinks_to_a_snippet_that_shows_it(
    fault, most_lines, shown, monkeypatch, capsys
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    failure = failure_of(fault)
    assert "--conformance-seed=0 --conformance-effort=standard" in failure.message
    assert shown in failure.snippet
    assert failure.snippet.count("\n    ") - 1 <= most_lines, failure.snippet
    with pytest.raises(SystemExit, match=r"expected: .*\nactual: "):
        exec(failure.snippet, {})
    exec(failure.snippet.replace(f"{FAULTS}:{fault}", "reference_providers.sqlite:factory"), {})
    assert capsys.readouterr().out == "The provider did as expected.\n"


def test_a_snippet_runs_as_a_file_from_the_factorys_folder(tmp_path, pytestconfig):
    file = tmp_path / "snippet.py"
    file.write_text(failure_of("ListsOnlyOneMessage").snippet)
    run = subprocess.run(
        [sys.executable, file], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert run.returncode == 1
    assert run.stderr == "wrong value: get_messages\nexpected: 2\nactual:   1\n"


def test_shrinking_stops_when_its_time_is_up():
    with Lab(load_target(f"{FAULTS}:MessageBumpsVersion"), Settings()) as lab:
        found = next(filter(None, (play(lab, each) for each in standard_scripts(lab.claimed))))
        assert shrunk(lab, found, stop_at=0) is found
        assert len(shrunk(lab, found, stop_at=float("inf")).script) < len(found.script)
