import pytest

import minibugs
from minibugs.bundled_files import bundled
from minibugs.cli import main


@pytest.fixture(scope="session")
def clinics():
    models = bundled("models")
    return minibugs.run(models / "clinics.bug", models / "clinics.csv", draws=300, seed=1)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line among the examples. Gives its status, output and messages."""
    minibugs.copy_examples(tmp_path)
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return command
