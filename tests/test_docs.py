"""Runs the samples of the README and the docs, each page in order, among the example models.

- `console`: every `$` line runs, and prints what follows it, if anything does. `...` stands for any
  text. A command with --seed samples, so its figures may differ on another processor.
- `python`: runs, in one namespace for the page.
- `bugs`: is a valid model. With a file name as its first comment, it is saved too. That may go
  on with its data, as in `# line.bug, for line.csv`.
- `sh`: installs, tests or benchmarks, and is not run here. See test_install.py.
- `r`: is run by r/test_packages.py, where there is R.
"""

import re
import shlex
from pathlib import Path

import pytest

import minibugs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NUMBER = r"[-+]?\d[\d,.]*(e[-+]\d+)?"


def assert_prints(output, expected, sampled):
    output, expected = (" ".join(text.split()) for text in (output, expected))
    if sampled:
        output, expected = (
            re.sub(NUMBER, "0", text.replace("...", " ... ")) for text in (output, expected)
        )
        output, expected = (" ".join(text.split()) for text in (output, expected))
    pattern = ".*".join(re.escape(part.strip()) for part in expected.split("..."))
    assert not expected or re.fullmatch(pattern, output), output


def run_console(block, command):
    for line, expected in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", block):
        program, *arguments = shlex.split(line)
        if program == "cat":
            output = Path(*arguments).read_text()
        else:
            status, output, errors = command(*arguments)
            assert (program, status) == ("minibugs", 0), f"{line}\n{errors}"
        assert_prints(output, expected, "--seed" in arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples(page, command):
    namespace = {}
    for kind, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8")):
        assert kind in ("console", "python", "bugs", "sh", "json", "text", "r")
        if kind == "console":
            run_console(block, command)
        elif kind == "python":
            exec(block, namespace)
        elif kind == "bugs":
            name = re.match(r"# (\S+\.bug)(?:, for (\S+))?\n", block)
            minibugs.check(block, name and name[2])
            if name:
                Path(name[1]).write_text(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(
        r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / (path or page.name)
        assert target.exists()
        text = target.read_text(encoding="utf-8") if anchor else ""
        headings = [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
            for h in re.findall(r"(?m)^#+ (.*)", text)
        ]
        assert not anchor or anchor in headings, f"{path}#{anchor}"
