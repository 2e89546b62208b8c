"""The known-failures file: reading it, waiving by it, and writing it."""

import tomllib

import pytest

from conformance.plugin.known_failures import KnownFailuresError, read_known_failures
from conformance.report.waivers import KnownFailure
from tests.plugin.projects import LOSES_TITLES, ending, output, verdicts

KNOWN = "--conformance-known-failures=known.toml"
WRITE = "--conformance-write-known-failures=known.toml"
TITLE = '"conversations.kept[title]" = "no column yet"\n'


@pytest.mark.parametrize("name", ["conversations.kept[title]", "conversations.kept"])
def test_a_waived_case_still_runs(project, name):
    project.provider(LOSES_TITLES)
    project.write("known.toml", f'"{name}" = "no column yet"')
    result = project.certify(KNOWN, "-x", "--conformance-report=report.json")
    assert ending(result) == (0, "CONFORMS WITH 1 WAIVER")
    assert result.parseoutcomes()["xfailed"] == 1
    assert f"Waived: {name} (no column yet)" in output(result)
    (provider,) = project.json()["providers"]
    assert provider["verdict"] == "conforms-with-waivers"
    assert provider["rules"][0]["cases"][0]["failure"]["expected"] == "'Hello'"


def test_a_waiver_covers_nothing_else(project):
    project.provider(f"{LOSES_TITLES}\n    get_task = None")
    project.write("known.toml", TITLE)
    assert ending(project.certify(KNOWN)) == (1, "DOES NOT CONFORM")


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("conversations.kept", [], "conversations.kept passes now"),
        ("tasks.unknown[n1]", ["-k", "n1"], "tasks.unknown[n1] passes now"),
        ("leases.free", [], "leases.free is not claimed"),
        ("tasks.unkown", ["-k", "n1"], "matches no rule or case. Did you mean tasks.unknown"),
    ],
)
def test_a_stale_entry_fails_the_run(project, name, arguments, complaint):
    project.write("known.toml", f'"{name}" = "old"')
    result = project.certify(KNOWN, *arguments)
    assert ending(result) == (1, "INCOMPLETE")
    assert complaint in output(result)


@pytest.mark.parametrize(
    ("entry", "arguments"),
    [
        ('"conversations.kept" = "x"', ["-k", "user_id"]),
        ('"conversations.kept" = "x"', ["--conformance-effort=quick"]),
        ('"generated.long" = "x"', []),
        ('["other:factory"]\n"conversations.kept" = "x"', []),
    ],
)
def test_an_entry_that_was_not_fully_tried_is_not_stale(project, entry, arguments):
    project.write("known.toml", entry)
    assert project.certify(KNOWN, *arguments).ret == 0


def test_an_entry_is_for_every_provider_or_for_the_one_named_above_it(project):
    project.provider(LOSES_TITLES)
    both = (KNOWN, "--provider=mymodule:right")
    project.write("known.toml", TITLE)
    result = project.certify(*both)
    assert (result.ret, verdicts(result)) == (0, ["CONFORMS WITH 1 WAIVER", "CONFORMS"])
    project.write("known.toml", f'["mymodule:right"]\n{TITLE}')
    result = project.certify(*both)
    assert verdicts(result) == ["DOES NOT CONFORM", "INCOMPLETE"]
    assert "of mymodule:right passes now" in output(result)


def test_the_written_file_waives_exactly_the_failures(project):
    project.provider(f"{LOSES_TITLES}\n    get_task = None")
    assert project.certify(WRITE).ret == 1
    assert tomllib.loads((project.path / "known.toml").read_text()) == {
        "conversations.kept[title]": "wrong value: title",
        "tasks.unknown": "`get_task` is not implemented",
    }
    assert ending(project.certify(KNOWN, "-n", "1")) == (0, "CONFORMS WITH 2 WAIVERS")


def test_several_providers_are_written_apart(project):
    project.provider(LOSES_TITLES)
    project.certify(WRITE, "--provider=mymodule:right")
    assert tomllib.loads((project.path / "known.toml").read_text()) == {
        "mymodule:factory": {"conversations.kept[title]": "wrong value: title"}
    }


def test_writing_again_keeps_what_the_author_wrote(project):
    project.provider(f"{LOSES_TITLES}\n    get_task = None")
    others = '["other:factory"]\n"leases.free" = "theirs"\n'
    path = project.write("known.toml", f'# Ours.\n{TITLE}files.no-orphans = "mended"\n{others}')
    project.certify(WRITE)
    assert path.read_text().startswith(f"# Ours.\n{TITLE}")
    assert [(entry.provider, entry.id) for entry in read_known_failures(path)] == [
        (None, "conversations.kept[title]"),
        (None, "tasks.unknown"),
        ("other:factory", "leases.free"),
    ]


def test_writing_never_replaces_another_file(project):
    path = project.write("known.toml", '[project]\nname = "mine"\nversion = "1"\n')
    result = project.certify(WRITE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert path.read_text() == '[project]\nname = "mine"\nversion = "1"\n'


def test_a_missing_file_is_refused(project):
    result = project.certify(KNOWN)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "known.toml does not exist" in output(result)


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf"a.b" = "why"\r\n\r\n',
        b'a.b = "why"',
        b"  ' a.b '\t=  ' why '  # note\n",
        b'"conformance::a.b" = "why"',
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    assert read_known_failures(tmp_path / "f") == [KnownFailure(id="a.b", reason="why")]


@pytest.mark.parametrize(
    ("third_line", "complaint"),
    [
        (b'"c.d" = ""', "c.d has no reason"),
        (b'"c.d" = "  "', "c.d has no reason"),
        (b"c.d = true", "c.d has no reason"),
        (b'["c.d"]', "c.d has no reason"),
        (b'"c.d"', "not valid TOML"),
        (b'"c.d" = no quotes\n', "not valid TOML"),
        (b'"a.b" = "again"\n', "not valid TOML"),
        (b'"c.d" = "caf\xe9"', "Save it as UTF-8"),
    ],
)
def test_a_malformed_file_gets_its_line(tmp_path, third_line, complaint):
    (tmp_path / "f").write_bytes(b'# c.d = comes later\n"a.b" = "like c.d"\n' + third_line)
    with pytest.raises(KnownFailuresError, match=r"line 3\b") as caught:
        read_known_failures(tmp_path / "f")
    assert complaint in str(caught.value)
