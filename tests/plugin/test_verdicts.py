"""Which runs earn a certificate, and which exit status each gets."""

import pytest

from tests.plugin.projects import CASES, LOSES_TITLES, ending, output, verdicts


def test_a_right_provider_conforms_beside_what_was_not_verified(project):
    result = project.pytest("--provider=mymodule:right")
    assert ending(result) == (0, "CONFORMS")
    result.assert_outcomes(passed=CASES - 2, skipped=2)
    result.stdout.fnmatch_lines(
        [
            "Topic * passed  failed  not claimed  not verified",
            "Conversations * 2 * - * - * -",
            "All * 15 * - * 1 * 1",
            "  Not claimed: atomic_update, events, leases,*",
            "  Not verified: files.no-orphans (the factory does not call*",
        ]
    )


def test_a_pass_with_a_note_is_listed(project):
    assert "Verified in part: files.no-orphans (only up to 1 byte)" in output(project.certify())


def test_one_failure_does_not_conform(project):
    project.provider(LOSES_TITLES)
    assert ending(project.certify()) == (1, "DOES NOT CONFORM")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["-k", "conversations"], 0),
        (["--deselect", "conformance::tasks.unknown[n3]"], 0),
        (["conformance::conversations.kept"], 0),
        (["--conformance-effort=quick"], 0),
        (["-k", "nothing_at_all"], 5),
        (["-m", "not conformance"], 5),
    ],
)
def test_a_narrowed_run_is_incomplete(project, arguments, status):
    result = project.certify(*arguments)
    assert ending(result) == (status, "INCOMPLETE")
    assert "CONFORMS" not in output(result)


def test_a_filter_that_leaves_everything_in_still_certifies(project):
    assert ending(project.certify("-m", "conformance")) == (0, "CONFORMS")


def test_stopping_at_the_first_failure_and_rerunning_it(project):
    project.provider(LOSES_TITLES)
    result = project.certify("-x")
    assert ending(result) == (1, "DOES NOT CONFORM")
    result.assert_outcomes(failed=1)
    project.provider()
    result = project.certify("--lf")
    assert ending(result) == (0, "INCOMPLETE")
    result.assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "meddling",
    [
        "items[0].add_marker(pytest.mark.skip)",
        "items[0].add_marker(pytest.mark.xfail(run=False))",
        "items[0].runtest = lambda: None",
        "del items[0]",
    ],
)
def test_a_conftest_cannot_leave_a_case_out(project, meddling):
    hook = f"import pytest\ndef pytest_collection_modifyitems(items):\n    {meddling}"
    project.write("conftest.py", hook)
    assert ending(project.certify()) == (1, "INCOMPLETE")


def test_a_conftest_cannot_excuse_a_failure(project):
    project.provider(LOSES_TITLES)
    hook = "def pytest_collection_modifyitems(items):\n    items[0].add_marker('xfail')"
    project.write("conftest.py", hook)
    assert ending(project.certify()) == (1, "DOES NOT CONFORM")


@pytest.mark.parametrize("escape", ["skip", "xfail"])
def test_a_provider_cannot_skip_a_case(project, escape):
    project.provider(f"    async def get_task(self, id): pytest.{escape}('not yet')")
    result = project.certify()
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert "no rule can be skipped: 12 cases" in output(result)


@pytest.mark.parametrize(
    ("trouble", "note"), [("inconclusive", "the search ran out"), ("buggy", "a slip in the kit")]
)
def test_an_undecided_case_is_no_pass(project, monkeypatch, trouble, note):
    monkeypatch.setenv("TINY_RULE", trouble)
    result = project.certify()
    assert ending(result) == (1, "INCOMPLETE")
    assert note in " ".join(output(result).partition("Inconclusive: concurrency.all")[2].split())


def test_a_claimed_capability_without_its_methods_fails(project):
    project.provider(
        """
    def capabilities(self):
        return Capabilities(max_file_bytes=2**20, max_state_bytes=2**20, leases=True)
"""
    )
    result = project.certify()
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert "`acquire_lease` is not implemented: 1 case" in output(result)


def test_required_capabilities_must_be_claimed(project):
    result = project.certify("--conformance-require=leases, events")
    assert ending(result) == (1, "DOES NOT CONFORM")
    assert "but not claimed: events, leases" in output(result)
    memory = "--provider=reference_providers.memory:factory"
    assert ending(project.pytest(memory, "--conformance-require=leases")) == (0, "CONFORMS")
    result = project.pytest(memory, "--conformance-require=all")
    assert "but not claimed: persistent, multi_instance" in output(result)


def test_several_providers_get_one_matrix_and_a_verdict_each(project):
    project.provider(LOSES_TITLES)
    result = project.certify("--provider", "mymodule:right")
    assert (result.ret, verdicts(result)) == (1, ["DOES NOT CONFORM", "CONFORMS"])
    result.stdout.fnmatch_lines(
        [
            "FAILED conformance/mymodule:factory::conversations.kept?title?*",
            "Cases passed * mymodule:factory * mymodule:right",
            "Conversations * 1/2, 1 failed * 2/2",
            "Leases * not claimed * not claimed",
        ]
    )
