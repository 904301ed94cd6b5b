import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from minibugs.cli import main

MODELS = Path(__file__).parents[1] / "models"
os.environ["MINIBUGS_CACHE"] = ""  # the tests leave nothing in the user's folders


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
