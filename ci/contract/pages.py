"""Fill the templates beside this file, and write them to docs/contract/."""

import inspect
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ci.contract import interface
from conformance.harness.catalog import Rule, all_rules, topics

FOLDER = Path(__file__).parents[2] / "docs" / "contract"
_TEMPLATES = ("index", "interface", "differences", "topic")
_NOTICE = "<!-- Written by ci/contract-docs. Edit the rules or ci/contract/, not this file. -->\n"


def pages() -> dict[str, str]:
    """Each page's text, by its file name."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(doc=inspect.getdoc, labels=_case_labels)
    rules = {topic: [r for r in all_rules() if r.topic == topic] for topic in topics()}
    render = {name: templates.get_template(f"{name}.md.jinja").render for name in _TEMPLATES}
    texts = {
        "README.md": render["index"](titles=topics(), rules=rules),
        "interface.md": render["interface"](interface=interface),
        "differences.md": render["differences"](),
        **{
            f"{topic}.md": render["topic"](title=title, rules=rules[topic])
            for topic, title in topics().items()
        },
    }
    return {name: _NOTICE + text for name, text in texts.items()}


def _case_labels(rule: Rule) -> list[str]:
    return [case.id.removeprefix(rule.id).strip("[]") for case in rule.cases if case.arguments]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for outdated in FOLDER.iterdir():
        outdated.unlink()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
