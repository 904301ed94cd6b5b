"""Many fits, on each kind of executor."""

import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster
from sabotage import FAULTS

import minibugs
from minibugs.api import many
from minibugs.jit import engine

MODEL = """model {
    m ~ dnorm(0, 1)  t ~ dgamma(4, 2)
    for (j in 1:6) { b[j] ~ dnorm(m, t)  y[j] ~ dbin(ilogit(b[j]), 20) }
}"""
DATASETS = [{"y": y} for y in np.random.default_rng(0).integers(21, size=(200, 6))]
SHORT = {"seed": 5, "burnin": 100, "draws": 100}


def summaries(fits):
    return [fit.summary and dict(fit.summary["m"]) for fit in fits]


@pytest.fixture(scope="module")
def expected():
    with ThreadPoolExecutor(1) as executor:
        return summaries(minibugs.fit_many(MODEL, DATASETS, executor=executor, **SHORT))


@pytest.fixture(scope="module")
def client():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        with Client(cluster) as connected:
            yield connected


def test_each_fit_is_the_posterior_of_its_own_data():
    for data, fit in zip(DATASETS, minibugs.fit_many(MODEL, DATASETS[:6]), strict=False):
        row, alone = fit.summary["m"], minibugs.run(MODEL, data).summary["m"]
        assert fit.converged
        assert abs(row.mean - alone.mean) < 6.5 * np.hypot(row.mcse, alone.mcse)


def test_data_unlike_the_first_are_still_fitted_well():
    text = "model { m ~ dnorm(0, 1.0E-8)  s ~ dunif(0, 999)  for (i in 1:9) { y[i] ~ dlogis(m, 1 / s) } }"
    places = [0, 0.1, 5000, -3]
    datasets = [{"y": m + np.linspace(-1, 1, 9) * (abs(m) / 50 + 0.01)} for m in places]
    for m, fit in zip(places, minibugs.fit_many(text, datasets), strict=True):
        assert fit.converged
        assert abs(fit.summary["m"].mean - m) < 6.5 * fit.summary["m"].mcse + 0.1


def test_exact_fits_stay_exact():
    fits = minibugs.fit_many(
        "model { t ~ dbeta(1, 1)  y ~ dbin(t, 9) }", [{"y": k} for k in range(9)]
    )
    assert [fit.summary["t"].posterior for fit in fits] == [
        f"Beta({k + 1}, {10 - k})" for k in range(9)
    ]


def test_a_worker_compiles_once():
    minibugs.fit_many(MODEL, DATASETS[:5], **SHORT)
    compiled = engine._compiled.cache_info().misses
    minibugs.fit_many(MODEL, DATASETS[5:50], **SHORT)
    assert engine._compiled.cache_info().misses == compiled


def test_one_failure_loses_nothing_else(expected):
    datasets = [*DATASETS[:3], {"y": [1, 2, 3, 4, 5, 77]}, "no such file", *DATASETS[5:8]]
    fits = minibugs.fit_many(MODEL, datasets, **SHORT)
    assert list(fits.failures) == [3, 4]
    assert "y[6] is 77" in str(fits.failures[3])
    assert summaries(fits)[5:] == expected[5:8]


def test_the_default_executor(expected, monkeypatch):
    monkeypatch.setattr(many, "usable_cores", lambda: 2)
    assert summaries(minibugs.fit_many(MODEL, DATASETS, **SHORT)) == expected


def test_a_process_pool(expected):
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        assert summaries(minibugs.fit_many(MODEL, DATASETS, executor=executor, **SHORT)) == expected


def test_dask_with_a_worker_killed_midway(expected, client):
    victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

    def kill_when_busy():
        while not any(client.run(lambda dask_worker: dask_worker.state.executed_count).values()):
            time.sleep(0.01)
        os.kill(victim, getattr(signal, "SIGKILL", signal.SIGTERM))
        killed.set()

    threading.Thread(target=kill_when_busy, daemon=True).start()
    fits = minibugs.fit_many(MODEL, DATASETS, executor=client, **SHORT)
    assert killed.is_set()
    assert summaries(fits) == expected


def test_calibrate_on_a_scheduler(command, examples, client):
    (examples / "m.bug").write_text(MODEL)
    call = "calibrate", "m.bug", "--count", 60, "--seed", 1, "--draws", 200
    assert command(*call, "--scheduler", client.scheduler.address)[:2] == command(*call)[:2]


def test_calibration_tells_a_right_sampler_from_a_wrong_one(monkeypatch):
    with ThreadPoolExecutor(1) as executor:
        options = {"count": 300, "executor": executor, "chains": 1, "method": "slice", **SHORT}
        assert minibugs.calibrate(MODEL, **options).is_calibrated
        monkeypatch.setattr(*FAULTS["shallow slices"])
        assert not minibugs.calibrate(MODEL, **options).is_calibrated


def test_fractional_counts_in_data_sets_that_share_a_graph():
    text = "model { m ~ dnorm(0, 1)  y ~ dpois(exp(m)) }"
    counts, reports = [0.5, 2.5, 7.25, 4], []
    fits = minibugs.fit_many(
        text, [{"y": y} for y in counts], dialect="bugs", progress=reports.append
    )
    m = np.linspace(-6, 6, 2001)
    for y, fit in zip(counts, fits, strict=True):
        expected = np.average(m, weights=np.exp(y * m - np.exp(m) - m**2 / 2))
        assert fit.summary["m"].mean == pytest.approx(expected, abs=6 * fit.summary["m"].mcse)
    assert reports[-1].fraction == 1


def test_ctrl_c_ends_the_workers_quietly(monkeypatch, caplog, capfd):
    def interrupted(batch):
        raise KeyboardInterrupt

    monkeypatch.setattr(many, "usable_cores", lambda: 2)
    monkeypatch.setattr(many.Batch, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        minibugs.fit_many(MODEL, DATASETS, **SHORT)
    assert "InvalidStateError" not in caplog.text + capfd.readouterr().err


def test_fits_on_a_shared_graph_report_their_own_data():
    datasets = [{"y": np.append(each["y"][:5], np.nan)} for each in DATASETS[:4]]
    fits = minibugs.fit_many(MODEL, datasets, monitor="y", keep_draws=True, **SHORT)
    for fit, data in zip(fits, datasets, strict=True):
        assert fit.summary["y[2]"].mean == data["y"][1]
        np.testing.assert_array_equal(fit["y"][0, 0, :5], data["y"][:5])


def test_censored_values_count_in_the_criteria_though_their_limits_vary():
    model = """model { for (i in 1:3) { y[i] ~ dt(m, 1, 4)  d[i] ~ dinterval(y[i], c[i]) }
        m ~ dnorm(0, 1) }"""
    datasets = [{"y": [0, 1, None], "c": [9, 9, k], "d": [0, 0, 1]} for k in range(3)]
    fits = minibugs.fit_many(model, datasets, dic=True, **SHORT)
    assert [fit.criteria.units for fit in fits] == [3, 3, 3]
