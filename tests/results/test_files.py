import errno
import os
import sys
from pathlib import Path

import pytest

import minibugs
from minibugs.bundled_files import bundled
from minibugs.cli import terminal
from minibugs.mcmc.trace import Trace
from minibugs.results.files import write_text

CLINICS = "run clinics.bug --data clinics.csv"


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(minibugs.Model, "run", lambda *_, **__: pytest.fail("it sampled"))


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{CLINICS} --output clinics.csv", "one of the inputs"),
        (f"{CLINICS} --output draws.txt", ".nc, .csv"),
        (f"{CLINICS} --output absent/draws.csv", "cannot write"),
        (f"{CLINICS} --log-likelihood", "needs --output"),
        (f"{CLINICS} --plot-kind rank", "needs --plot"),
        ("run pin.bug --report pin.dat", "one of the inputs"),
        ("run pin.bug --report a.png --plot a.png", "two outputs"),
        ("compare pin.bug --plot absent/a.png", "cannot write"),
        ("explain pin.bug --plot a.gif", ".png, .svg, .pdf"),
        ("graph pin.bug --format dot --output pin.bug", "one of the inputs"),
    ],
)
def test_bad_outputs_are_refused_before_sampling(command, line, words):
    pytest.importorskip("matplotlib")
    status, output, message = command(line)
    assert (status, output) == (2, "") and words in message


@pytest.mark.usefixtures("no_sampling")
@pytest.mark.parametrize(
    ("option", "package", "extra"),
    [("--report a.html", "matplotlib", "plot"), ("--output a.nc", "xarray", "netcdf")],
)
def test_a_missing_package_is_named_before_sampling(command, monkeypatch, option, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    status, _, message = command(f"{CLINICS} {option}")
    assert status == 2 and f"needs {package}" in message and f'pip install ".[{extra}]"' in message


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def pieces():
        yield "new"
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a").write_text("old")
    with pytest.raises(minibugs.UsageError, match="No space"):
        write_text(tmp_path / "a", pieces())
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "old"


def test_an_interrupted_run_writes_its_draws(command, monkeypatch):
    def stopped_early(trace, _, record=Trace._record):
        record(trace, 7)
        trace.chains.workers.interrupted = True

    monkeypatch.setattr(Trace, "_record", stopped_early)
    status, output, _ = command(f"{CLINICS} --plan gradient --draws 1000 --output out.csv")
    assert status == 130 and "4 x 7 draws" in output
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 4 * 7


def test_files_are_written_though_showing_is_cut_short(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(terminal, "show", interrupted)
    written = []
    with pytest.raises(KeyboardInterrupt), terminal.showing(None, "table"):
        written.append("file")
    assert written


def test_examples_never_replace_a_changed_file(command):
    Path("pin.dat").write_text("mine")
    Path("pin.bug").unlink()
    status, output, message = command("examples")
    assert status == 0 and output.split()[3:] == ["pin.bug"] and "pin.dat differs" in message
    assert Path("pin.dat").read_text() == "mine"
    assert command("examples new/folder")[0] == 0
    assert sorted(os.listdir("new/folder")) == sorted(os.listdir(bundled("models")))
    assert command("examples pin.dat")[0] == 2
