"""The language reference agrees with the catalog, and its snippets are valid."""

import re
import runpy
from pathlib import Path

import pytest

import minibugs

DOCS = Path(__file__).parents[2] / "docs"
SNIPPETS = [
    snippet
    for page in ("language.md", "from-winbugs-and-jags.md")
    for snippet in re.findall(r"(?s)```bugs\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"))
]


def test_the_tables_are_current():
    page = (DOCS / "language.md").read_text(encoding="utf-8")
    refreshed = runpy.run_path(str(DOCS / "generate.py"))["refreshed"]
    assert page == refreshed(page), "run python docs/generate.py"


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_snippets_are_valid_models(snippet, monkeypatch):
    monkeypatch.chdir(DOCS.with_name("models"))
    assert minibugs.check(snippet).to_dict()["unknown"].count > 0
