import os
import random
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from minibugs.cli import main

MODELS = Path(__file__).parents[1] / "models"
os.environ["MINIBUGS_CACHE"] = ""  # the tests leave nothing in the user's folders


def pytest_addoption(parser):
    parser.addoption("--fresh-seeds", action="store_true", help="draw new seeds for every test")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Whatever is given no seed gets one from the test's name, so that a failure can be repeated."""
    if not item.config.getoption("--fresh-seeds"):
        secrets.randbelow = random.Random(item.nodeid).randrange


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Works in a folder that holds a copy of the example models."""
    shutil.copytree(MODELS, tmp_path, copy_function=shutil.copyfile, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(examples, capsys):
    """Runs `minibugs` with these arguments, in this process, among the examples."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
