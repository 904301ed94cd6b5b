"""Each way of summing out keeps the joint distribution, and gives the likelihood that it should."""

import machine
import numpy as np
import pytest
from geweke import LIMIT, Geweke
from scipy import stats
from scipy.special import logsumexp

import minibugs
from minibugs.algebra.schedule import memory_with
from minibugs.codegen import chains
from minibugs.codegen.unit import Header
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.planner import make_plan
from minibugs.structure import chain_steps, thresholds

RNG = np.random.default_rng(3)
UNIT_PRIORS = "a ~ dunif(0, 1)  b ~ dunif(0, 1)\n"


def graph_of(statements, data):
    return minibugs.Model(f"model {{\n{UNIT_PRIORS}{statements}\n}}", data).problem().graph


def log_likelihood(graph, a, b):
    """Of the plan's own target, from which all else must be gone."""
    plan = make_plan(graph, Strategy.GRADIENT)
    cells = np.array([graph.names.cells[name].item() for name in "ab"])
    assert set(plan.state) == set(cells)
    memory = memory_with(plan.store, cells, np.array([a, b]))
    return machine.total(plan.store, plan.stages[0].target.all_terms(), memory)


def forward(first, move, emissions):
    weights = first * emissions[0]
    for emission in emissions[1:]:
        weights = weights @ move * emission
    return np.log(weights.sum())


T = 40
SEEN = (RNG.random((4, T)) < 0.5) * (np.arange(T) < [[0], [3], [25], [T]])
ALIVE = {
    "states": "z[i, t] ~ dbern(a * z[i, t - 1])",
    "recursion": "s[i, t] ~ dbern(a)  z[i, t] <- z[i, t - 1] * s[i, t]",
    "product": "s[i, t] ~ dbern(a)  z[i, t] <- prod(s[i, 2:t])",
    "no death yet": "d[i, t] ~ dbern(1 - a)  z[i, t] <- equals(sum(d[i, 2:t]), 0)",
    "greatest": "d[i, t] ~ dbern(1 - a)  z[i, t] <- 1 - max(d[i, 2:t])",
    "uniform draws": "u[i, t] ~ dunif(0, 1)  z[i, t] <- z[i, t - 1] * step(a - u[i, t])",
    "fixed cuts": "u[i, t] ~ dlogis(logit(a), 1)  z[i, t] <- z[i, t - 1] * step(u[i, t])",
    "real lifetime": "z[i, t] <- step(real[i] - t + 1)",
    "log lifetime": "z[i, t] <- log(2 * real[i]) > log(2 * t - 2)",
    "scaled lifetime": "z[i, t] <- unit[i] > -log(a) * (t - 1)",
    "whole lifetime": "z[i, t] <- step(whole[i] - t + 1)",
    "strictly longer": "z[i, t] <- t - 2 < whole[i]",
}


def survival(spelling):
    return f"""for (i in 1:4) {{
        real[i] ~ dexp(-log(a))  whole[i] ~ dnegbin(1 - a, 1)  unit[i] ~ dexp(1)  z[i, 1] <- 1
        for (t in 2:T) {{ {ALIVE[spelling]}  y[i, t] ~ dbern(b * z[i, t]) }} }}"""


@pytest.mark.parametrize("spelling", ALIVE)
def test_spellings_of_survival_have_one_likelihood(spelling):
    a, b, last = 0.9, 0.4, 4 if spelling == "scaled lifetime" else T
    move = np.array([[1, 0], [1 - a, a]])
    expected = sum(
        forward(move[1], move, stats.bernoulli.pmf(y[1:last, None], [0, b])) for y in SEEN
    )
    graph = graph_of(survival(spelling), {"T": last, "y": SEEN})
    assert log_likelihood(graph, a, b) == pytest.approx(expected)


@pytest.mark.parametrize("spelling", ["recursion", "product", "no death yet"])
def test_a_start_is_found_where_no_single_change_leads_to_one(spelling):
    bench = machine.Bench(
        graph_of(survival(spelling), {"T": T, "y": SEEN}), Strategy.SLICE, burnin=1
    )
    assert np.isfinite(machine.log_joint(bench.graph, bench.cells, bench.draw()))


