"""Every way of fitting finds the modes, and gives each its weight."""

import machine
import numpy as np
import pytest
from random_models.everyday_checks import check_everyday_model
from scipy import special, stats

import minibugs
from minibugs.codegen.unit import Table
from minibugs.jit import maths
from minibugs.mcmc.multimodal import heaviest_in_turn
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.starts.labels import find_relabellings
from minibugs.mcmc.starts.modes import Mode
from minibugs.mcmc.starts.peaks import PeakSearch
from minibugs.mcmc.starts.search import Landscape
from minibugs.mcmc.updates import mode_jumps, nuts, tempering
from minibugs.structure.concavity import Concavity

GRID = np.linspace(-40, 40, 400_001)
# A narrow mode at -6 and a wide one at 12, with a second parameter that follows the first.
TWO_MODES = """model {
    t ~ dnorm(0, 0.01)  u ~ dlogis(t, 1)  v ~ dlogis(u, 1.0E-9)
    y ~ dnorm(max(-4 * t, 2 * t), 1)
}"""
TWO_MODES_LOGS = stats.norm.logpdf(GRID, 0, 10) + stats.norm.logpdf(24, np.maximum(-4 * GRID, 2 * GRID))  # fmt: skip
SHARE_ABOVE = special.softmax(TWO_MODES_LOGS)[GRID > 0].sum()

TIMES = np.linspace(0, 2000, 40)
DECAY = """model {
    for (i in 1:40) { y[i] ~ dnorm(a * exp(-k * t[i]) + c, pow(s, -2)) }
    k ~ dunif(0, 1000)  a ~ dunif(0, 1000)  c ~ dnorm(0, 1.0E-6)  s ~ dunif(0, 100)
}"""
DECAYED = {"t": TIMES, "y": 8 * np.exp(-0.002 * TIMES) + np.random.default_rng(0).normal(2, 0.3, 40)}  # fmt: skip
ON_THE_PLATEAU = {"k": 500, "a": 5, "c": 4, "s": 2}


def error_of_weight(**options):
    """In standard errors."""
    result = minibugs.run(TWO_MODES, {"y": 24, "v": 0}, monitor="t", draws=3000, **options)
    is_above = (result["t"] > 0) * 1.0
    size = minibugs.diagnostics.effective_size(is_above[None])[0]
    error = np.sqrt(SHARE_ABOVE * (1 - SHARE_ABOVE) / size)
    return result, abs(is_above.mean() - SHARE_ABOVE) / error


@pytest.mark.parametrize(
    ("options", "sampler"),
    [({}, "mode jumps"), ({"chains": 1}, "mode jumps"), ({"plan": "tempered"}, "tempering")],
)
def test_modes_get_their_weights(options, sampler):
    result, error = error_of_weight(seed=1, **options)
    assert error < 4
    assert sampler in result.to_dict()["sampler"]
    assert result["t"][result["t"] > 0].std() == pytest.approx(0.5, rel=0.1)
    assert not result.problems


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ((nuts.Nuts, "log_volume", lambda self, memory: 0.0), {}),
        ((mode_jumps, "log", lambda x: 0.3 * maths.log(x)), {}),
        ((tempering, "log", lambda x: maths.log(x) - 8), {"plan": "tempered"}),
    ],
    ids=["jumps with no Jacobian", "reluctant jumps", "eager swaps"],
)
def test_a_wrong_move_between_modes_is_caught(fault, options, monkeypatch):
    monkeypatch.setattr(*fault)
    result, error = error_of_weight(seed=1, **options)
    wide = result["t"][result["t"] > 0]
    assert error > 4 or wide.std() != pytest.approx(0.5, rel=0.1)


def test_tempering_gives_the_normalising_constant():
    model = minibugs.Model("model { t ~ dnorm(0, 0.01)  y ~ dnorm(max(-4 * t, 2 * t), 1) }")
    chains = model.start({"y": 24}, seed=1, plan="tempered")
    chains.sample(2000, monitor="t")
    group = chains._fitting.run.chains
    (ladder,) = group.sampler.plan.sweep
    exact = special.logsumexp(TWO_MODES_LOGS) + np.log(GRID[1] - GRID[0])
    assert ladder.log_normalising_constants(group.memories).mean() == pytest.approx(exact, abs=0.1)


