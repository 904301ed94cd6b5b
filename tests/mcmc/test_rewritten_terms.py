"""What each rewrite leaves of a density, as machine code, against high-precision arithmetic.

Vague priors take a chain to arguments such as 1e-100 or 1e100, where a formula that cancels has
false peaks. Each case has flat priors for a and b, and its marginal likelihood in mpmath.
"""

import math
from itertools import product

import mpmath as mp
import numpy as np
import pytest

import minibugs
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Header, Memory, Table, compile_function
from minibugs.density.log_density import Total
from minibugs.mcmc import planner
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft

SIZES = [1e-150, 1e-17, 1e-8, 0.03, 1, 9e6, 2e7, 1e17, 1e40, 1e150]
NEGLIGIBLE = -1e10
"""A log density below this need only be seen to be far down."""
Y, X = [0, 3, 11], [-0.4, 0.1, 2.5]
DATA = {
    "y": Y,
    "x": X,
    "series": X * 70,
    "none": [0, 0, 0],
    "seen": [1, 0, 1],
    "code": [1, 1, 3],
    "table": [Y, Y[::-1]],
}


def beta_ratio(a, b, successes, failures):
    return mp.rf(a, successes) * mp.rf(b, failures) / mp.rf(a + b, successes + failures)


def negative_binomial(y, shape, mean):
    ways = mp.rf(shape, y) / mp.factorial(y)
    return ways * (shape / (shape + mean)) ** shape * (mean / (shape + mean)) ** y


def shared_rate(counts, shape, rate):
    ways = mp.rf(shape, sum(counts)) / mp.fprod(map(mp.factorial, counts))
    return ways * (rate / (rate + len(counts))) ** shape / (rate + len(counts)) ** sum(counts)


def normal(x, variance):
    return mp.npdf(x, 0, mp.sqrt(variance))


def student(x, k, precision):
    constant = mp.rf(k / 2, 0.5) * mp.sqrt(precision / (k * mp.pi))
    return constant * (1 + precision * x * x / k) ** (-(k + 1) / 2)


def shared_effect(a, b):
    """Of x, which is normal with precision b around one effect with precision a."""
    mean, spread = mp.fsum(X) / 3, mp.fsum((x - mp.fsum(X) / 3) ** 2 for x in X)
    return (
        normal(mean, 1 / a + 1 / (3 * b)) * b / (2 * mp.pi * mp.sqrt(3)) * mp.exp(-b * spread / 2)
    )


def random_walk(a, b):
    """Of x, by the Kalman filter."""
    mean, variance, density = 0, 1, 1
    for x in X:
        density *= normal(x - mean, variance + 1 / b)
        gain = variance / (variance + 1 / b)
        mean, variance = mean + gain * (x - mean), gain / b + 1 / a
    return density


def dirichlet_multinomial(counts, alpha):
    terms = (mp.rf(a, n) / mp.factorial(n) for a, n in zip(alpha, counts, strict=True))
    return mp.fprod(terms) * mp.factorial(sum(counts)) / mp.rf(sum(alpha), sum(counts))


def abundance(mean, p):
    """Of the counts 1, 0 and 1: either one animal was seen twice, or two were seen once."""
    once = mean * p * (1 - p) ** 2
    return mp.exp(-mean * (1 - (1 - p) ** 3)) * (once * once + mean * p * p * (1 - p))


def survival(phi, p):
    """Of being seen at the first and the third of four occasions."""
    return phi * p * phi * (1 - p) * phi * p * (1 - phi * p)


def hidden_markov(a, b):
    """Of x seventy times over, where a is the odds that a state stays."""
    move, cycle = mp.matrix([[a, 1], [1, a]]) / (1 + a), mp.eye(2)
    for x in X:
        cycle *= move * mp.diag([normal(x, 1 / b), normal(x - 1, 1 / b)])
    return mp.fsum(cycle**70) / 2


def each(statement):
    return f"for (i in 1:3) {{ {statement} }}"


