"""The manual's code runs, its quotations are current, and its links lead somewhere."""

import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import indent

import pytest
from markdown_it import MarkdownIt

from ci.contract.pages import FOLDER, pages
from conformance.harness import Lab
from conformance.harness.catalog import Rule, all_rules
from conformance.harness.factories import load_target
from conformance.harness.settings import Settings
from conformance.harness.watching import RETURN_TYPES, find_method
from reference_providers import BaseStorageProvider

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [t.content for t in tokens(page) if t.type == "fence" and t.info == language]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{name(page)}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, "python"), 1)
    ],
)
def test_a_program_in_the_docs_runs(code, tmp_path):
    (tmp_path / "program.py").write_text(code, encoding="utf-8")
    # Examples use fixed names, so they must never meet a server that the developer gave.
    given = ("CONFORMANCE_POSTGRES_URL", "CONFORMANCE_MONGODB_URL")
    environment = {key: value for key, value in os.environ.items() if key not in given}
    run = subprocess.run(
        [sys.executable, "program.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr


def test_the_example_provider_conforms():
    command = [sys.executable, "-m", "pytest", "--provider=document_provider:factory"]
    run = subprocess.run(
        [*command, "-p", "no:cacheprovider"], cwd=DOCS / "examples", capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-5000:]
    assert "\nCONFORMS" in run.stdout


def test_the_tutorial_quotes_the_example_and_names_every_hook():
    tutorial = DOCS / "writing-a-provider.md"
    source = (DOCS / "examples" / "document_provider.py").read_text(encoding="utf-8")
    quotations = blocks(tutorial, "py")
    assert quotations
    for code in quotations:
        assert code in source or indent(code, "    ") in source
    hooks = {
        name
        for name, member in inspect.getmembers(BaseStorageProvider)
        if name.startswith("_") and (member.__doc__ or "").startswith("Hook")
    }
    assert set(re.findall(r"`(_\w+)`", tutorial.read_text(encoding="utf-8"))) == hooks


def test_the_example_rule_passes():
    names = {}
    exec(blocks(DOCS / "adding-a-rule.md", "python")[0], names)
    (rule,) = [value for value in names.values() if isinstance(value, Rule)]
    with Lab(load_target("reference_providers.memory:factory"), Settings()) as lab:
        assert lab.run(rule.cases[0]).outcome == "passed"


def test_the_published_contract_is_current():
    published = {page.name: page.read_text(encoding="utf-8") for page in FOLDER.iterdir()}
    assert published == pages(), "run ci/contract-docs"


def test_each_rules_example_calls_the_real_interface():
    """The examples are fragments, so they are bound to the signatures instead of run."""
    provider, wrong = BaseStorageProvider(), []
    for rule in all_rules():
        for call in ast.walk(ast.parse(rule.example, rule.id)):
            if isinstance(call, ast.Call) and ast.unparse(call.func).startswith("p."):
                method = ast.unparse(call.func).removeprefix("p.")
                assert method in {*RETURN_TYPES, "capabilities", "is_connected"}, rule.id
                keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
                signature = inspect.signature(find_method(provider, method))
                spread = len(keywords) < len(call.keywords)
                try:
                    (signature.bind_partial if spread else signature.bind)(*call.args, **keywords)
                except TypeError as error:
                    wrong.append(f"{rule.id}: {method}: {error}")
    assert wrong == []


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        children = [child for token in tokens(page) for child in token.children or ()]
        for link in [child.attrs["href"] for child in children if child.type == "link_open"]:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if "://" not in link and not (
                target.exists() and (not anchor or anchor in anchors(target))
            ):
                broken.append(f"{name(page)}: {link}")
    assert broken == []