def test_the_policy_reaches_tempering_where_the_modes_are_too_many_to_list():
    """In each of five groups, a and b are both near 3 or both near -3."""
    text = """model { for (j in 1:5) {
        a[j] ~ dnorm(0.5, 0.25) T(-20, 20)  b[j] ~ dnorm(0, 0.25) T(-20, 20)
        y[j] ~ dnorm(a[j] * b[j], 1)  gap[j] ~ dnorm(a[j] - b[j], 4)
    } }"""
    result = minibugs.run(text, {"y": np.full(5, 9), "gap": np.zeros(5)}, seed=1)
    a, b = np.meshgrid(*[np.linspace(-6, 6, 600)] * 2)
    logs = -((a - 0.5) ** 2 + b**2) / 8 - (9 - a * b) ** 2 / 2 - 2 * (a - b) ** 2
    assert not result.problems
    assert "tempering" in result.to_dict()["sampler"]
    share = special.softmax(logs)[a > 0].sum()
    assert (result["a"] > 0).mean(axis=(0, 1)) == pytest.approx(share, abs=0.07)


@pytest.mark.parametrize(
    "options",
    [{}, {"chains": 1}, {"inits": ON_THE_PLATEAU}, {"burnin": 1000, "draws": 1000}],
    ids=["default", "one chain", "initial values", "fixed length"],
)
def test_a_narrow_mode_is_found_within_a_wide_prior(options):
    result = minibugs.run(DECAY, DECAYED, **options)
    assert result.summary["k"].mean == pytest.approx(0.002, rel=0.15)


def test_each_of_many_fits_has_its_own_search():
    t, rng = np.arange(1, 31), np.random.default_rng(0)
    centres = [5, 25, 15, 9]
    text = "model { c ~ dunif(0, 30)  for (i in 1:30) { y[i] ~ dnorm(9 * exp(-pow(i - c, 2) / 4), 1) } }"
    sets = [{"y": rng.normal(9 * np.exp(-((t - c) ** 2) / 4))} for c in centres]
    fits = minibugs.fit_many(text, sets, seed=1)
    assert [fit.summary["c"].mean for fit in fits] == pytest.approx(centres, abs=0.6)


def test_initial_values_choose_among_modes_of_equal_mass():
    text = "model { t ~ dnorm(0, 0.01)  y ~ dnorm(t * t, 4) }"
    for sign in (-1, 1):
        result = minibugs.run(text, {"y": 25}, inits={"t": sign * 3})
        assert result.summary["t"].mean == pytest.approx(sign * 5, abs=0.02)
        assert any("same mass" in note for note in result.notes)


def test_groups_with_equal_data_are_not_labels():
    text = "model { for (j in 1:2) { t[j] ~ dnorm(0, 0.01)  y[j] ~ dnorm(t[j] * t[j], 4) } }"
    result = minibugs.run(text, {"y": [25, 25]})
    assert result["t"].mean(axis=(0, 1)) == pytest.approx([0, 0], abs=0.8)
    assert not result.problems


def test_swapped_labels_are_summarised_in_one_order():
    text = """model {
        for (i in 1:90) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], 1) }
        for (k in 1:2) { m[k] ~ dnorm(0, 1.0E-4) }  w[1:2] ~ ddirch(c(1, 1))
    }"""
    y = np.random.default_rng(0).normal(np.repeat([0, 12], [30, 60]))
    result = minibugs.run(text, {"y": y}, monitor=["m", "w"])
    means = [result.summary[name].mean for name in ("m[1]", "m[2]", "w[1]")]
    assert means == pytest.approx([y[:30].mean(), y[30:].mean(), 31 / 92], abs=0.02)
    assert any("can be swapped" in note for note in result.notes)
    assert not result.problems