def test_a_star_is_summed_leaves_first():
    y = RNG.binomial(2, 0.3, (3, 150)) * [[1], [1], [0]]
    graph = graph_of(
        """for (k in 1:3) { w[k] ~ dbern(0.7)
           for (i in 1:150) { z[k, i] ~ dbern(w[k] * a)  y[k, i] ~ dbin(z[k, i] * b, 2) } }""",
        {"y": y},
    )
    present = (0.6 * stats.binom.pmf(y, 2, 0.2) + 0.4 * (y == 0)).prod(axis=1)
    expected = np.log(0.7 * present + 0.3 * ~y.any(axis=1)).sum()
    assert log_likelihood(graph, 0.6, 0.2) == pytest.approx(expected)
    assert all(stage.levels.max() < 5 for stage in make_plan(graph).stages[0].target.flow.stages)


Y = RNG.normal(size=120) + 2 * (np.arange(120) > 70)
MIXTURES = [
    "z[i, 1:3] ~ dmulti(w[], 1)  y[i] ~ dnorm(inprod(z[i, ], m[]), 1)",
    "u[i] ~ dunif(0, 1)  y[i] ~ dnorm(m[1 + step(u[i] - w[1]) + (1 - u[i] < w[3])], 1)",
    "u[i] ~ dlogis(0, 1)  k[i] ~ dinterval(u[i], logit(c(w[1], 1 - w[3])))  y[i] ~ dnorm(m[k[i] + 1], 1)",
    "u[i] ~ dunif(0, 2)  y[i] ~ dnorm(ifelse(u[i] < a, 0, m[2 + (u[i] / 2 > a)]), 1)",
]


@pytest.mark.parametrize("row", MIXTURES)
def test_spellings_of_a_mixture_have_one_likelihood(row):
    statements = f"w <- c(a / 2, a / 2, 1 - a)  m <- c(0, b, 2)  for (i in 1:120) {{ {row} }}"
    expected = np.log(stats.norm.pdf(Y[:, None], [0, 0.8, 2]) @ [0.3, 0.3, 0.4]).sum()
    assert log_likelihood(graph_of(statements, {"y": Y}), 0.6, 0.8) == pytest.approx(expected)


def test_an_unknown_that_is_rounded_into_a_table():
    graph = graph_of(
        "m <- c(0, a, b)  for (i in 1:120) { u[i] ~ dunif(0.5, 3)  y[i] ~ dnorm(m[trunc(u[i]) + 1], 1) }",
        {"y": Y},
    )
    expected = np.log(stats.norm.pdf(Y[:, None], [0, 0.6, 0.8]) @ [0.2, 0.4, 0.4]).sum()
    assert log_likelihood(graph, 0.6, 0.8) == pytest.approx(expected)


def test_intervals_with_unknown_cut_points():
    y = np.digitize(Y, [0, 1, 2])
    graph = graph_of(
        "for (i in 1:120) { e[i] ~ dnorm(0, 4)  y[i] ~ dinterval(b + 2 * e[i], c(-a, a, 2)) }",
        {"y": y},
    )
    chances = np.diff(stats.norm.cdf([-np.inf, -0.6, 0.6, 2, np.inf], 0.8))
    assert log_likelihood(graph, 0.6, 0.8) == pytest.approx(np.log(chances[y]).sum())


@pytest.mark.parametrize(
    ("prior", "is_after", "chances"),
    [
        ("dunif(0, 120)", "step(x[t] - k)", np.ones(120)),
        ("dexp(0.02)", "(x[t] > k)", -np.diff(np.append(np.exp(-0.02 * np.arange(121)), 0))),
        ("dcat(x[])", "step(x[t] - k)", np.argsort(np.argsort(Y)) + 1),
        (
            "dgeom(0.02)",
            "1 - step(k - x[t] - 1)",
            np.append(0.02 * 0.98 ** np.arange(120), 0.98**120),
        ),
    ],
)
def test_a_change_point_costs_as_much_as_its_data(prior, is_after, chances):
    x = np.argsort(np.argsort(Y)) + 1
    graph = graph_of(
        f"k ~ {prior}  for (t in 1:120) {{ y[t] ~ dnorm(a + b * ({is_after}), 1) }}",
        {"y": Y, "x": x},
    )
    means = 0.3 + 0.9 * (x > np.arange(len(chances))[:, None])
    expected = logsumexp(stats.norm.logpdf(Y, means).sum(axis=1), b=chances / chances.sum())
    assert log_likelihood(graph, 0.3, 0.9) == pytest.approx(expected)
    nodes = make_plan(graph, Strategy.GRADIENT).stages[0].target.nodes
    assert sum(link.cell_sets.size for node in nodes for link in node.links) < 30 * len(Y)


