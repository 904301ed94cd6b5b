"""A saved fit opens whole, and goes on as if it had never stopped."""

import errno
import io
import json
import pickle
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import minibugs
from minibugs import DataError
from minibugs.api import fit_state, saved_fit
from minibugs.mcmc import snapshot, tuning

CLINICS = "clinics.bug", "clinics.csv"
CASES = {
    "NUTS": (CLINICS, {}),
    "gibbs": (("regression.bug", "regression.csv"), {"thin": 2, "prob": "slope > 1.8"}),
    "slice": (CLINICS, {"method": "slice", "monitor": ["mu", "deviance"]}),
    "summed out and forward": (
        ("model { p ~ dbeta(2, 2)  for (i in 1:60) { z[i] ~ dbern(p)  y[i] ~ dt(3 * z[i], 1, 5) }  new ~ dbern(p) }", {"y": np.linspace(-1, 4, 60)}),
        {},
    ),
    "cut": (("model { p ~ dbeta(3, 3)  y ~ dnorm(a + 5 * cut(p), 1)  a ~ dnorm(0, 0.1) }", {"y": 1}), {}),
    "jumps": (("model { t ~ dnorm(1, 0.1)  y ~ dnorm(t * t, 4) }", {"y": 25}), {}),
    "labels": (
        ("model { for (k in 1:2) { m[k] ~ dnorm(0, 0.01) }  for (i in 1:60) { z[i] ~ dbern(0.5)  y[i] ~ dnorm(m[z[i] + 1], 1) } }", {"y": np.tile([-4.0, 4.0], 30)}),
        {"monitor": "m"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_fit_is_the_same_and_goes_on_alike(name, examples):
    sources, options = CASES[name]
    result = minibugs.run(*sources, draws=100, save_fit="fit.npz", **options)
    for file in (*CLINICS, "regression.bug", "regression.csv"):
        (examples / file).unlink()
    loaded = minibugs.load("fit.npz")
    assert loaded.to_json() == result.to_json() and loaded.notes == result.notes
    assert loaded.criteria == result.criteria
    for each in (loaded, result):
        each.extend(60)
    assert loaded.to_csv() == result.to_csv()
    np.testing.assert_array_equal(loaded.draws_of(loaded.cells), result.draws_of(result.cells))


def test_an_exact_fit_with_labels(examples):
    text = "model { p ~ dbeta(5, 4)  for (i in 1:4) { y[i] ~ dbern(p) } }"
    data, levels = {"y": ["up", "up", "down", "up"]}, {"y": ["down", "up"]}
    result = minibugs.run(text, data, levels=levels, save_fit="fit.npz")
    loaded = minibugs.load("fit.npz")
    assert str(loaded) == str(result) and loaded.summary["p"].posterior == "Beta(8, 5)"
    np.testing.assert_array_equal(loaded["p"], result["p"])
    assert pickle.loads(pickle.dumps(loaded)).summary["p"].mean == 8 / 13


def test_a_fit_of_the_prior_stays_one(examples):
    minibugs.run("pin.bug", prior=True, monitor="theta", save_fit="fit.npz")
    assert minibugs.load("fit.npz").summary["theta"].posterior == "Beta(5, 4)"


def test_resume_goes_on_to_convergence_and_saves_again(command):
    line = "run clinics.bug --data clinics.csv --draws 20 --save-fit fit.npz"
    assert "warning" in command(*line.split()).err
    status, out, _ = command("resume", "fit.npz", "--format", "json", "--coda", "out")
    assert status == 0 and json.loads(out)["converged"]
    count = minibugs.load("fit.npz")["mu"].shape[1]
    assert command("resume", "fit.npz", "--draws", 7).status == 0
    assert minibugs.load("fit.npz")["mu"].shape[1] == count + 7


def test_another_version_keeps_the_draws_and_warms_up_again(examples, monkeypatch):
    before = minibugs.run(*CLINICS, draws=200, save_fit="fit.npz")["mu"]
    monkeypatch.setattr(snapshot, "__version__", "9.9")
    result = minibugs.resume("fit.npz")
    np.testing.assert_array_equal(result["mu"][:, :200], before)
    assert result.converged


@pytest.mark.parametrize("save", [1, 12, -3])
def test_any_save_on_the_way_opens_and_resumes(save, examples, monkeypatch):
    saves, write = [], saved_fit.write_fit_file

    def keep(path, *contents):
        write(path, *contents)
        saves.append((examples / path).read_bytes())

    with monkeypatch.context() as patch:
        for module in (fit_state, saved_fit):
            patch.setattr(module, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(saved_fit, "_MOST_SHARE", np.inf)
        patch.setattr(saved_fit, "write_fit_file", keep)
        patch.setattr(tuning, "STRETCH_WORK", 1e7)
        whole = minibugs.run(*CLINICS, draws=2000, seed=1, save_fit="fit.npz")
    assert whole.to_csv() == minibugs.run(*CLINICS, draws=2000, seed=1).to_csv()
    (examples / "part.npz").write_bytes(saves[save])
    assert minibugs.load("part.npz").has_draws == (save < 0)
    result = minibugs.resume("part.npz")
    assert result.converged
    assert result.summary["sigma"].mean == pytest.approx(whole.summary["sigma"].mean, abs=0.06)


def test_a_run_outlives_saves_that_fail(examples, monkeypatch):
    failures, write = [OSError(errno.ENOSPC, "No space left on device")] * 2, np.savez

    def write_or_fail(*arguments, **arrays):
        if failures:
            raise failures.pop()
        write(*arguments, **arrays)

    for module in (fit_state, saved_fit):
        monkeypatch.setattr(module, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(saved_fit, "_MOST_SHARE", np.inf)
    monkeypatch.setattr(np, "savez", write_or_fail)
    result = minibugs.run(*CLINICS, draws=200, seed=1, save_fit="fit.npz")
    assert sum("No space left" in note for note in result.notes) == 1
    np.testing.assert_array_equal(minibugs.load("fit.npz")["mu"], result["mu"])


def test_after_a_kill_the_last_save_opens(examples):
    code = """import minibugs, minibugs.api.fit_state as a, minibugs.api.saved_fit as b
from minibugs.mcmc import tuning
a.SECONDS_BETWEEN_SAVES = b.SECONDS_BETWEEN_SAVES = 0.1
tuning.STRETCH_WORK = 1e8
minibugs.run('clinics.bug', 'clinics.csv', draws=10**7, thin=100, burnin=200, save_fit='fit.npz')"""
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            while not ((examples / "fit.npz").exists() and minibugs.load("fit.npz").has_draws):
                assert process.poll() is None
                time.sleep(0.2)
        finally:
            process.kill()
    assert 0.3 < minibugs.load("fit.npz").summary["sigma"].mean < 3


def _rewritten(content, change):
    arrays = dict(np.load(io.BytesIO(content)))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def _foreign(_):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda content: content[: len(content) // 2], "only part of one"),
        (lambda _: b"", "not a saved fit"),
        (lambda _: pickle.dumps({"a": 1}), "not a saved fit"),
        (_foreign, "not a saved fit"),
        (lambda content: content[:-3000] + bytes(500) + content[-2500:], "damaged"),
        (lambda content: _rewritten(content, lambda m, _: m.update(version=2)), "upgrade"),
        (lambda content: _rewritten(content, lambda m, _: m.update(notes=1.5)), "was changed"),
        (lambda content: _rewritten(content, lambda _, a: a["chains/words"].fill(1e9)), "was changed"),
        (lambda content: _rewritten(content, lambda _, a: a.pop("draws/cells")), "damaged"),
        (lambda content: _rewritten(content, lambda _, a: a.update(x=np.array([print]))), "damaged"),
    ],
)  # fmt: skip
def test_a_damaged_or_foreign_file_gets_a_clear_error(spoil, words, examples):
    minibugs.run(*CLINICS, draws=20, burnin=20, save_fit="fit.npz")
    (examples / "fit.npz").write_bytes(spoil((examples / "fit.npz").read_bytes()))
    with pytest.raises(DataError, match=words):
        minibugs.load("fit.npz")


def test_resuming_keeps_the_notes_of_the_run_and_renews_those_of_the_draws(examples):
    result = minibugs.run(*CLINICS, draws=20, burnin=50, seed=1)
    draws = replace(result.data.draws, run_notes=["a mode was kept"], notes=["out of date"])
    saved_fit.save_fit("fit.npz", result._fitting, draws)
    assert minibugs.load("fit.npz").notes[-2:] == ["a mode was kept", "out of date"]
    notes = minibugs.resume("fit.npz", draws=10).notes
    assert "a mode was kept" in notes and "out of date" not in notes
