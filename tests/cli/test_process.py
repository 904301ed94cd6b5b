"""Streams that close or fill, encodings, terminals and signals."""

import errno
import io
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from minibugs.cli import examples as examples_command
from minibugs.cli import main, terminal
from minibugs.results.files import replacing

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


@pytest.fixture
def as_command(tmp_path, monkeypatch):
    """Runs a function as the body of a command, and gives the exit status."""
    monkeypatch.chdir(tmp_path)

    def run(body):
        monkeypatch.setattr(examples_command, "execute", lambda _: body())
        return main(["examples"])

    return run


def talk_and_then_write():
    terminal.tell("warning", "it has not converged")
    print("a long table " * 10_000)
    Path("draws").write_text("1")
    return terminal.Status.NOT_TRUSTED


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return open(writer, "w")


class Failing(io.StringIO):
    def __init__(self, number, is_terminal=False):
        self.number, self.isatty = number, lambda: is_terminal

    def write(self, text):
        raise OSError(self.number, os.strerror(self.number))


@pytest.mark.parametrize("name", ["stdout", "stderr"])
@pytest.mark.parametrize(
    "make",
    [closed_pipe, lambda: None, lambda: Failing(errno.EIO, is_terminal=True)],
    ids=["closed pipe", "never open", "closed terminal"],
)
def test_a_closed_stream_changes_neither_status_nor_files(as_command, monkeypatch, name, make):
    monkeypatch.setattr(sys, name, stream := make())
    assert as_command(talk_and_then_write) == 3
    assert Path("draws").exists()
    if stream is not None:
        stream.close()  # as Python does at its exit, where an error would change the status


def test_a_real_run_into_a_closed_pipe(examples):
    """The data below the model earn a note, which comes before the file is written."""
    Path("m.bug").write_text("model { a ~ dpois(4)  y ~ dnorm(a, 1) }\nlist(y = 3)")
    line = "-m minibugs run m.bug --method gibbs --draws 10 --output o.csv"
    with closed_pipe() as pipe:
        done = subprocess.run([sys.executable, *line.split()], stdout=pipe, stderr=pipe)
    assert done.returncode == 0
    assert len(Path("o.csv").read_text().splitlines()) == 1 + 4 * 10


def test_a_full_disk_behind_standard_output_is_an_error(as_command, capsys, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Failing(errno.ENOSPC))
        assert as_command(talk_and_then_write) == 1
    assert "cannot write the output: No space" in capsys.readouterr().err
    assert Path("draws").exists()


@pytest.mark.parametrize("name", ["stdout", "stderr"])
@pytest.mark.parametrize(
    ("chosen", "expected"), [("", "Łódź 東京".encode()), ("cp1252", b"\\u0141\xf3d")]
)
def test_redirected_text_is_utf8_unless_the_user_chose(
    as_command, monkeypatch, name, chosen, expected
):
    monkeypatch.setenv("PYTHONIOENCODING", chosen)
    monkeypatch.setattr(sys, name, stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    as_command(lambda: print("Łódź 東京", file=getattr(sys, name)) or 0)
    assert stream.buffer.getvalue().startswith(expected)


def test_the_null_device_is_no_terminal_though_windows_says_so(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    with open(os.devnull, "w") as null:
        null.isatty = lambda: True
        monkeypatch.setattr(sys, "stderr", null)
        with terminal.progress_bar() as draw:
            assert draw is None


@pytest.fixture(params=STOP_SIGNALS, ids=lambda each: each.name)
def stop(request):
    """A signal in its default state, whatever the tests inherited."""
    inherited = signal.signal(request.param, signal.SIG_DFL)
    yield request.param
    signal.signal(request.param, inherited)


def test_a_terminated_write_leaves_the_old_file_alone(as_command, stop):
    def write():
        with replacing(["draws"]) as (temporary,):
            temporary.write_text("half")
            signal.raise_signal(stop)

    Path("draws").write_text("old")
    assert as_command(write) == 130
    assert os.listdir() == ["draws"] and Path("draws").read_text() == "old"
    assert signal.getsignal(stop) == signal.SIG_DFL


def test_a_signal_sent_twice_interrupts_once(as_command, stop, monkeypatch):
    def body():
        monkeypatch.setattr(time, "monotonic", lambda: 0.0)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(stop)
        signal.raise_signal(stop)
        monkeypatch.setattr(time, "monotonic", lambda: 5.0)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(stop)
        return 0

    assert as_command(body) == 0


def test_an_ignored_signal_stays_ignored(as_command, stop):
    signal.signal(stop, signal.SIG_IGN)
    assert as_command(lambda: signal.raise_signal(stop) or 0) == 0


def test_a_command_runs_on_any_thread(as_command):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(as_command, lambda: 3).result() == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_piped_script_is_decoded_as_a_file_is(command, monkeypatch, encoding):
    Path("modèle.bug").write_text("model { a ~ dnorm(0, 1) }")
    script = 'model in "modèle.bug"\r\ncompile\r\n'.encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script)))
    assert command("script").status == 0