CASES = {
    "beta-binomial": (
        each("p[i] ~ dbeta(a, b)  y[i] ~ dbin(p[i], 11)"),
        lambda a, b: mp.fprod(mp.binomial(11, y) * beta_ratio(a, b, y, 11 - y) for y in Y),
    ),
    "beta-geometric": (
        each("p[i] ~ dbeta(a, b)  y[i] ~ dnegbin(p[i], 1)"),
        lambda a, b: mp.fprod(beta_ratio(a, b, 1, y) for y in Y),
    ),
    "gamma factor": (
        each("g[i] ~ dgamma(a, a)  y[i] ~ dpois(b * g[i])"),
        lambda a, b: mp.fprod(negative_binomial(y, a, b) for y in Y),
    ),
    "gamma rate": (
        each("g[i] ~ dgamma(a, b)  y[i] ~ dpois(5 * g[i])"),
        lambda a, b: mp.fprod(negative_binomial(y, a, 5 * a / b) for y in Y),
    ),
    "zero-inflated": (
        each("g[i] ~ dgamma(a, a)  z[i] ~ dbern(0.25)  y[i] ~ dpois(z[i] * exp(log(b) + log(g[i])))"),
        lambda a, b: mp.fprod(negative_binomial(y, a, b) / 4 + (0 if y else 0.75) for y in Y),
    ),
    "own chance": (
        each("p[i] ~ dbeta(a, b)  z[i] ~ dbern(p[i])  x[i] ~ dnorm(z[i], 1)"),
        lambda a, b: mp.fprod((a * normal(x - 1, 1) + b * normal(x, 1)) / (a + b) for x in X),
    ),
    "scale mixture": (
        each("w[i] ~ dgamma(a / 2, a / 2)  x[i] ~ dnorm(0, b * w[i])"),
        lambda a, b: mp.fprod(student(x, a, b) for x in X),
    ),
    "frailty": (
        each("g[i] ~ dgamma(a, a)  t[i] ~ dexp(b * g[i]) C(i, )"),
        lambda a, b: mp.fprod((1 + b * i / a) ** -a for i in (1, 2, 3)),
    ),
    "normal effect": (
        each("u[i] ~ dnorm(i, i * a)  x[4 - i] ~ dnorm(u[i], b)"),
        lambda a, b: mp.fprod(normal(X[3 - i] - i, 1 / (i * a) + 1 / b) for i in (1, 2, 3)),
    ),
    "shared normal effect": (
        "for (j in 1:2) { u[j] ~ dnorm(0, a) }  none[1] ~ dnorm(u[2], 1)" + each("x[i] ~ dnorm(u[1], b)"),
        lambda a, b: shared_effect(a, b) * normal(0, 1 + 1 / a),
    ),
    "random walk": (
        "u[1] ~ dnorm(0, 1)  for (i in 2:3) { u[i] ~ dnorm(u[i - 1], a) }" + each("x[i] ~ dnorm(u[i], b)"),
        random_walk,
    ),
    "Dirichlet-multinomial": (
        "for (j in 1:2) { w[j, 1:3] ~ ddirch(c(a, b, a))  table[j, ] ~ dmulti(w[j, ], 14) }",
        lambda a, b: mp.fprod(dirichlet_multinomial(y, [a, b, a]) for y in DATA["table"]),
    ),
    "sticks": (
        "for (k in 1:2) { v[k] ~ dbeta(a, b) }  w <- c(v[1], v[2] * (1 - v[1]), (1 - v[1]) * (1 - v[2]))"
        + each("code[i] ~ dcat(w)"),
        lambda a, b: beta_ratio(a, b, 2, 1) * beta_ratio(a, b, 0, 1),
    ),
    "change point": (
        "k ~ dcat(c(1, 1))  for (j in 1:2) { r[j] ~ dgamma(a, b) }" + each("y[i] ~ dpois(r[1 + (i > k)])"),
        lambda a, b: mp.fsum(shared_rate(Y[:k], a, b) * shared_rate(Y[k:], a, b) for k in (1, 2)) / 2,
    ),
    "change of level": (
        "k ~ dcat(c(0, 0, 1))  for (j in 1:2) { u[j] ~ dnorm(0, a) }" + each("x[i] ~ dnorm(u[1 + (i > k)], b)"),
        shared_effect,
    ),
    "censored normal": (
        each("t[i] ~ dnorm(b, a) C(, i)"),
        lambda a, b: mp.fprod(mp.ncdf(max((i - b) * mp.sqrt(a), -1e9)) for i in (1, 2, 3)),
    ),
    "censored in an interval": (
        each("t[i] ~ dexp(a) C(i, i + 1)"),
        lambda a, b: mp.fprod(mp.exp(-a * i) * -mp.expm1(-a) for i in (1, 2, 3)),
    ),
    "counts": (
        "n ~ dpois(a)" + each("seen[i] ~ dbin(b / (1 + b), n)"),
        lambda a, b: abundance(a, b / (1 + b)),
    ),
    "states": (
        "phi <- a / (1 + a)  p <- b / (1 + b)  z[1] ~ dbern(phi)  none[1] ~ dbern(z[4] * p)"
        + each("z[i + 1] ~ dbern(phi * z[i])  seen[i] ~ dbern(z[i] * p)"),
        lambda a, b: survival(a / (1 + a), b / (1 + b)),
    ),
    "long chain": (
        "for (k in 1:2) { odds[k, k] <- a  odds[k, 3 - k] <- 1 }  z[1] ~ dcat(c(1, 1))"
        "for (t in 1:210) { z[t + 1] ~ dcat(odds[z[t], ])  series[t] ~ dnorm(z[t + 1] - 1, b) }",
        hidden_markov,
    ),
    "threshold": (
        each("t[i] ~ dexp(a)  x[i] ~ dnorm(step(t[i] - i), b)"),
        lambda a, b: mp.fprod(
            mp.exp(-a * i) * normal(x - 1, 1 / b) - mp.expm1(-a * i) * normal(x, 1 / b) for i, x in enumerate(X, 1)
        ),
    ),
    "mixture": (
        each("z[i] ~ dbern(a / (1 + a))  x[i] ~ dnorm(z[i], b)"),
        lambda a, b: mp.fprod((a * normal(x - 1, 1 / b) + normal(x, 1 / b)) / (1 + a) for x in X),
    ),
}  # fmt: skip