@pytest.mark.parametrize(
    ("statements", "concavity"),
    [
        ("y[i] ~ dbern(ilogit(a + b * x[i]))", Concavity.EVERYWHERE),
        ("y[i] ~ dpois(x[i] * exp(a + b * x[i]))", Concavity.EVERYWHERE),
        ("e[i] ~ dnorm(a, t)  y[i] ~ dbern(phi(e[i] + b * x[i]))", Concavity.GIVEN_SCALES),
        ("e[i] ~ dnorm(0, 1)  y[i] ~ dpois(exp(a + t * e[i] + b))", Concavity.GIVEN_SCALES),
        ("y[i] ~ dnorm(a * exp(-t * x[i]) + b, 1)", Concavity.UNKNOWN),
        ("y[i] ~ dnorm(a * b, 1)", Concavity.UNKNOWN),
        (
            "for (k in 1:3) { p[i, k] ~ dbeta(1, 1) }"
            "y[i] ~ dbern(p[i, 1] * p[i, 2] + (1 - p[i, 1]) * p[i, 3])",
            Concavity.UNKNOWN,
        ),
        ("y[i] ~ dt(a + b * x[i], 1, 3)", Concavity.UNKNOWN),
        ("z[i] ~ dbern(0.5)  y[i] ~ dnorm(a + b * z[i], 1)", Concavity.UNKNOWN),
    ],
)
def test_only_a_proof_spares_the_search(statements, concavity):
    text = f"""model {{
        a ~ dnorm(0, 1)  b ~ dunif(-5, 5)  t ~ dgamma(1, 1)
        for (i in 1:4) {{ {statements}  unused[i] <- x[i] }}
    }}"""
    model = minibugs.Model(text, {"x": [1, 2, 4, 7], "y": [0, 1, 1, 0]})
    assert model.problem().compiler.concavity is concavity


ONCE_WRONG = [65, 78, 144, 1918, 2209, 2247, 3095]


@pytest.mark.parametrize("seed", [*range(18, 30), *ONCE_WRONG])
def test_everyday_model(seed):
    verdict = check_everyday_model(seed)
    assert not verdict.faults
    assert not verdict.problems


def test_the_checks_of_everyday_models_notice_a_missed_mode(monkeypatch):
    monkeypatch.setattr("minibugs.mcmc.phases.starting.search", lambda *_: (x for x in ()))
    for seed in (154, 78):  # by quadrature, and by the truth's region
        assert check_everyday_model(seed, draws=500, chains=1).faults


def test_each_item_may_sort_cut_points_of_its_own():
    text = """model { for (j in 1:6) { for (k in 1:2) { raw[j, k] ~ dnorm(0, 0.01) }
        cut[j, 1:2] <- sort(raw[j, ])  for (k in 1:2) { y[j, k] ~ dt(cut[j, k], 25, 30) } } }"""
    y = np.arange(6)[:, None] + [-3.0, 3.0]
    result = minibugs.run(text, {"y": y}, monitor=["raw", "cut"])
    assert not result.problems
    assert (result["raw"] == result["cut"]).all()
    assert result["cut"].mean(axis=(0, 1)) == pytest.approx(y, abs=0.05)


def test_a_scout_whose_effects_are_lost_to_rounding_has_no_mass():
    text = """model { m ~ dnorm(0, 1)  s ~ dunif(0, 3)
        for (i in 1:9) { b[i] ~ dnorm(m, 1 / s^2)  y[i] ~ dbern(ilogit(b[i])) } }"""
    graph = minibugs.Model(text).problem({"y": np.arange(9) % 2}).graph
    bench = machine.Bench(graph, Strategy.GRADIENT, burnin=5)
    (nuts,) = [each for each in bench.plan.updates() if each.sampler == "NUTS"]
    for s in (0.5, 1e-24):
        values = np.where(bench.plan.state == graph.names.cells["s"].item(), s, 1.0)
        bench.sampler.set_state(bench.memory, bench.sampler.slots.with_logs(values))
        assert np.isfinite(nuts.log_volume(bench.memory)) == (s == 0.5)


