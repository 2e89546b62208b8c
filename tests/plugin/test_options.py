"""Options, settings and test ids."""

import pytest

from tests.plugin.projects import CASES, PROVIDER, ending, output


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--conformance-effort=fast", "must be quick, standard or thorough, not 'fast'"),
        ("--conformance-seed=1.5", "must be a whole number"),
        ("--conformance-timeout=0", "seconds above 0"),
        ("--conformance-timeout=nan", "seconds above 0"),
        ("--conformance-require=lease", "Did you mean leases?"),
        ("--conformance-require=", "takes all, or any of"),
        ("--conformance-report=out.txt", "must end in one of .json, .md, .html"),
        ("--conformance-known-failures=.", "is a folder"),
        ("-oconformance_seed=x", "the setting conformance_seed is wrong"),
        ("conformance::tasks.unknwon", "Did you mean tasks.unknown"),
        ("conformance/other:factory::tasks", "other:factory, which is not in this run"),
    ],
)
def test_a_wrong_option_is_refused(project, argument, message):
    result = project.certify(argument)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in str(result.stderr)


def test_every_option_can_stand_in_the_settings_file(project, monkeypatch):
    project.write("known.toml", "")
    project.write(
        "pyproject.toml",
        """
        [tool.pytest.ini_options]
        conformance_provider = ["mymodule:factory", "mymodule:right"]
        conformance_effort = "thorough"
        conformance_seed = 7
        conformance_timeout = 2.5
        conformance_require = ["leases"]
        conformance_report = ["out/report.json"]
        conformance_known_failures = "known.toml"
        conformance_write_known_failures = "written.toml"
        """,
    )
    monkeypatch.chdir(project.pytester.mkdir("below"))
    result = project.pytest()
    assert output(result).count("(seed 7, timeout 2.5)") == 2
    assert "but not claimed: leases" in output(result)
    assert len(project.json("out/report.json")["providers"]) == 2
    assert (project.path / "written.toml").exists()

    result = project.certify("--conformance-seed=8")
    assert output(result).count("(seed 8, timeout 2.5)") == 1


def test_collecting_calls_no_factory_and_gives_no_verdict(project):
    project.provider(rest="def factory(store): raise OSError")
    result = project.certify("--collect-only", "-q")
    assert result.ret == 0
    assert result.outlines[0] == "conformance::conversations.kept[title]"
    assert len([line for line in result.outlines if "::" in line]) == CASES
    assert "INCOMPLETE" not in output(result)


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        ("conformance::tasks.unknown[n1]", 1),
        ("conformance/mymodule:factory::tasks.unknown[n1]", 1),
        ("conformance::tasks.unknown", 12),
        ("tasks.unknown", 12),
        ("conformance::conversations", 2),
        ("conformance::generated.long", 1),
    ],
)
def test_a_typed_id_selects_its_cases(project, typed, count):
    project.certify(typed).assert_outcomes(passed=count)


@pytest.mark.parametrize("more", [[], ["--provider=mymodule:right"]])
def test_an_id_printed_below_the_root_folder_can_be_pasted(project, monkeypatch, more):
    project.write("pytest.ini", "[pytest]")
    monkeypatch.chdir(project.pytester.mkdir("below"))
    printed = next(x for x in project.certify("-vv", *more).outlines if "PASSED" in x)
    assert "<-" not in printed
    project.certify(printed.split()[0], *more).assert_outcomes(passed=1)


def test_a_provider_named_twice_runs_once(project):
    assert ending(project.certify(PROVIDER)) == (0, "CONFORMS")


def test_a_report_that_cannot_be_written_fails_the_run(project):
    result = project.certify("--conformance-report=mymodule.py/report.json")
    assert result.ret == 1
    assert "Could not write" in output(result)