NORMAL = ["normal effect", "shared normal effect", "random walk", "change of level"]
"""These are evaluated at a mean that is rounded, and so fall short once an sd is near its last
digits. They must be accurate for moderate precisions, and never too high."""


def draft_of(statements, strategy=Strategy.GRADIENT):
    text = f"model {{ a ~ dflat() T(0, )  b ~ dflat() T(0, )  {statements} }}"
    graph = (
        minibugs.Model(text, {k: x for k, x in DATA.items() if f" {k}[" in text}).problem().graph
    )
    return graph, Draft(strategy, planner.sampled_target(graph), graph.mutual)


def log_marginals(statements, logs, strategy):
    """At rows of the logs of a and b. NaN stands for probability zero."""
    graph, draft = draft_of(statements, strategy)
    planner.rewrite(draft)
    store, cells = draft.store, np.array([graph.names.cells[name] for name in "ab"])
    assert np.isin(draft.target.unknowns(), cells).all(), "something was not removed"
    total, slots = Total(store, draft.target.all_terms()), Slots.of(store, cells)
    code, function = compile_function(store.size, lambda frame, _: total.write(frame))
    table = Table(slots.addresses(code.stride), np.hstack([np.exp(logs), logs]))
    found = Memory(code, graph.memory(store)).map(function, table, np.array([Header.RESULT]))
    return np.nan_to_num(found[:, 0], nan=-np.inf, posinf=np.inf, neginf=-np.inf)


def assert_accurate(statements, marginal, logs, strategy=Strategy.GRADIENT, up_to=np.inf):
    wrong = []
    with mp.workdps(340):
        for point, found in zip(logs, log_marginals(statements, logs, strategy), strict=True):
            a, b = map(mp.exp, point)
            true = float(mp.log(marginal(a, b)))
            is_far_down = true < NEGLIGIBLE and found < NEGLIGIBLE / 2
            is_no_peak = max(a, b) > up_to and found < true + 1e-3 + 1e-9 * abs(true)
            if not (
                is_far_down or is_no_peak or math.isclose(found, true, rel_tol=1e-9, abs_tol=1e-6)
            ):
                wrong.append(f"a = {float(a):.3g}, b = {float(b):.3g}: {found} for {true}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", [name for name in CASES if name not in NORMAL])
def test_terms_are_accurate_at_extreme_arguments(name):
    assert_accurate(*CASES[name], np.log(list(product(SIZES, SIZES))))


@pytest.mark.parametrize(
    ("name", "strategy"),
    [*product(NORMAL, [Strategy.GRADIENT]), *product(NORMAL[:2], [Strategy.CENTRED])],
)
def test_normal_terms_have_no_false_peaks(name, strategy):
    """The centred plan integrates out layers, but no blocks."""
    assert_accurate(*CASES[name], np.log(list(product(SIZES, SIZES))), strategy, up_to=1e8)


@pytest.mark.parametrize("name", ["beta-binomial", "gamma rate", "Dirichlet-multinomial", "sticks"])
def test_arguments_of_which_only_the_log_is_left(name):
    """Half of the mass of dgamma(0.001, 0.001) lies below the least positive double."""
    assert_accurate(*CASES[name], np.array(list(product([-2000, -740, 0.0], repeat=2))))


@pytest.mark.parametrize("rule", planner.REWRITES, ids=lambda rule: rule.__name__)
def test_every_rewrite_has_a_case(rule):
    def changes(statements):
        draft = draft_of(statements)[1]
        before = draft.target.unknowns(), draft.target.plates
        rule(draft)
        return (
            not np.array_equal(before[0], draft.target.unknowns())
            or before[1] != draft.target.plates
        )

    assert any(changes(statements) for statements, _ in CASES.values()), "add one to CASES"
