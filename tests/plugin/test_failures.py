"""What a failure says."""

import shlex

from tests.plugin.projects import LOSES_A_RACE, LOSES_TITLES, ending, output


def test_a_failure_leads_to_the_fix(project):
    project.provider(LOSES_TITLES)
    project.certify().stdout.fnmatch_lines(
        [
            "Rule conversations.kept: A conversation keeps its `title` and `user_id`.",
            "    create_conversation(agent_id='a', title='Hello')",
            "        -> Conversation(id=*",
            "Failure: wrong value: title",
            "    expected: 'Hello'",
            "    actual:   None",
            "Usual cause: A column is missing.",
            "Rerun: pytest --provider=mymodule:factory 'conformance::conversations.kept?title?'",
            "FAILED conformance::conversations.kept?title? - wrong value: title",
        ]
    )


def test_the_rerun_command_runs_that_case_alike(project):
    project.provider(LOSES_TITLES)
    settings = ["--conformance-effort=thorough", "--conformance-seed=7", "--conformance-timeout=9"]
    result = project.certify("--provider=mymodule:right", *settings)
    _, _, *arguments = shlex.split(next(x for x in result.outlines if x.startswith("Rerun:")))
    assert set(settings) < set(arguments)
    project.pytest(*arguments).assert_outcomes(failed=1)


def test_an_error_shows_only_the_providers_own_traceback(project):
    project.provider("    async def get_conversation(self, id): return {}[id]")
    result = project.certify()
    result.stdout.fnmatch_lines(["Traceback*", "*mymodule.py*in get_conversation", "KeyError*"])
    assert "harness" not in output(result)


def test_a_failed_clean_up_is_not_put_down_to_the_rules_usual_cause(project):
    project.provider(
        rest="""
        def dropping(store):
            store.on_drop(lambda: 1 / 0)
            return right()
        """
    )
    result = project.pytest("--provider=mymodule:dropping")
    assert "Failure: on_drop() raised" in output(result)
    assert "Usual cause" not in output(result)


def test_a_race_is_a_timeline(project):
    project.provider(LOSES_A_RACE)
    project.certify().stdout.re_match_lines(
        [rf"    caller {n} \|-+\| +create_task\(" for n in (1, 2, 3)] + [r" {19}\|-+\|  get_tasks"]
    )


def test_many_failures_are_grouped_by_cause(project):
    project.provider(f"{LOSES_TITLES}\n    get_task = None")
    result = project.certify()
    result.assert_outcomes(failed=13, passed=3, skipped=1)
    assert output(result).count("Rerun:") == 2
    result.stdout.fnmatch_lines(
        [
            "2 of the 13 failures are explained above*",
            "  `get_task` is not implemented: 12 cases",
            "  conversations.kept: 1 case",
            "Fix first: `get_task` is not implemented",
        ]
    )
    assert output(project.certify("-v")).count("Rerun:") == 13


def test_a_hang_fails_its_case_and_the_run_goes_on(project):
    project.provider("    async def create_task(self, **fields): await asyncio.sleep(60)")
    result = project.certify("--conformance-timeout=0.2", "--conformance-effort=thorough")
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert "`create_task` hangs: 1 case" in output(result)
    assert "Verified in part: generated.long" in output(result)


def test_a_call_that_blocks_is_stopped_although_connect_used_the_alarm(project):
    project.provider(
        """
    async def connect(self):
        signal.alarm(60)
        await super().connect()
        signal.alarm(0)

    async def create_task(self, **fields): time.sleep(600)
""",
        "import signal",
    )
    result = project.certify_apart("--conformance-timeout=1", "--conformance-effort=thorough")
    assert "`create_task` hangs: 1 case" in output(result)


def test_no_output_holds_a_password(project):
    project.provider(
        """
    async def get_conversation(self, id):
        url = "postgresql://me:" + "hunter" + "2@db/agents"
        print(url)
        logging.getLogger("mine").warning("using %s", url)
        warnings.warn(f"slow: {url}")
        raise OSError(f"cannot reach {url}")
"""
    )
    files = ["r.json", "r.md", "r.html"]
    result = project.certify(
        *(f"--conformance-report={name}" for name in files),
        "--conformance-write-known-failures=known.toml",
        "--junitxml=junit.xml",
        "-ojunit_logging=all",
        "-Wdefault",
    )
    for text in [output(result), *((project.path / n).read_text() for n in [*files, "junit.xml"])]:
        assert "postgresql://me:***@db/agents" in text
        assert "hunter2" not in text
    assert "hunter2" not in (project.path / "known.toml").read_text()
