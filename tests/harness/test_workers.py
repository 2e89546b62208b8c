"""Rules that need other processes, and the life of those processes."""

import os
import subprocess
import sys

import pytest

from conformance.harness import Lab
from conformance.harness.factories import Target, load_target
from conformance.harness.faults import settling
from conformance.harness.settings import Settings
from conformance.rules.races import exits
from tests.harness import shared_file
from tests.harness.one_case import case_named, run_case
from tests.providers.plain.core import PlainProvider

CREATES = "processes.creates[creates.messages]"
FAULTS = [
    ("LockPerObject", "conversations.one-writer-wins", "of 12 calls"),
    ("LockPerProcess", "processes.updates[one-writer-wins]", "of 12 calls"),
    ("NeverAwaits", "processes.leases[one-winner.new-key]", "of 12 askers"),
    ("ChecksThenCreates", "processes.first-connects", "connect() raised"),
    ("ReadsLocalTime", "processes.another-time-zone[side-by-side]", "get_message"),
    ("RecordBeforeContent", "faults.killed-at-an-await[files]", "save_file was killed"),
    ("LeaksAThread", "lifecycle.process-exits[connect-twice]", "left: forgotten"),
]


def spec(name):
    return f"{shared_file.__name__}:{name}"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("SHARED_FILE_KIT_PID", str(shared_file.KIT_PID))
    monkeypatch.setattr(settling, "SETTLING_SECONDS", 0.05)
    monkeypatch.setattr(exits, "SECONDS_TO_EXIT", 0.5)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.parametrize(("name", "case", "message"), FAULTS)
def test_a_fault_that_needs_company_is_caught(name, case, message):
    failure = run_case(spec(name), case).failure
    assert message in f"{failure.message} {failure.actual}"


def test_a_lock_per_process_passes_in_one_process():
    assert run_case(spec("LockPerProcess"), "conversations.one-writer-wins").outcome == "passed"


def test_the_crew_is_reused_leaves_the_hooks_alone_and_ends_with_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_LOG", str(tmp_path / "hooks"))
    with Lab(load_target(spec("with_hooks")), Settings()) as lab:
        assert [lab.run(case_named(CREATES)).outcome for _ in range(2)] == ["passed"] * 2

    log = [line.split() for line in (tmp_path / "hooks").read_text().splitlines()]
    elsewhere = [(hook, int(pid)) for hook, _, pid in log if int(pid) != os.getpid()]
    assert [hook for hook, _ in elsewhere] == ["factory"] * 6
    assert [is_running(pid) for pid in {pid for _, pid in elsewhere}] == [False] * 3
    assert sorted(s for hook, s, _ in log if hook == "drop") == sorted({s for _, s, _ in log})


def test_an_error_in_a_worker_comes_with_its_traceback_and_no_password(monkeypatch):
    monkeypatch.setenv("HOW", "raise")
    failure = run_case(spec("FailsElsewhere"), CREATES).failure

    assert failure.message.startswith("process1.create_message(")
    assert "in explode" in failure.traceback
    assert "secret" not in repr(failure)


def test_a_worker_that_crashes_fails_the_rule_with_its_last_output(monkeypatch):
    monkeypatch.setenv("HOW", "crash")
    failure = run_case(spec("FailsElsewhere"), CREATES).failure

    assert failure.message == "another process died during create_message"
    assert failure.traceback == "the last words"


def test_a_hung_worker_is_ended_and_start_up_is_not_timed(monkeypatch, tmp_path):
    (tmp_path / "slow_import.py").write_text(
        "import os, time\n"
        "from tests.harness.shared_file import KIT_PID, FailsElsewhere\n"
        "time.sleep(3.2 * (os.getpid() != KIT_PID))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HOW", "hang")
    # The timeout also holds for this process's own calls, which create and sync a database.
    with Lab(load_target("slow_import:FailsElsewhere"), Settings(timeout=3)) as lab:
        crew = lab.workers.crew()
        failure = lab.run(case_named(CREATES)).failure

        assert failure.cause == "`create_message` hangs"
        assert not any(is_running(worker.pid) for worker in crew)


def test_a_factory_that_a_worker_cannot_import_is_inconclusive():
    result = run_case(Target("nowhere_to_be_found:factory", shared_file.OnFile), CREATES)

    assert result.outcome == "inconclusive"
    assert "could not load nowhere_to_be_found:factory" in result.notes[0]


def test_a_worker_ends_when_the_kit_is_killed(tmp_path):
    (tmp_path / "locker.py").write_text(
        "import fcntl\n"
        "held = open('lock', 'w')\n"
        "fcntl.flock(held, fcntl.LOCK_SH)\n"
        "def factory(): ...\n"
    )
    program = (
        "import os; from conformance.harness.processes.workers import Workers;"
        "Workers('locker:factory').fresh().wait_until_ready(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -9

    alone = "import fcntl; fcntl.flock(open('lock'), fcntl.LOCK_EX)"
    wait_for_the_lock = [sys.executable, "-c", alone]
    assert subprocess.run(wait_for_the_lock, cwd=tmp_path, timeout=60).returncode == 0


def test_a_factory_that_works_only_here_is_not_held_against_a_provider_without_flags():
    target = Target("nowhere_to_be_found:factory", PlainProvider)

    assert run_case(target, "lifecycle.process-exits[reconnect]").outcome == "not-verified"