@pytest.mark.parametrize("groups", [4, 40])
def test_groups_that_each_have_a_rate_under_a_wide_prior(groups):
    """On the plateau of large rates, where most of the prior is, every curve is flat."""
    text = """model { tau ~ dgamma(0.001, 0.001)  for (j in 1:G) {
        k[j] ~ dunif(0, 1000)  A[j] ~ dunif(0, 1000)
        for (i in 1:8) { y[j, i] ~ dnorm(A[j] * exp(-k[j] * t[i]), tau) } } }"""
    rng, t = np.random.default_rng(groups), 10 * 2.0 ** np.arange(8)
    k, heights = rng.lognormal(-5.5, 0.3, groups), rng.uniform(40, 90, (groups, 1))
    data = {"G": groups, "t": t, "y": rng.normal(heights * np.exp(-k[:, None] * t), 0.3)}
    result, best = minibugs.run(text, data), minibugs.mle(text, data)
    assert not result.problems
    assert result["k"].mean(axis=(0, 1)) == pytest.approx(k, rel=0.1)
    assert [best[f"k[{j + 1}]"].estimate for j in range(groups)] == pytest.approx(k, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_no_peak_of_a_spectrum_is_left_unexplained(seed):
    text = """model { tau ~ dgamma(0.001, 0.001)
        for (k in 1:5) { h[k] ~ dunif(0, 1000)  m[k] ~ dunif(0, 5000)  w[k] ~ dunif(0, 1000) }
        for (i in 1:120) { for (k in 1:5) { e[i, k] <- h[k] * exp(-((x[i] - m[k]) / w[k])^2) }
            y[i] ~ dnorm(sum(e[i, ]), tau) } }"""
    x, places = np.linspace(400, 700, 120), np.array([430, 480, 540, 600, 660])
    mean = np.exp(-(((x[:, None] - places) / [5, 7, 4, 8, 5]) ** 2)) @ [20, 12, 30, 9, 15]
    result = minibugs.run(text, {"x": x, "y": np.random.default_rng(seed).normal(mean)}, seed=seed)
    assert not result.problems
    assert np.sort(result["m"]).mean(axis=(0, 1)) == pytest.approx(places, abs=2)


def test_jumps_wrap_only_the_gradient_update():
    text = "model { for (i in 1:2) { w[i] ~ dnorm(0, 1)  y[i] ~ dnorm(w[i]^2, 4) } }"
    compiler = minibugs.Model(text).problem({"y": [4, 4]}).compiler
    plan = compiler.plan(Strategy.GRADIENT, with_jumps=True)
    assert [each.sampler for each in plan.sweep] == ["mode jumps", "Metropolis"]


def test_a_metric_that_is_too_wide_adds_no_proven_mass():
    text = "model { for (i in 1:50) { b[i] ~ dlogis(0, 1)  y[i] ~ dbern(ilogit(b[i])) } }"
    graph = minibugs.Model(text).problem({"y": np.arange(50) % 2}).graph
    bench = machine.Bench(graph, Strategy.GRADIENT)
    (update,) = [each for each in bench.plan.updates() if each.sampler == "NUTS"]
    addresses, memory, proven = bench.sampler.addresses, bench.memory, []
    states = Table(addresses, bench.sampler.run(memory, 20, 1, addresses))
    for _ in range(2):
        memory.words[update.scale] *= 10
        proven.append(update.log_volume(memory) - update.unproven_volume(memory, states))
    assert proven[0] == pytest.approx(proven[1])


@pytest.mark.parametrize("trials", [5000, 1_000_000])
def test_the_ends_of_a_curved_ridge_are_not_swapped_labels(trials):
    text = "model { phi ~ dunif(0, 1)  p ~ dunif(0, 1)  y ~ dbin(phi * p, n) }"
    compiler = minibugs.Model(text).problem({"y": 0.3 * trials, "n": trials}).compiler
    sampler, phi = compiler.sampler(Strategy.GRADIENT), np.linspace(0.85, 0.95, 12)
    states = sampler.slots.with_logs(np.column_stack([phi, 0.3 / phi]))
    assert not find_relabellings(sampler, sampler.new_chain(np.random.SeedSequence(0)), states, 50)


def test_a_narrow_peak_at_the_edge_of_a_plateau_is_a_mode_of_its_own():
    def mode(location, spread):
        return Mode(np.zeros((1, 1)), np.array([location]), np.array([spread]), 0, 1, True, [0])

    assert mode(4, 0.04).is_apart_from(mode(-700, 900))
    assert not mode(4, 600).is_apart_from(mode(-700, 900))


def test_the_climbs_end_as_soon_as_the_run_must_stop(monkeypatch):
    compiler = minibugs.Model(DECAY).problem(DECAYED).compiler
    bench, calls = machine.Bench(compiler.graph, Strategy.GRADIENT, burnin=5), []
    (density,), rng = bench.plan.densities, np.random.default_rng(0)
    search = PeakSearch(
        density, bench.memory, bench.plan.full, rng, must_stop=lambda: len(calls) == 3
    )
    evaluate = density.value_and_gradient
    monkeypatch.setattr(density, "value_and_gradient", lambda *a: calls.append(a) or evaluate(*a))
    search.peaks(30_000)
    assert len(calls) == 3


def test_chains_go_on_when_no_scout_has_a_mass():
    lost = Mode(np.zeros((1, 1)), np.zeros(1), np.ones(1), -np.inf, 1, False, [0, 1])
    assert Landscape([None, None], [lost]).spread_out(2) == [0, 1]
    assert heaviest_in_turn([lost], 2) == [0, 0]
