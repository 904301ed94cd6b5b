"""Unknowns under fixed sums, against enumeration and closed forms."""

import itertools

import numpy as np
import pytest
from geweke import LIMIT, Geweke
from oracles import assert_posterior
from scipy.stats import beta, binom, norm, poisson

import minibugs
from minibugs.jit import maths
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.updates import exchange

TABLE = """for (i in 1:2) { for (j in 1:3) { x[i, j] ~ dpois(i + j / 2) }  y[i] ~ dsum(x[i, 1], x[i, 2], x[i, 3]) }
    for (j in 1:3) { y[2 + j] ~ dsum(x[1, j], x[2, j]) }"""
PARTS = "for (k in 1:3) { x[k] ~ dgamma(k / 2, k) }  y ~ dsum(x[1], x[2], x[3])"


def geweke_for(statements):
    return Geweke(minibugs.Model(f"model {{ {statements} }}"), Strategy.SLICE)


@pytest.fixture(autouse=True)
def fewer_chains(monkeypatch):
    monkeypatch.setattr("geweke.CHAINS", 1000)


@pytest.mark.parametrize(("statements", "moved"), [(TABLE, "counts"), (PARTS, "pairs")])
def test_exchanges_keep_the_joint_distribution(statements, moved):
    geweke = geweke_for(statements)
    assert geweke.worst_score() < LIMIT
    assert any(title.startswith(f"slice sampling of {moved}") for title in geweke.titles)


def test_a_wrong_exchange_is_caught(monkeypatch):
    monkeypatch.setattr(exchange, "softplus", lambda x: 4 * maths.softplus(x))
    assert geweke_for(PARTS).worst_score() > LIMIT


def enumerated(weight, size, most):
    """The mean and sd of each of so many counts."""
    x = np.array(list(itertools.product(range(most + 1), repeat=size))).T
    p = weight(*x) / weight(*x).sum()
    return x @ p, np.sqrt((x - (x @ p)[:, None]) ** 2 @ p)


def each(law, *counts):
    return np.prod([law.pmf(x) for x in counts], axis=0)


ENUMERATED = {
    "slopes with no 1 among them": (
        "for (k in 1:3) { x[k] ~ dpois(2) }  t <- 2 * x[1] + 3 * x[2]  y ~ dsum(t, 5 * x[3])",
        {"y": 17},
        lambda a, b, c: each(poisson(2), a, b, c) * (2 * a + 3 * b + 5 * c == 17),
        (3, 9),
    ),
    "a term that is a product": (
        "x[1] ~ dpois(2)  x[2] ~ dpois(2)  x[3] ~ dbern(0.4)  y ~ dsum(x[1], x[2] * x[3])",
        {"y": 5},
        lambda a, b, z: each(poisson(2), a, b) * binom.pmf(z, 1, 0.4) * (a + b * z == 5),
        (3, 14),
    ),
    "a real term beside counts that have a sum of their own": (
        "x[1] ~ dpois(2)  x[2] ~ dpois(2)  e ~ dnorm(0, 1)  y ~ dsum(x[1], x[2])  w ~ dsum(x[1], e)",
        {"y": 6, "w": 4.5},
        lambda a, b: each(poisson(2), a, b) * (a + b == 6) * norm.pdf(4.5 - a),
        (2, 6),
    ),
    "a table with no diagonal, which no swap of four cells can change": (
        """for (k in 1:6) { x[k] ~ dpois(2) }
        r[1] ~ dsum(x[1], x[2])  r[2] ~ dsum(x[3], x[4])  r[3] ~ dsum(x[5], x[6])
        c[1] ~ dsum(x[3], x[5])  c[2] ~ dsum(x[1], x[6])  c[3] ~ dsum(x[2], x[4])""",
        {"r": [3, 3, 2], "c": [2, 3, 3]},
        lambda a, b, c, d, e, f: (
            each(poisson(2), a, b, c, d, e, f)
            * (np.array([a + b, c + d, e + f, c + e, a + f]).T == [3, 3, 2, 2, 3]).all(axis=1)
        ),
        (6, 3),
    ),
    "a start that must suit the children": (
        """x[1:3] ~ dmulti(c(1, 1, 1), 12)  n <- x[1] + x[2]  y ~ dbin(0.5, n)  w ~ dbin(0.5, x[3])""",
        {"y": 2, "w": 9},
        lambda a, b, c: (
            each(poisson(1), a, b, c)
            * (a + b + c == 12)
            * binom.pmf(2, a + b, 0.5)
            * binom.pmf(9, c, 0.5)
        ),
        (3, 12),
    ),
}


