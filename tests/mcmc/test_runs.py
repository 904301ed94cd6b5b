"""Seeds, run lengths, starts and faults."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import assert_posterior

import minibugs
from minibugs import ModelError
from minibugs.jit import engine
from minibugs.jit.module import Module
from minibugs.mcmc import policy, trace, tuning, workers
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.phases import warming

CLINICS = "clinics.bug", "clinics.csv"
EVERYTHING = """model {
    P[1:2, 1:2] ~ dwish(R[, ], 4)  w[1:2] ~ ddirch(c(1, 1))  s ~ dt(0, 1, 3) T(0, )  n ~ dpois(40)
    for (k in 1:2) { m[k, 1:2] ~ dmnorm(c(0, 0), P[, ]) }
    for (i in 1:9) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i], 1], s) }
    u ~ dnorm(n, 1)  p ~ dbeta(2, 2)  k.seen ~ dbin(p * phi(s), 10)
}"""
ITS_DATA = {"R": np.eye(2), "y": np.linspace(-1, 1, 9), "u": 37, "k.seen": 4}


@pytest.mark.parametrize("length", [{}, {"burnin": 200, "draws": 300}])
def test_a_seed_decides_the_output_on_any_number_of_cores(examples, monkeypatch, length):
    runs = []
    monkeypatch.setattr(tuning, "WORTH_THREADS", 0)
    for cores in (1, 4):
        monkeypatch.setattr(workers, "_MOST_THREADS", cores)
        runs.append(minibugs.run(*CLINICS, seed=7, **length))
    np.testing.assert_array_equal(runs[0]["effect"], runs[1]["effect"])
    assert str(runs[0]) != str(minibugs.run(*CLINICS, seed=8, **length))


def test_the_default_run_goes_on_until_it_has_converged(examples):
    result = minibugs.run(*CLINICS, method="slice")
    assert result["mu"].shape[0] == 4
    assert all(row.rhat < 1.01 and row.ess_bulk >= 1000 for row in result.summary.values())


def test_the_time_limit_ends_a_run(examples):
    assert not minibugs.run(*CLINICS, max_time=1e-6).converged


def test_draws_count_sweeps(examples):
    result = minibugs.run(*CLINICS, chains=3, burnin=50, draws=120, thin=4)
    assert result["mu"].shape == (3, 30)
    assert result.iterations == range(51, 171, 4)


def test_extend_keeps_the_earlier_draws(examples):
    result = minibugs.run(*CLINICS, draws=200)
    before, mcse = result["mu"].copy(), result.summary["mu"].mcse
    result.extend(5000)
    np.testing.assert_array_equal(result["mu"][:, :200], before)
    assert result["mu"].shape == (4, 5200)
    assert result.summary["mu"].mcse < mcse


def test_memory_for_draws_is_bounded(examples, monkeypatch):
    monkeypatch.setattr(trace, "MAX_STORED_VALUES", 2000)
    result = minibugs.run(*CLINICS, monitor="mu", draws=5000, log_likelihood=False)
    assert result["mu"].size <= 2000
    assert "kept" in " ".join(result.notes)


@pytest.mark.parametrize("method", ["gibbs", "slice"])
@pytest.mark.parametrize(
    ("statements", "data"),
    [
        ("z[1] <- 1  for (t in 2:30) { z[t] ~ dbern(a * z[t - 1])  y[t] ~ dbern(0.3 * z[t]) }", {"y": [np.nan, *[0] * 28, 1]}),
        ("n ~ dpois(3)  for (i in 1:2) { y[i] ~ dbin(a, n) }", {"y": [250, 310]}),
        ("t ~ dexp(10 * a)  y ~ dinterval(t, 500)", {"y": 1}),
        ("s ~ dunif(0, 1.0E+6)  y ~ dunif(-s, s * a)", {"y": 9e5}),
        ("t ~ dgamma(0.001, 0.001)  b ~ dnorm(0, t)  y ~ dpois(a * exp(b))", {"y": 12}),
        ("u ~ dpois(5 * a)  v ~ dpois(2)  y ~ dsum(u, v)", {"y": 140}),
    ],
)  # fmt: skip
def test_starts_are_found(statements, data, method):
    result = minibugs.run(
        f"model {{ a ~ dunif(0, 1)  {statements} }}", data, method=method, draws=50
    )
    assert np.isfinite(result["a"]).all()


def test_a_sum_with_one_unknown_term_fixes_it():
    text = "model { m ~ dgamma(1, 1)  a ~ dpois(m)  b ~ dpois(2)  y ~ dsum(a, b) }"
    result = minibugs.run(text, {"y": 7, "b": 3}, draws=5000)
    assert (result["a"] == 4).all()
    assert result.converged
    assert_posterior(result, "m", 2.5, 5**0.5 / 2)


def test_merged_observations_can_still_be_read():
    text = (
        "model { p ~ dbeta(1, 1)  for (i in 1:50) { y[i] ~ dbern(p) }  k ~ dcat(w[])  v <- y[k] }"
    )
    data = {"y": np.arange(50) % 5 > 0, "w": np.ones(50)}
    result = minibugs.run(text, data, method="gibbs", monitor=["p", "v", "deviance"], draws=5000)
    assert_posterior(result, "v", 0.8, 0.4)
    p = result["p"]
    np.testing.assert_allclose(result["deviance"], -2 * (40 * np.log(p) + 10 * np.log1p(-p)))


def test_an_impossible_start_is_repaired():
    text = "model { n ~ dpois(20)  p ~ dbeta(2, 2)  y ~ dbin(p, n)  w ~ dnorm(n, 1) }"
    result = minibugs.run(text, {"y": 15, "w": 21}, inits={"n": 3, "p": 0.5}, draws=100)
    assert result["n"].min() >= 15
    assert "initial values" in " ".join(result.notes)


@pytest.mark.parametrize("method", ["auto", "gibbs", "slice"])
def test_a_random_subscript_out_of_range_is_a_located_error(method):
    text = "model {\n k ~ dpois(1)\n y ~ dnorm(level[k + 1], 0.01)\n}"
    with pytest.raises(ModelError, match=r"(?s)model:3.*level\[k \+ 1\]"):
        minibugs.run(text, {"y": 1, "level": [1, 2, 3]}, method=method)


def test_two_models_run_at_once(examples):
    def draws(job):
        return minibugs.run(*job, seed=1, draws=2000).to_csv()

    jobs = [CLINICS, ("regression.bug", "regression.csv"), (EVERYTHING, ITS_DATA)] * 2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(draws, jobs)) == list(map(draws, jobs))


def test_machine_code_is_freed():
    def alive():
        gc.collect()
        return sum(type(each) is engine.MachineCode for each in gc.get_objects())

    counts = []
    for k in range(40):
        text = f"model {{ m ~ dnorm(0, 1)  y ~ dt({'sin(' * k}m{')' * k}, 1, 3) }}"
        minibugs.run(text, {"y": 1}, method="slice", chains=1, burnin=0, draws=4)
        count = alive()
        if k in (19, 39):
            counts.append(count)
    assert counts[1] <= counts[0]


@pytest.mark.parametrize(
    "triple", ["arm64-apple-macosx11.0", "x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu"]
)
def test_the_code_compiles_for_other_platforms(triple, monkeypatch):
    modules, text = [], Module.text
    monkeypatch.setattr(Module, "text", lambda module: modules.append(module) or text(module))
    monkeypatch.setattr(engine, "host_lanes", lambda: 4)
    for plan in (Strategy.CONJUGATE, Strategy.CAREFUL):
        minibugs.run(EVERYTHING, ITS_DATA, plan=plan, chains=1, burnin=0, draws=4)
    assert modules
    assert all(len(engine.object_code(module, triple)) > 500 for module in set(modules))


@pytest.mark.parametrize("lanes", [4, 8])
@pytest.mark.parametrize("plan", ["conjugate", "gradient"])
def test_either_vector_width(lanes, plan, monkeypatch):
    monkeypatch.setattr(engine, "host_lanes", lambda: lanes)
    text = """model { for (j in 1:11) { b[j] ~ dnorm(m, 1) }  m ~ dnorm(0, 1)
        for (i in 1:33) { y[i] ~ dnorm(b[g[i]], 1) } }"""
    y, groups = np.linspace(-1, 3, 33), np.random.default_rng(0).permutation(33) % 11 + 1
    result = minibugs.run(text, {"y": y, "g": groups}, method="gibbs", plan=plan, draws=5000)
    assert_posterior(result, "m", 8.25 * y.mean() / 9.25, 9.25**-0.5)


DYES = """model { m ~ dnorm(0, 1.0E-6)  t ~ dgamma(0.001, 0.001)
    for (j in 1:40) { b[j] ~ dnorm(m, t)  y[j] ~ dt(b[j], 1, 4) } }"""


@pytest.mark.parametrize("burnin", [0, 50, 1000])
@pytest.mark.parametrize("length", [{"draws": 300}, {}])
def test_the_burn_in_is_as_long_as_it_was_told(burnin, length, examples):
    result = minibugs.run("regression.bug", "regression.csv", burnin=burnin, **length)
    before = [event for event in result.events if event.kind != "sample"]
    scouts = sum(event.sweeps for event in before if event.kind == "search" and burnin < 200)
    assert sum(event.sweeps for event in before) - scouts == burnin
    assert result.iterations[0] == burnin + 1


def test_a_plan_that_was_asked_for_is_the_only_one():
    result = minibugs.run(DYES, {"y": np.zeros(40)}, plan="centred", monitor="t", max_time=2)
    assert {event.plan for event in result.events} == {"centred"}


def test_the_real_sampler_is_named(examples):
    result = minibugs.run(*CLINICS, draws=100)
    assert (result.summary["mu"].method, result.summary["mu"].sampler) == ("gibbs", "NUTS")
    assert result.to_dict()["sampler"] == "NUTS" and "gibbs" not in str(result)
    assert sum(event.seconds for event in result.events) <= result.seconds.sample


def test_the_time_limit_holds_with_a_fixed_length(command):
    line = "run clinics.bug --data clinics.csv --draws 1000000000 --thin 1000 --max-time 2"
    status, _, err = command(*line.split())
    assert status == 3 and "time limit of 2 s" in err


def test_a_stop_in_a_second_warm_up_keeps_the_first_draws(examples, monkeypatch):
    def stopped(run, *_):
        if len(run.attempts) > 1:
            raise KeyboardInterrupt
        yield from adapt(run, *_)

    adapt = warming._adapt
    monkeypatch.setattr(warming, "_adapt", stopped)
    monkeypatch.setattr(policy, "next_action", lambda _: policy.Switch(0, Strategy.CAREFUL))
    result = minibugs.run(*CLINICS)
    assert result.interrupted and result.to_dict()["sampling"].plan == "gradient"
    assert result.summary["mu"].ess_bulk > 500


def test_a_prior_whose_location_is_a_vector_gets_a_start():
    text = "model { x ~ dnormmix(c(0, 3), c(1, 1), c(0.5, 0.5))  y ~ dnorm(x, 1) }"
    result = minibugs.run(text, {"y": 1.5}, draws=20_000)
    assert result.summary["x"].mean == pytest.approx(1.5, abs=5 * result.summary["x"].mcse)


def test_another_plan_starts_from_draws_of_what_was_integrated_out():
    text = """model { a ~ dnorm(0, 0.01)  c ~ dnorm(0, 1)  k ~ dunif(0, 1)
        for (i in 1:9) { y[i] ~ dnorm(c + a * exp(-k * i), 100) } }"""
    model = minibugs.Model(text, {"y": 50 * np.exp(-0.2 * np.arange(1, 10))})
    run = model.start(plan="gradient")._fitting.run
    source, careful = run.chains.sampler, run.compiler.sampler(Strategy.CAREFUL)
    assert (len(source.plan.state), len(careful.plan.state)) == (1, 3)
    chains = run.chains_from(careful, source, source.slots.with_logs(np.full((4, 1), 0.2)))
    for _, values, _ in chains.states():
        assert values.max() == pytest.approx(50, rel=0.02)


def test_a_plan_that_cannot_start_is_passed_over(monkeypatch):
    model = minibugs.Model("model { a ~ dunif(-1, 1)  y ~ dt(a, 1, 3) }", {"y": 0})
    run = model.start()._fitting.run
    monkeypatch.setattr("minibugs.mcmc.sampler.Sampler.start", lambda *_: -np.inf)
    list(warming.switch(run, policy.Switch(0, Strategy.CENTRED)))
    assert len(run.attempts) == 1
    assert Strategy.CENTRED not in [each.strategy for each in warming._alternatives(run)]


def test_a_density_of_unknown_shape_gets_more_of_the_draws_that_cost_little():
    def first_round(errors):
        text = f"model {{ m ~ dnorm(0, 1)  for (i in 1:400) {{ y[i] ~ {errors} }} }}"
        result = minibugs.run(text, {"y": np.linspace(-3, 3, 400)})
        return next(event.sweeps for event in result.events if event.kind == "sample")

    assert first_round("dt(m, 1, 9)") > 2 * first_round("dlogis(m, 1)")