def test_a_subscript_out_of_range_after_a_change_point_is_shown():
    statements = """k ~ dunif(0, 120)  m <- c(a, b)
        for (t in 1:120) { y[t] ~ dnorm(m[1 + 2 * step(t - k)], 1) }"""
    with pytest.raises(minibugs.ModelError, match=r"m\[1 \+ 2 \* step"):
        minibugs.Model(f"model {{\n{UNIT_PRIORS}{statements}\n}}", {"y": Y}).run(draws=10)


def test_an_unknown_that_is_also_used_as_a_number_is_left_alone():
    graph = graph_of(
        "for (i in 1:120) { u[i] ~ dt(a, 1, 1)  y[i] ~ dnorm(u[i] * step(u[i] - b), 1) }", {"y": Y}
    )
    assert not make_plan(graph, Strategy.GRADIENT).removed


COUNTS = np.array([[2, 3, 1, 0], [0, 1, 4, 2], [5, 2, 2, 3]] * 3)
N = np.arange(150)
STAY = stats.binom.pmf(N, N[:, None], 0.6)
OPEN = "s[i, t] ~ dbin(a, n[i, t - 1])  g[i, t] ~ dpois({})  n[i, t] <- s[i, t] + g[i, t]"


def convolved(recruits):
    return np.array([np.convolve(STAY[n], stats.poisson.pmf(N, recruits(n)))[:150] for n in N])


def population(step, first=3):
    return graph_of(
        f"""for (i in 1:9) {{ n[i, 1] ~ dpois({first})  for (t in 2:4) {{ {step} }}
            for (t in 1:4) {{ y[i, t] ~ dbin(b, n[i, t]) }} }}""",
        {"y": COUNTS},
    )


POPULATIONS = {
    OPEN.format(2): convolved(lambda n: 2),
    OPEN.format("0.1 + n[i, t - 1] / 4"): convolved(lambda n: 0.1 + n / 4),
    "n[i, t] ~ dpois(1 + a * n[i, t - 1])": stats.poisson.pmf(N, 1 + 0.6 * N[:, None]),
}


@pytest.mark.parametrize("step", POPULATIONS)
def test_linked_counts_are_summed_to_a_bound_that_adapts(step):
    bench = machine.Bench(population(step), Strategy.GRADIENT, burnin=5)
    (density,) = bench.plan.densities
    slope, difference = machine.gradient_and_differences(bench)
    assert slope == pytest.approx(difference, rel=1e-5)
    compiled = machine.Total(bench.plan.store, bench.plan.stages[0].target.all_terms())
    for b in (0.9, 0.02):  # the second needs twice the bound that the sum starts with
        emissions = stats.binom.pmf(COUNTS[..., None], N, b)
        expected = sum(forward(stats.poisson.pmf(N, 3), POPULATIONS[step], e) for e in emissions)
        planes = memory_with(bench.plan.store, density.cells, np.array([0.6, b]))
        found = bench.run(lambda frame, _: compiled.write(frame), planes)[0]
        assert found == pytest.approx(expected, rel=1e-12)


def drawn_counts_error():
    """Of the mean of each state's survivors, in standard errors, given a and b."""
    bench, draws = machine.Bench(population(OPEN.format(2)), Strategy.GRADIENT, burnin=1), 4000
    state = bench.sampler.slots.read(
        memory_with(bench.graph.store, bench.plan.state, np.array([0.6, 0.5]))
    )
    drawn = bench.quantities(bench.memories[1:], np.tile(state, (draws, 1)))
    names, emission = bench.graph.names.cells, stats.binom.pmf(COUNTS[2, :, None], N, 0.5)
    move, recruits = POPULATIONS[OPEN.format(2)], stats.poisson.pmf(N - N[:, None], 2)
    future = emission[1] * (move @ (emission[2] * (move @ emission[3])))
    joint = (stats.poisson.pmf(N, 3) * emission[0])[:, None] * STAY * (recruits @ future)
    expected = N @ joint.sum(axis=1) / joint.sum(), N @ joint.sum(axis=0) / joint.sum()
    found = drawn[:, [list(bench.cells).index(c) for c in (names["n"][2, 0], names["s"][2, 1])]]
    return np.max(abs(found.mean(axis=0) - expected) / found.std(axis=0)) * draws**0.5


