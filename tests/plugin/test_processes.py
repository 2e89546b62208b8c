"""Workers, Ctrl-C and exiting."""

import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from tests.plugin.projects import (
    CASES,
    LOSES_TITLES,
    ONLY_OUR_PLUGINS,
    PROVIDER,
    TINY_CATALOG,
    ending,
    output,
)


def test_workers_give_the_same_reports(project):
    project.provider(LOSES_TITLES)
    more = ["--provider=mymodule:right", "--conformance-report=report.json", "--junitxml=junit.xml"]

    def run(*arguments):
        assert "wrong value: title" in output(project.certify(*more, *arguments))
        suite = ElementTree.parse(project.path / "junit.xml")
        assert len(suite.findall(".//testcase")) == 2 * CASES
        assert [f.get("message") for f in suite.findall(".//failure")] == ["wrong value: title"]
        return [
            (provider["verdict"], [(rule["id"], rule["outcome"]) for rule in provider["rules"]])
            for provider in project.json()["providers"]
        ]

    serial = run()
    assert [verdict for verdict, _ in serial] == ["does-not-conform", "conforms"]
    assert run("-n", "2") == serial


def test_a_narrowed_run_under_workers_exits_with_0(project):
    assert ending(project.certify("-n", "1", "conformance::tasks")) == (0, "INCOMPLETE")


def test_a_wrong_factory_under_workers_is_one_message(project):
    project.provider(rest="def factory(store): raise OSError('no route')")
    result = project.certify("-n", "2")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert output(result).count("the factory raised OSError: no route") == 1


def test_a_crashed_worker_is_no_pass(project):
    project.provider("    async def create_task(self, **fields): os._exit(0)")
    result = project.certify("-n", "1")
    assert ending(result) == (1, "INCOMPLETE")
    assert "an xdist worker ended" in output(result)


@pytest.mark.parametrize(
    "leak",
    [
        "threading.Thread(target=time.sleep, args=[600]).start()",
        "await asyncio.to_thread(time.sleep, 600)",
    ],
)
def test_a_leaked_thread_does_not_keep_pytest_from_exiting(project, leak):
    project.provider(f"    async def create_task(self, **fields): {leak}")
    result = project.certify_apart("--conformance-timeout=0.2")
    assert ending(result) == (1, "DOES NOT CONFORM")


@pytest.mark.parametrize("workers", ["0", "1"])
def test_ctrl_c_drops_the_store(project, workers):
    project.provider(
        """
    async def create_task(self, **fields):
        open("waiting", "w").close()
        await asyncio.sleep(60)
""",
        """
        def factory(store):
            os.mkdir(store.name)
            store.on_drop(lambda: os.rmdir(store.name))
            return Mine()
        """,
    )
    scratch = project.pytester.mkdir("scratch")
    arguments = [*ONLY_OUR_PLUGINS, *TINY_CATALOG, PROVIDER, "-n", workers]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *arguments],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job, as CI may be, inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as run:
        while run.poll() is None and not (project.path / "waiting").exists():
            time.sleep(0.02)
        os.killpg(run.pid, signal.SIGINT)
        printed, _ = run.communicate(timeout=30)
    assert run.returncode == pytest.ExitCode.INTERRUPTED
    assert "INCOMPLETE: mymodule:factory" in printed
    assert [*project.path.glob("conformance_*"), *scratch.glob("conformance_*")] == []
