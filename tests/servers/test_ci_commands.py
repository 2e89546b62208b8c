"""How ci/certify reads its command line, and that every tool is pinned."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ci.support import certify, environment

SQLITE = "reference_providers.sqlite:factory"
MEMORY = "reference_providers.memory:factory"


@pytest.mark.parametrize(
    ("line", "factories", "for_pytest"),
    [
        ("", [SQLITE], []),
        ("-k memory -n 2", [SQLITE], ["-k", "memory", "-n", "2"]),
        ("memory my.module:make memory -x", [MEMORY, "my.module:make"], ["-x"]),
        ("--replica-set memory --postgres-version 15 --p", [MEMORY], ["--p"]),
        ("memory leases.py::one-winner", [MEMORY], ["leases.py::one-winner"]),
        ("all motor", list(certify.FACTORIES.values()), []),
    ],
)
def test_leading_words_name_providers_and_the_rest_goes_to_pytest(line, factories, for_pytest):
    options = certify.parse(line.split())

    assert (options.factories, options.rest) == (factories, for_pytest)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("postgress", "'postgress': choose from memory, sqlite, postgres, mongodb, motor, all"),
        ("--mongodb-version ../5", "'../5' is not a version"),
    ],
)
def test_a_wrong_word_is_named(line, message, capsys):
    with pytest.raises(SystemExit):
        certify.parse(line.split())

    assert message in capsys.readouterr().err


def test_every_dependency_has_a_pin_that_satisfies_it():
    settings = tomllib.loads(environment.PYPROJECT.read_text())
    project, groups = settings["project"], settings["dependency-groups"].values()
    tools = [line for group in groups for line in group if isinstance(line, str)]
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    pins = dict(re.findall(r"^(\S+)==(\S+)", environment.CONSTRAINTS.read_text(), re.MULTILINE))

    for line in [*project["dependencies"], *extras, *tools]:
        requirement = Requirement(line)
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"run ci/pin for {line}"