@pytest.mark.parametrize("case", ENUMERATED)
def test_counts_agree_with_enumeration(case):
    statements, data, weight, sizes = ENUMERATED[case]
    result = minibugs.run(f"model {{ {statements} }}", data, monitor="x", draws=5000)
    for k, moments in enumerate(zip(*enumerated(weight, *sizes), strict=True), 1):
        assert_posterior(result, f"x[{k}]", *moments)


def test_counts_whose_scouts_seem_to_be_apart_need_no_jumps(monkeypatch):
    monkeypatch.setattr("minibugs.mcmc.starts.search.Landscape.is_multimodal", True)
    test_counts_agree_with_enumeration("slopes with no 1 among them")


def test_a_multinomial_may_have_an_unknown_total():
    text = """model { n ~ dpois(60)  x[1:3] ~ dmulti(c(5, 3, 2), n)
        for (k in 1:3) { y[k] ~ dbin(0.4, x[k]) } }"""
    result = minibugs.run(text, {"y": [17, 4, 60]}, monitor=["n", "x"], draws=5000)
    assert (result["x"].sum(axis=-1) == result["n"]).all()
    assert_posterior(result, "n", 81 + 36, 6)
    assert_posterior(result, "x[3]", 60 + 7.2, 7.2**0.5)


def test_parts_of_a_sum_may_all_be_far_below_rounding():
    text = """model { for (k in 1:3) { x[k] ~ dgamma(k / 100, 1) }  y ~ dsum(x[1], x[2], x[3])
        tiny <- step(-50 - log(x[3])) }"""
    result = minibugs.run(text, {"y": 1}, monitor="tiny", draws=5000)
    chance = beta.cdf(np.exp(-50), 0.03, 0.03)
    assert_posterior(result, "tiny", chance, (chance * (1 - chance)) ** 0.5)


def test_real_terms_may_be_under_several_sums():
    text = "model { for (k in 1:3) { x[k] ~ dnorm(0, 1) }  y ~ dsum(x[1], x[2])  w ~ dsum(x[2], x[3]) }"
    result = minibugs.run(text, {"y": 1, "w": 5}, draws=2000)
    assert_posterior(result, "x[3]", 3, 3**-0.5)


@pytest.mark.parametrize(
    ("statements", "data", "message"),
    [
        (TABLE, {"y": [3, 3, 2, 2, 3]}, "no values of the unknowns"),
        ("a ~ dpois(2)  b ~ dpois(2)  y ~ dsum(a * a, b * b)", {"y": 25}, "only by addition"),
    ],
)
def test_impossible_and_curved_sums_are_refused(statements, data, message):
    with pytest.raises(minibugs.ModelError, match=message):
        minibugs.run(f"model {{ {statements} }}", data)


def test_a_cut_may_copy_an_unknown_that_was_removed():
    text = """model { a ~ dpois(1)  b ~ dpois(3)  y ~ dsum(a, b)
        m ~ dnorm(cut(a) - cut(b), 1)  w ~ dnorm(m, 1) }"""
    result = minibugs.run(text, {"y": 8, "w": 0}, monitor="m", draws=2000)
    assert_posterior(result, "m", -2, 2**0.5)
