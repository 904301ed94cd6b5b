"""The language reference agrees with the catalog, and its snippets are valid."""

import re
import runpy
from pathlib import Path

import pytest

import minibugs

DOCS = Path(__file__).parents[2] / "docs"
SNIPPETS = [
    snippet
    for page in (
        "language.md",
        "from-winbugs-and-jags.md",
        "rarer.md",
        "nimble.md",
        "definitions.md",
    )
    for snippet in re.findall(r"(?s)```bugs\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"))
]


def test_the_tables_are_current():
    script = runpy.run_path(str(DOCS / "generate.py"))
    text = "".join(path.read_text(encoding="utf-8") for path in script["PAGES"])
    assert text == script["refreshed"](text), "run python docs/generate.py"
    assert sorted(re.findall(r"<!-- generated: (.*) -->", text)) == sorted(script["tables"]())


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_snippets_are_valid_models(snippet, monkeypatch):
    monkeypatch.chdir(DOCS.with_name("models"))
    assert minibugs.check(snippet).to_dict()["unknown"].count > 0
