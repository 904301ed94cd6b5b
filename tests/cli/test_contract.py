"""What scripts may rely on: streams, statuses and the shape of the JSON."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest

import minibugs
from minibugs.cli.dispatch import COMMANDS

CLINICS = "run", "clinics.bug", "--data", "clinics.csv"
FIELDS = {
    "method",
    "posterior",
    "mean",
    "sd",
    "q2.5",
    "q50",
    "q97.5",
    "mcse",
    "ess_bulk",
    "ess_tail",
    "rhat",
}


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


def test_the_pin_with_and_without_its_data_file(command):
    outcome = command("run", "pin.bug", "--data", "pin.dat")
    assert outcome == command("run", "pin.bug")
    assert (outcome.status, outcome.err) == (0, "")
    assert "Beta(8, 5)" in outcome.out


@pytest.mark.parametrize("method", ["auto", "exact", "gibbs", "slice"])
def test_json_and_coda_with_every_method_and_one_chain(command, examples, method):
    options = "--method", method, "--chains", 1, "--draws", 50, "--seed", 3, "--coda", "out"
    found = strict(command("run", "pin.bug", "--format", "json", *options).out)
    row = found["summary"]["theta"]
    assert row.keys() >= FIELDS
    assert (row["method"] == "exact") == (row["rhat"] is None) == (method in ("auto", "exact"))
    assert (found["seed"], found["seconds"].keys()) == (3, {"compile", "sample"})
    assert (examples / "outindex.txt").read_text().split() == ["theta", "1", "50"]
    assert len((examples / "outchain1.txt").read_text().splitlines()) == 50


def test_monitors_and_csv(command):
    monitors = "--monitor", "rate[2:3]", "--monitor", "effect[1]", "--monitor", "typical.rate"
    rows = csv.DictReader(io.StringIO(command(*CLINICS, *monitors, "--format", "csv").out))
    assert [row["node"] for row in rows] == ["rate[2]", "rate[3]", "effect[1]", "typical.rate"]


def test_huge_latent_arrays_are_left_out_and_named(command, examples):
    (examples / "m.bug").write_text(
        "model { m ~ dnorm(0, 1)  for (i in 1:5000) { b[i] ~ dnorm(m, 1) } }"
    )
    assert "Left out as too large: b" in command("run", "m.bug").out


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["run", "missing.bug"], 1),
        (["run", "clinics.bug"], 1),
        ([*CLINICS, "--method", "exact"], 1),
        (["run"], 2),
        (["rnu", "pin.bug"], 2),
        (["run", "pin.bug", "--chains", "0"], 2),
        (["run", "pin.bug", "--monitor", "thetaa"], 2),
        (["run", "pin.bug", "--prob", "theta >"], 2),
        ([*CLINICS, "--max-time", "1e-6"], 3),
    ],
)
def test_exit_status(command, arguments, status):
    outcome = command(*arguments)
    assert outcome.status == status
    assert outcome.err
    assert status == 3 or not outcome.out


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples(command, name):
    assert f"examples:\n  minibugs {name}" in command(name, "--help").out


def test_as_a_module():
    done = subprocess.run(
        [sys.executable, "-m", "minibugs", "--version"], capture_output=True, text=True
    )
    assert done.stdout == f"minibugs {minibugs.__version__}\n"


def test_the_pin_imports_nothing_heavy(examples):
    script = "import sys, minibugs.cli as c; c.main(['run', 'pin.bug']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"scipy.stats", "llvmlite", "pandas", "matplotlib"} & set(done.stdout.split())


def test_a_probit_does_not_wait_for_scipy():
    model = "model { b ~ dnorm(0, 1)  for (i in 1:3) { y[i] ~ dbern(phi(b * i)) } }"
    script = f"import sys, minibugs as m; m.run({model!r}, dict(y=[0, 1, 1])); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "llvmlite" in done.stdout.split()
    assert "scipy.special" not in done.stdout.split()


def test_a_closed_pipe_is_quiet(examples):
    reader, writer = os.pipe()
    os.close(reader)
    call = [sys.executable, "-m", "minibugs", "run", "pin.bug"]
    done = subprocess.run(call, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_ctrl_c_gives_the_draws_so_far(command, examples, monkeypatch, request):
    # A shell's background jobs inherit a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupt(progress):
        if progress.phase == "sampling" and progress.fraction > 0:
            signal.raise_signal(signal.SIGINT)

    run = minibugs.Model.run
    monkeypatch.setattr(
        minibugs.Model, "run", lambda *a, **k: run(*a, **k | {"progress": interrupt})
    )
    status, out, _ = command(*CLINICS, "--monitor", "mu", "--draws", 5_000_000, "--coda", "out")
    assert status == 130
    assert "mu " in out
    assert 0 < len((examples / "outchain1.txt").read_text().splitlines()) < 5_000_000


def test_cases_are_written_in_the_format_of_the_ending(command, examples):
    assert command("simulate", "burglary.bif", "--cases", 3, "--output", "c.json").status == 0
    assert strict((examples / "c.json").read_text())


def test_an_included_file_is_never_overwritten(command, examples):
    (examples / "own.bug").write_text(definition := "twice <- function(x) 2 * x\n")
    (examples / "m.bug").write_text('include "own.bug"\nmodel { y ~ dnorm(twice(1), 1) }')
    assert "one of the inputs" in command("simulate", "m.bug", "--output", "own.bug").err
    assert (examples / "own.bug").read_text() == definition


@pytest.mark.parametrize("name", ["compare", "evidence"])
def test_data_are_refused_where_only_saved_fits_are_given(command, name):
    command("run", "pin.bug", "--save-fit", "pin.npz")
    outcome = command(name, "pin.npz", "pin.npz", "--data", "pin.dat")
    assert outcome.status == 2 and "keeps its own" in outcome.err


def test_a_model_with_no_nodes_has_no_report(command, examples):
    (examples / "m.bug").write_text("model { }")
    assert "nothing to plot" in command("run", "m.bug", "--report", "m.html").err


def test_a_report_cannot_take_the_place_of_the_fit_that_is_saved(command):
    command("run", "pin.bug", "--save-fit", "pin.npz")
    outcome = command("summary", "pin.npz", "--report", "pin.npz", "--save-fit", "pin.npz")
    assert outcome.status == 2 and minibugs.load("pin.npz").names == ["theta"]


def test_an_empty_name_is_refused_before_anything_is_written(command):
    outcome = command("run", "pin.bug", "--save-fit", "")
    assert outcome.status == 2 and "not an ordinary file" in outcome.err


def test_fits_with_no_draws_do_not_pass_for_calibrated(command, monkeypatch):
    monkeypatch.setattr(minibugs.Result, "has_draws", False)
    outcome = command("calibrate", "pin.bug", "--count", 50, "--draws", 1, "--burnin", 0)
    assert outcome.status == 1 and "before any draw" in outcome.err
