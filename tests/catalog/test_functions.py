"""Every function against NumPy or scipy, with fixed and with random arguments."""

import itertools
import re

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of
from scipy import linalg, special, stats

from minibugs.algebra.indexing import join
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.functions import FUNCTIONS, SPECIAL_FORMS

ARGUMENTS = {
    "x": np.array([-30, -2.5, -1.2, -0.3, 1e-9, 0.4, 0.5, 1.7, 2.5, 3, 9.1, 40]),
    "z": np.array([1, -2.5, 0, 7, 0, 0.3, 2, -1, 0, 3, 2, -6]),
    "p": np.array([1e-12, 1e-4, 0.02, 0.1, 0.3, 0.45, 0.51, 0.6, 0.8, 0.9, 0.999, 0.9999]),
    "r": np.array([1e-3, 0.01, 0.3, 0.9, 1.1, 1.5, 2, 3.5, 7, 8.5, 30, 200]),
    "k": np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 14, 20.0]),
    "v": np.array([3, -1, 4.5, 2]),
    "w": np.array([0.5, 1, 2, 6]),
    "long": np.cos(np.arange(70)) + 1.1,
    "A": np.array([[1, -2, 0.5, 3], [4, 0.1, -1, 2]]),
    "S": np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1.5]]),
    "G": np.array([[0, 2, 1], [1, -3, 0.5], [4, 1, 1]]),
    "two": np.array(2.0),
}
x, z, p, r, k, v, w, long, A, S, G, _ = ARGUMENTS.values()

SMOOTH = {
    "x + z": x + z,
    "x - z": x - z,
    "x * z": x * z,
    "x / r": x / r,
    "-x": -x,
    "r ^ z": r**z,
    "pow(x, 3)": x**3,
    "pow(x, -5)": x**-5,
    "pow(r, 0.5)": r**0.5,
    "exp(x)": np.exp(x),
    "log(r)": np.log(r),
    "sqrt(r)": np.sqrt(r),
    "abs(x)": abs(x),
    "logit(p)": special.logit(p),
    "ilogit(x)": special.expit(x),
    "cloglog(p)": np.log(-np.log1p(-p)),
    "icloglog(x)": -np.expm1(-np.exp(x)),
    "phi(x)": special.ndtr(x),
    "probit(p)": special.ndtri(p),
    "softplus(x)": np.logaddexp(0, x),
    "loggam(r)": special.gammaln(r),
    "logfact(r)": special.gammaln(r + 1),
    "gammap(r, k + 1)": special.gammainc(r, k + 1),
    **{f"{name}(x)": getattr(np, name)(x) for name in ("sin", "cos", "tan", "arctan", "arcsinh")},
    **{f"{name}(z)": getattr(np, name)(z) for name in ("sinh", "cosh", "tanh")},
    **{f"{name}(p)": getattr(np, name)(p) for name in ("arcsin", "arccos", "arctanh")},
    "arccosh(1 + r)": np.arccosh(1 + r),
    "besselI(k + 1, p)": special.iv(p, k + 1),
    "besselJ(k + 1, p)": special.jv(p, k + 1),
    "besselK(k + 1, p)": special.kv(p, k + 1),
    "besselY(k + 1, p)": special.yv(p, k + 1),
    "sum(v, A, 2)": v.sum() + A.sum() + 2,
    "sum(long)": long.sum(),
    "prod(v, w)": v.prod() * w.prod(),
    "prod(long)": long.prod(),
    "min(v, w)": -1,
    "max(long)": long.max(),
    "mean(A)": A.mean(),
    "sd(v)": v.std(ddof=1),
    "sd(long)": long.std(ddof=1),
    "inprod(v, w)": v @ w,
    "v %*% w": v @ w,
    "A %*% v": A @ v,
    "v[1:2] %*% A": v[:2] @ A,
    "v %*% t(w)": np.outer(v, w),
    "t(A) %*% A": A.T @ A,
    "t(A)": A.T,
    "inverse(G)": np.linalg.inv(G),
    "inverse(S, 1, 3)": np.linalg.inv(S)[0, 2],
    "logdet((S + t(S)) / 2)": np.linalg.slogdet(S)[1],
    "sort(long)": np.sort(long),
    "ranked(v, 2)": 2,
    "dinterval(1.5, w) + 10 * dinterval(3.5, v)": 22,
    "dround(x + 0.01, 0)": np.round(x + 0.01),
    "dsum(v, w, v)": 2 * v + w,
    "interp.lin(1.5, w, v)": 1.75,
    "interp.lin(0, w, v) + interp.lin(7, w, v)": 3 + 2,
    "rep(v, 2)": np.tile(v, 2),
    "rep(v, c(2, 0, 1, 3))": v.repeat([2, 0, 1, 3]),
    "rep(A, 1)": A.ravel("F"),
    "c(v, 7, A)": [*v, 7, *A.ravel("F")],
    "dnorm(z, x / 10, p)": stats.norm.pdf(z, x / 10, p**-0.5),
    "pgamma(r, 2, p)": stats.gamma.cdf(r, 2, scale=1 / p),
    "qt(p, 1, 4, 3)": stats.t.ppf(p, 3, 1, 0.5),
    "pdf.exp(r, p)": stats.expon.pdf(r, scale=1 / p),
    "cdf.logis(x, 1, p)": stats.logistic.cdf(x, 1, 1 / p),
    "dev.norm(x, z, r)": -2 * stats.norm.logpdf(x, z, r**-0.5),
    "logdensity.mnorm(v[1:3], w[1:3], (S + t(S)) / 2)": (
        stats.multivariate_normal.logpdf(v[:3], w[:3], np.linalg.inv(S))
    ),
}
OTHERS = {
    "x < z": x < z,
    "x <= z": x <= z,
    "x > z": x > z,
    "x >= z": x >= z,
    "x == z": x == z,
    "x != z": x != z,
    "x && z": z != 0,
    "z || k": np.ones(12),
    "!z": z == 0,
    "k %% 3": k % 3,
    "x %/% 2": x // 2,
    "pow(x, k)": x**k,
    "step(z)": z >= 0,
    "equals(0.1 * k * 3, 0.3 * k)": np.ones(12),
    "equals(0.1 * k * 3 - 0.3 * k, 0)": np.ones(12),
    "equals(x, z)": x == z,
    "round(x)": np.floor(x + 0.5),
    "floor(x)": np.floor(x),
    "ceiling(x)": np.ceil(x),
    "trunc(r)": np.floor(r),
    "ifelse(z, x, log(-1 - r) * 0)": np.where(z, x, 0),
    "k * log(k)": special.xlogy(k, k),
    "mexp(G)": linalg.expm(G),
    "eigen.vals(S)": np.linalg.eigvalsh(S),
    "order(z)": np.argsort(z, kind="stable") + 1,
    "rank(z)": stats.rankdata(z, "ordinal"),
    "rank(z, 3)": (z <= 0).sum(),
    "ranked(v, two)": 2,
    "rank(v, two)": 1,
    "min.bound(c(1, 1), c(2, 1), c(1, 1), c(1, 1)) * two": -2,
    "max.bound(c(1, 1), c(2, 1), c(1, 1), c(1, 1)) * two": 2,
    "length(A) + length(A[1, ]) + length(v + w)": 16,
    "dim(A)": [2, 4],
    "dpois(k, r)": stats.poisson.pmf(k, r),
    "dpois(k + 0.5, 2)": np.zeros(12),
    "pbin(k, 0.3, 12)": stats.binom.cdf(k, 12, 0.3),
    "qpois(p, r)": stats.poisson.ppf(p, r),
    "qbin(p, 0.3, 12)": stats.binom.ppf(p, 12, 0.3),
    "qbetabin(p, 2, 3, 12)": stats.betabinom.ppf(p, 12, 2, 3),
    "qpois(c(0, 1, 2), two)": [0, np.inf, np.nan],
    "dnorm(0, 0, -two)": np.nan,
    "logdensity.cat(two, w)": np.log(1 / 9.5),
}
TABLE = SMOOTH | OTHERS


