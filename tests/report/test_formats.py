"""The JSON and Markdown reports, and the layout of a timeline."""

import json
from importlib.metadata import version
from pathlib import Path

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from conformance.harness.catalog import all_rules
from conformance.harness.outcomes import CallRecord
from conformance.harness.settings import Effort
from conformance.plugin.entry import OPTIONS
from conformance.report.files import FORMATS
from conformance.report.model import Report
from conformance.report.timeline import spans
from tests.report.samples import AS_SHOWN, sample_report

MANUAL = Path(__file__).parents[2] / "docs" / "options.md"


def test_json_has_one_entry_for_each_rule():
    report = json.loads(FORMATS[".json"](sample_report()))
    assert (report["schema_version"], report["effort"], report["seed"]) == (1, "standard", 7)
    assert report["kit_version"] == version("agent-storage-conformance")
    good, bad = report["providers"]
    assert (good["factory"], good["verdict"]) == ("stores.good:factory", "conforms")
    assert (good["capabilities"]["leases"], good["capabilities"]["events"]) == (True, False)
    assert [rule["id"] for rule in good["rules"]] == [
        rule.id for rule in all_rules() if rule.effort <= Effort.STANDARD
    ]
    assert (bad["verdict"], bad["rules"][0]["outcome"]) == ("does-not-conform", "failed")
    assert bad["rules"][0]["cases"][0]["failure"]["actual"] == AS_SHOWN


def test_the_manual_names_every_option_and_every_field():
    fields = {
        name
        for record in msgspec.json.schema(Report)["$defs"].values()
        for name in record["properties"]
    }
    names = [f"`{name}`" for name in fields] + [f"`--conformance-{name}=" for name in OPTIONS]
    assert [name for name in names if name not in MANUAL.read_text(encoding="utf-8")] == []


def test_markdown_keeps_a_providers_text_as_text():
    page = MarkdownIt("commonmark").enable("table").render(FORMATS[".md"](sample_report()))
    assert "<strong>DOES NOT CONFORM</strong>: stores.__bad__:factory" in page
    assert '<th style="text-align:right">__bad__</th>' in page
    assert page.count("<h1>") == 1
    assert page.count("</details>") == 2
    assert [tag for tag in ("<script", "<img", "<a ", "<strong>bold") if tag in page] == []


def test_markdown_fits_a_pull_request_however_much_fails():
    assert len(FORMATS[".md"](sample_report(failing=300))) < 65_536


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 8)), max_size=8))
def test_spans_share_a_column_exactly_if_the_calls_overlapped(calls):
    rows = spans([CallRecord(call="f()", start=at, end=at + length) for at, length in calls])
    assert len(rows) == len(calls)
    for a in rows:
        for b in rows:
            assert (a.last < b.first) == (a.record.end < b.record.start)