def test_counts_are_drawn_back_from_their_posterior(monkeypatch):
    assert drawn_counts_error() < LIMIT
    chosen = chains._chosen
    monkeypatch.setattr(chains, "_chosen", lambda *given: chosen(*given[:-1], 0.9 * given[-1]))
    assert drawn_counts_error() > LIMIT


def test_counts_that_outgrow_their_tables_are_reported_and_then_sampled():
    graph = population(OPEN.format(2), first=500)
    bench = machine.Bench(graph, Strategy.GRADIENT, burnin=20)
    assert bench.sampler.run(bench.memory, 5, 1, np.array([Header.DIVERGED])).all()
    assert not make_plan(graph, Strategy.CAREFUL).removed


EVER = """z[1] ~ dbern(b)
    for (t in 2:4) { z[t] ~ dbern(a * z[t - 1] + b * prod(1 - z[1:(t - 1)])) }
    for (t in 1:4) { y[t] ~ dbern(0.1 + 0.7 * z[t]) }"""
COMPARED = """z[1:3] ~ dmulti(c(a, b, 1), 1)  u ~ dnorm(a, 1)  v ~ dexp(1 + b)
    y[1] ~ dnorm(z[1] - z[2] + 2 * step(u - b) - step(u), 2)  y[2] ~ dnorm(step(v - 1) + (v < 0.3), 4)
    w ~ dlogis(a, 1)  y[3] ~ dinterval(w, c(-b, 1))"""
CHANGE = "k ~ dunif(0, 5)  for (t in 1:4) { y[t] ~ dnorm(2 * a + 3 * b * step(t - k), 2) }"
HIDDEN = """z[1] ~ dcat(c(1, 2, 1))  P[1, 1:3] <- c(a, 0.2, 0.1)  P[2, 1:3] <- c(0.1, 1, b)  P[3, 1:3] <- c(1, 1, 3)
    for (t in 2:3) { z[t] ~ dcat(P[z[t - 1], ]) }  for (t in 1:3) { y[t] ~ dnorm(2 * b * z[t], 1) }"""
CASES = {
    "computed state": (EVER, "gradient", "summed out"),
    "compared": (COMPARED, "gradient", "summed out"),
    "change point": (CHANGE, "conjugate", "joint draw of each linked group"),
    "hidden chain": (HIDDEN, "gradient", "summed out by the forward algorithm"),
}


def geweke_for(statements, strategy, monkeypatch):
    """Small models take the ways that are meant for large ones."""
    monkeypatch.setattr(chain_steps, "_LONG", 3 if statements is HIDDEN else 200)
    monkeypatch.setattr(thresholds, "_MANY_CUTS", 3)
    monkeypatch.setattr(thresholds, "_MANY_ROWS", 3)
    return Geweke(minibugs.Model(f"model {{\n{UNIT_PRIORS}{statements}\n}}"), Strategy(strategy))


@pytest.mark.parametrize("name", CASES)
def test_the_joint_distribution_is_kept(name, monkeypatch):
    statements, strategy, title = CASES[name]
    geweke = geweke_for(statements, strategy, monkeypatch)
    assert geweke.worst_score() < LIMIT
    assert title in geweke.titles


@pytest.mark.parametrize(
    ("name", "steps"), [("_log_mass_of_side", "step(u)"), ("_log_mass", "step(u) + step(u - 1)")]
)
def test_wrong_chances_of_intervals_are_caught(name, steps, monkeypatch):
    log_mass = getattr(thresholds, name)
    monkeypatch.setattr(thresholds, name, lambda *given: log_mass(*given) / 2)
    statements = f"u ~ dnorm(2 * a, 1)  y ~ dnorm(b + {steps}, 1)"
    assert geweke_for(statements, "gradient", monkeypatch).worst_score() > LIMIT