def arguments_of(formula):
    return {name: ARGUMENTS[name] for name in re.findall(r"[\w.]+", formula) if name in ARGUMENTS}


def with_random_arguments(formula):
    """A bench on which the formula reads unknowns, with the cells of its result."""
    arguments, lines = arguments_of(formula), [f"y <- {formula}"]
    for name, value in arguments.items():
        counters = "ij"[: value.ndim]
        loops = [f"for ({c} in 1:{n})" for c, n in zip(counters, value.shape, strict=True)]
        lines.append(
            " ".join([*loops, name, f"[{','.join(counters)}]" if counters else "", "~ dflat()"])
        )
    graph = graph_of("\n".join(lines), dialect="jags")
    bench = Bench(graph.store)
    for name, value in arguments.items():
        bench.set(graph.names.cells[name], value)
    return bench, graph.names.cells["y"]


def assert_close(found, expected):
    assert np.squeeze(found).shape == np.shape(expected)
    np.testing.assert_allclose(np.squeeze(found), expected, rtol=1e-10, atol=1e-14)


def test_every_function_has_a_case():
    used = {
        token for formula in TABLE for token in re.findall(r"[\w.]+(?=\()|[^\w\s(),]+", formula)
    }
    entries = itertools.chain(*FUNCTIONS.common.values())
    assert [entry.names for entry in entries if not used & set(entry.names)] == []


def test_special_forms_are_listed_under_names_that_exist():
    for name in re.findall(r"([\w.]+)\(", " ".join(SPECIAL_FORMS).replace("X", "norm")):
        with pytest.raises(Exception, match=rf"{name} takes \d argument"):
            graph_of(f"y <- {name}()")


@pytest.mark.parametrize("formula", TABLE)
def test_fixed_arguments(formula):
    assert_close(computed(f"y <- {formula}", arguments_of(formula)), TABLE[formula])


@pytest.mark.parametrize("formula", TABLE)
def test_random_arguments(formula):
    bench, cells = with_random_arguments(formula)
    for (found,) in bench.both_ways(cells):
        assert_close(found, TABLE[formula])


@pytest.mark.parametrize("formula", SMOOTH)
def test_derivatives(formula):
    """Of each element of the result by each argument, summed with weights that even them out."""
    bench, cells = with_random_arguments(formula)
    store, cells = bench.store, cells.ravel()
    weights = np.cos(np.arange(cells.size)) / (abs(np.ravel(SMOOTH[formula])) + 1e-3)
    terms = store.define(store.read(cells) * store.read(store.constant(weights)), cells.size)
    total = reduce_groups(store, "add", terms, np.array([cells.size]))
    variables = join(own for own, _ in bench.values)
    values = np.concatenate([np.ravel(value) for _, value in bench.values])
    slopes = bench.gradient(store.read(total), 1, variables)
    direction = np.sin(np.arange(values.size) + 1) * np.minimum(abs(values), abs(1 - values) + 1e-3)
    ends = []
    for step in (1e-6, -1e-6):
        moved = Bench(store)
        moved.set(variables, values + step * direction)
        ends.append(moved.by_numpy(total)[0][0])
    assert slopes @ direction == pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize(("dialect", "expected"), [("jags", np.trunc(x)), ("bugs", np.floor(x))])
def test_trunc_follows_the_dialect(dialect, expected):
    assert_close(computed("y <- trunc(x)", {"x": x}, dialect=dialect), expected)
