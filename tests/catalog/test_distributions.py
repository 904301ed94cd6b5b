"""Every distribution against scipy.stats or a formula, by NumPy and as machine code."""

import itertools
import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest
from evaluators import Bench
from oracles import assert_alike, assert_follows, is_discrete, log_density, log_tails
from rarer_cases import RARER_NAMES
from scipy import special, stats

from minibugs.algebra.calculus import adjoints
from minibugs.algebra.expr import as_expr, const
from minibugs.algebra.indexing import join
from minibugs.algebra.views import View
from minibugs.catalog.distribution import Space
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.law import Law

DRAWS = 12_000


class Case(NamedTuple):
    name: str
    arguments: tuple
    oracle: Any
    far: tuple = ()
    """For a scalar, points far out in the tails. For an array, a value."""
    variant: int = 0
    """Which of the entries of this name."""

    @property
    def entry(self):
        return BY_NAME[self.name][self.variant]


def finite(values, weights):
    return stats.rv_discrete(values=(values, np.divide(weights, np.sum(weights))))()


def ordered(cdf, mu, cuts):
    return finite(range(1, len(cuts) + 2), np.diff([0, *cdf(np.subtract(cuts, mu)), 1]))


class Mixture(stats.rv_continuous):
    MU, SD, W = np.array([-1, 2.0]), np.array([0.5, 2]), np.array([0.25, 0.75])

    def _logpdf(self, x):
        return special.logsumexp(stats.norm.logpdf(x[..., None], self.MU, self.SD), -1, self.W)

    def _cdf(self, x):
        return stats.norm.cdf(np.asarray(x)[..., None], self.MU, self.SD) @ self.W


class HalfTPrecision(stats.rv_continuous):
    def _logpdf(self, x, s, k):
        return stats.t.logpdf(x**-0.5, k, scale=s) - 1.5 * np.log(x)

    def _cdf(self, x, s, k):
        return 2 * stats.t.sf(x**-0.5, k, scale=s)


SCALARS = [
    Case("dbern", (0.3,), stats.bernoulli(0.3)),
    Case("dbin", (0.3, 12), stats.binom(12, 0.3)),
    Case("dbin", (0.4, 5000), stats.binom(5000, 0.4), (100, 1500, 2500, 4900)),
    Case("dcat", ([2, 1, 4, 3],), finite([1, 2, 3, 4], [2, 1, 4, 3])),
    Case("dcat", (np.arange(1, 41),), finite(range(1, 41), range(1, 41))),
    Case("dpois", (3.5,), stats.poisson(3.5), (40, 900)),
    Case("dpois", (4000,), stats.poisson(4000), (10, 3000, 9000)),
    Case("dnegbin", (0.4, 2.5), stats.nbinom(2.5, 0.4), (90, 5000)),
    Case("dgampois", (6, 2), stats.nbinom(2, 0.25), (5000,)),
    Case("dgeom0", (0.3,), stats.geom(0.3, loc=-1), (5000,)),
    Case("dgeom1", (0.3,), stats.geom(0.3), (5000,)),
    Case("dhyper", (9, 7, 10, 2.5), stats.nchypergeom_fisher(16, 9, 10, 2.5)),
    Case("dhyper", (9, 10, 16, 2.5), stats.nchypergeom_fisher(16, 9, 10, 2.5), variant=1),
    Case("dzipf", (3.5,), stats.zipf(3.5)),
    Case("dbetabin", (2, 3.5, 15), stats.betabinom(15, 2, 3.5)),
    Case("dordered.logit", (0.4, [-1, 0.5, 2]), ordered(special.expit, 0.4, [-1, 0.5, 2])),
    Case("dordered.probit", (0.4, [-1, 0.5, 2]), ordered(special.ndtr, 0.4, [-1, 0.5, 2])),
    Case("dnorm", (1, 4), stats.norm(1, 0.5), (-300, -4, 7, 50)),
    Case("dlnorm", (1, 4), stats.lognorm(0.5, scale=math.e), (1e-30, 1e12)),
    Case("dt", (1, 4, 2.5), stats.t(2.5, 1, 0.5), (-1e140, 1e5)),
    Case("dt", (1, 4, 3000), stats.t(3000, 1, 0.5), (-40, 60)),
    Case("dnt", (1, 4, 5), stats.nct(5, 2, scale=0.5)),
    Case("dnt", (-2, 4, 1.2), stats.nct(1.2, -4, scale=0.5)),
    Case("ddexp", (1, 4), stats.laplace(1, 0.25), (-100, 100)),
    Case("dlogis", (1, 4), stats.logistic(1, 0.25), (-400, 500)),
    Case("dunif", (-1, 3), stats.uniform(-1, 4)),
    Case("dbeta", (2.5, 4), stats.beta(2.5, 4), (1e-200, 0.99999)),
    Case("dbeta", (3000, 5000), stats.beta(3000, 5000), (0.05, 0.3, 0.45, 0.9)),
    Case("dbeta", (0.2, 0.6), stats.beta(0.2, 0.6)),
    Case("dexp", (2,), stats.expon(scale=0.5), (1e-200, 900)),
    Case("dgamma", (2.5, 2), stats.gamma(2.5, scale=0.5), (1e-200, 30, 5000)),
    Case("dgamma", (1e5, 2), stats.gamma(1e5, scale=0.5), (40_000, 46_000, 54_000, 90_000)),
    Case("dgamma", (0.05, 2), stats.gamma(0.05, scale=0.5), (900,)),
    Case("dchisqr", (3,), stats.chi2(3), (1e-100, 4000)),
    Case("dnchisqr", (3, 2), stats.ncx2(3, 2), (1e-8,)),
    Case("dweib", (1.5, 2), stats.weibull_min(1.5, scale=2 ** (-1 / 1.5)), (1e-100, 200)),
    Case("dweib3", (1.5, 2, 3), stats.weibull_min(1.5, 3, 2 ** (-1 / 1.5)), (200,)),
    Case("dgen.gamma", (2, 4, 1.5), stats.gengamma(2, 1.5, scale=0.25), (1e-150, 60)),
    Case("dpar", (3, 2), stats.pareto(3, scale=2), (1e30,)),
    Case("df", (4, 7), stats.f(4, 7), (1e-180, 1e100)),
    Case("df", (4, 7, 1, 4), stats.f(4, 7, 1, 0.5), (1e100,), variant=1),
    Case("dgev", (1, 2, 0.3), stats.genextreme(-0.3, 1, 2), (-4.5, 1e30)),
    Case("dgev", (1, 2, -0.3), stats.genextreme(0.3, 1, 2), (-40,)),
    Case("dgev", (1, 2, 0), stats.gumbel_r(1, 2), (-12, 500)),
    Case("dgpar", (1, 2, 0.3), stats.genpareto(0.3, 1, 2), (1e30,)),
    Case("dgpar", (1, 2, -0.3), stats.genpareto(-0.3, 1, 2)),
    Case("dtriang", (1, 2, 5), stats.triang(0.25, 1, 4)),
    Case("dtrap", (1, 2, 4, 6), stats.trapezoid(0.2, 0.6, 1, 5)),
    Case("dnormmix", (Mixture.MU, Mixture.SD**-2, [1, 3]), Mixture()(), (-90, 120)),
    Case("dscaled.gamma", (2, 3), HalfTPrecision(a=0)(2, 3), (1e-100, 1e40)),
]


def formula(logpdf, rvs=None):
    return SimpleNamespace(logpdf=logpdf, rvs=rvs)


MU, POINT = np.array([1, -2, 0.5]), np.array([0.3, -1, 2])
MATRIX = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1.5]])
INVERSE, OTHER_MATRIX = np.linalg.inv(MATRIX), np.diag([0.5, 1, 2]) + 0.4
# Areas 1 - 2 - 3 lie in a row, and 4 - 5 are an island.
ADJ, NUM, WEIGHTS = [2, 1, 3, 2, 5, 4], [1, 2, 1, 1, 1], [1, 1, 2, 2, 3, 3]
FIELD = np.array([0.5, -1, 0.25, 1, -0.75])
SHARES, VARIANCES = [1, 0.5, 0.5, 1, 1, 1], 1 / np.array(NUM)
NEIGHBOURS = np.zeros((5, 5))
NEIGHBOURS[np.repeat(range(5), NUM), np.subtract(ADJ, 1)] = SHARES
PROPER = stats.multivariate_normal(
    FIELD[::-1], np.linalg.inv(np.eye(5) - 0.6 * NEIGHBOURS) * VARIANCES / 2
)


def steps(x):
    return np.array([x[1] - x[0], x[2] - x[1], x[4] - x[3]])


def scaled_wishart(scales, k):
    """Huang and Wand's hierarchy. Given the matrix, each gamma integrates out by quadrature."""
    side, df, prior = len(scales), k + len(scales) - 1, stats.gamma(0.5, scale=np.square(scales))

    def rvs(size):
        roots = (2 * k * prior.rvs((size, side))) ** -0.5
        return stats.wishart(df, np.eye(side)).rvs(size) * roots[:, :, None] * roots[:, None, :]

    def logpdf(x):
        a = np.exp(np.arange(-40, 10, 0.05))[:, None]
        change = df / 2 * np.log(2 * k * a) - (2 * k * a - 1) * np.diag(x) / 2
        areas = special.logsumexp(change + prior.logpdf(a) + np.log(0.05 * a), axis=0)
        return stats.wishart(df, np.eye(side)).logpdf(x) + areas.sum()

    return formula(logpdf, rvs)


ARRAYS = [
    Case("ddirch", ([2, 0.5, 3],), stats.dirichlet([2, 0.5, 3]), [0.2, 0.1, 0.7]),
    Case("dmulti", ([2, 1, 5], 40), stats.multinomial(40, [0.25, 0.125, 0.625]), [12, 0, 28]),
    Case("dmnorm", (MU, MATRIX), stats.multivariate_normal(MU, INVERSE), POINT),
    Case("dmnorm.vcov", (MU, MATRIX), stats.multivariate_normal(MU, MATRIX), POINT),
    Case("dmt", (MU, MATRIX, 3.5), stats.multivariate_t(MU, INVERSE, 3.5), POINT),
    Case("dwish", (MATRIX, 4.5), stats.wishart(4.5, INVERSE), OTHER_MATRIX),
    Case("dscaled.wishart", ([1, 2, 0.5], 3), scaled_wishart([1, 2, 0.5], 3), OTHER_MATRIX),
    Case(
        "car.normal",
        (ADJ, WEIGHTS, NUM, 2.5),
        formula(lambda x: 1.5 * math.log(2.5) - 1.25 * steps(x) ** 2 @ [1, 2, 3]),
        FIELD,
    ),
    Case(
        "car.l1",
        (ADJ, WEIGHTS, NUM, 2.5),
        formula(lambda x: 3 * math.log(2.5) - 2.5 * abs(steps(x)) @ [1, 2, 3]),
        FIELD,
    ),
    Case(
        "drw1",
        (2.5, [0, 1, 3, 4, 8]),
        formula(lambda x: 2 * math.log(2.5) - 1.25 * (np.diff(x) ** 2 / [1, 2, 1, 4]).sum()),
        FIELD,
    ),
    Case("car.proper", (FIELD[::-1], SHARES, ADJ, NUM, VARIANCES, 2, 0.6), PROPER, FIELD),
    Case("car.proper", (ADJ, SHARES, NUM, FIELD[::-1], VARIANCES, 2, 0.6), PROPER, FIELD),
]

ODDITIES = [
    # The name, the arguments, and the log density at some values.
    ("dflat", (), {-3: 0, 1e9: 0}),
    ("dloglik", (-2.5,), {0: -2.5, 7: -2.5}),
    ("dpick", (0.25, 1.5, -4), {1.5: math.log(0.25), -4: math.log(0.75), 0: -math.inf}),
    ("dinterval", (2, [1, 2, 3]), {0: -math.inf, 1: 0, 2: -math.inf}),
    ("dround", (1.26, 1), {1.3: 0, 1.2: -math.inf}),
    ("dround", (1260, -2), {1300: 0, 1260: -math.inf}),
    ("dsum", ([0.1, 0.2, 3],), {3.3: 0, 3.31: -math.inf}),
]


def cases(listed):
    return pytest.mark.parametrize("case", listed, ids=lambda case: case.name)


def is_data(case, position):
    """Whether the language needs this argument to be fixed."""
    value = case.arguments[position]
    if case.name.startswith(("car.", "drw1")):
        return np.ndim(value) > 0
    return case.entry.parameters[position].rule.wording.startswith("a whole number")


def law_of(case, bench, rows, fixed=False):
    parameters = [
        bench.operand(np.array(value, float), rows, fixed or is_data(case, k))
        for k, value in enumerate(case.arguments)
    ]
    return Law(case.entry, tuple(parameters), bench.store, rows)


def central_points(case):
    return np.unique(case.oracle.ppf([0.001, 0.03, 0.2, 0.35, 0.55, 0.7, 0.9, 0.999]))


def test_every_entry_has_a_case():
    tested = {case.entry for case in SCALARS + ARRAYS} | {BY_NAME[row[0]][0] for row in ODDITIES}
    tested |= {entry for name in RARER_NAMES for entry in BY_NAME[name]}
    assert [entry.name for entry in BY_NAME.entries if entry not in tested] == []


@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "random"])
@cases(SCALARS)
def test_density_tails_and_quantile(case, fixed):
    x = np.sort(np.array([*central_points(case), *case.far], float))
    lower, upper = np.transpose([log_tails(case.oracle, point) for point in x])
    bench = Bench()
    law, point = law_of(case, bench, len(x), fixed), bench.column(x)
    results = [law.log_density(point), *law.tails(point)]
    expected = [log_density(case.oracle, x), lower, upper]
    if law.has_quantile:
        results.append(law.quantile(bench.column(lower), bench.column(upper)))
        expected.append(x)
    if is_discrete(case.oracle):  # a level in the middle of each step, where rounding cannot tell
        below = np.transpose([log_tails(case.oracle, max(k - 1, x[0])) for k in x])
        middle = np.logaddexp([lower, upper], below) - math.log(2)
        middle[:, 0] = lower[0] - 0.01, np.log1p(-np.exp(lower[0] - 0.01))
        results[-1] = law.quantile(*map(bench.column, middle))
    for found in bench.both_ways(*(bench.cells(result, len(x)) for result in results)):
        for what, got, wanted in zip("dpsq", found, expected, strict=False):
            np.testing.assert_allclose(got, wanted, 1e-7, 1e-8 * (what != "q"), err_msg=what)


@cases(SCALARS)
def test_rounding_never_makes_a_peak_at_extreme_parameters(case):
    """Slice samplers probe such values, and a false peak there would trap the chain."""
    free = [k for k, x in enumerate(case.arguments) if not (np.ndim(x) or is_data(case, k))]
    factors = [1, 1.3e17, 1.7e40, 1.9e250, 1.1e-17, 1.2e-40, 1.4e-250]
    grid = np.array(list(itertools.product(central_points(case) * 1.0, *[factors] * len(free))))
    bench = Bench()
    law = law_of(case, bench, len(grid))
    parameters = list(law.parameters)
    for k, scales in zip(free, grid.T[1:], strict=True):
        parameters[k] = bench.column(case.arguments[k] * scales)
    density = replace(law, parameters=tuple(parameters)).log_density(bench.column(grid[:, 0]))
    highest = 1e-6 if is_discrete(case.oracle) else 1500  # about twice the log of the largest float
    for (found,) in bench.both_ways(bench.cells(density, len(grid))):
        assert grid[found > highest].tolist() == []


@cases(SCALARS)
def test_outside_the_support(case):
    low, high = case.oracle.support()
    x = np.array([low - 1, high + 1, case.oracle.median() + 0.5])
    bench = Bench()
    law, point = law_of(case, bench, 3, fixed=True), bench.column(x)
    cells = [bench.cells(result, 3) for result in (law.log_density(point), *law.tails(point))]
    for density, lower, upper in bench.both_ways(*cells):
        impossible = [low > -math.inf, high < math.inf, is_discrete(case.oracle)]
        assert not (density[impossible] > -math.inf).any()
        assert lower[:2].tolist() == [-math.inf, 0] and upper[:2].tolist() == [0, -math.inf]


@cases(SCALARS)
def test_draws(case):
    bench, points = Bench(), central_points(case)
    law = law_of(case, bench, DRAWS if case.entry.draw else DRAWS // 4)
    for (draws,) in bench.both_ways(bench.cells(law.draw(), law.rows)):
        assert_follows(draws, points, case.oracle.cdf(points))


def ranges(case):
    """The middle, and the outermost tails for which the case has points."""
    low, high = case.oracle.ppf([0.2, 0.9])
    far = sorted(case.far)
    below = [(-math.inf, far[0])] if far and far[0] < low else []
    above = [(far[-1], math.inf)] if far and far[-1] > high else []
    return [(low, high), *below, *above]


@cases(SCALARS)
def test_truncation(case):
    oracle = case.oracle
    for low, high in ranges(case):
        before = low - is_discrete(oracle)
        is_open = before == -math.inf or before < oracle.support()[0]
        start = (-math.inf, 0) if is_open else log_tails(oracle, before)

        def log_mass(x, start=start):
            lower, upper = (0, -math.inf) if x == math.inf else log_tails(oracle, x)
            larger, smaller = (lower, start[0]) if start[0] < -0.7 else (start[1], upper)
            return larger + math.log1p(-math.exp(smaller - larger))

        bench, rows, x = Bench(), 1500, high if high < math.inf else low
        law = replace(law_of(case, bench, rows), truncation=(const(low), const(high)))
        single = law.take(np.arange(1))
        wanted = [bench.cells(single.log_density(bench.column([x])), 1)]
        wanted += [bench.cells(law.draw(), rows)] if law.can_draw else []
        for density, *draws in bench.both_ways(*wanted):
            assert density == pytest.approx(log_density(oracle, x) - log_mass(high), 1e-7, 1e-6)
            for sample in draws:
                assert low <= sample.min() and sample.max() <= high
                points = np.quantile(sample, [0.1, 0.5, 0.9], method="lower")
                shares = [math.exp(log_mass(point) - log_mass(high)) for point in points]
                assert_follows(sample, points, shares)


@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "random"])
@cases(ARRAYS)
def test_density_of_an_array(case, fixed):
    bench, x = Bench(), np.array(case.far, float)
    law = law_of(case, bench, 1, fixed)
    assert law.shape() == x.shape
    for (density,) in bench.both_ways(bench.cells(law.log_density(bench.operand(x, 1)), 1)):
        assert density[0] == pytest.approx(log_density(case.oracle, x), rel=1e-9)


@cases([case for case in ARRAYS if case.entry.proper])
def test_draws_of_an_array(case):
    """Each element, and products that would show a wrong dependence."""
    bench = Bench()
    reference = case.oracle.rvs(size=4 * DRAWS).reshape(4 * DRAWS, -1)
    centre = np.median(reference, axis=0)
    for (draws,) in bench.both_ways(law_of(case, bench, DRAWS).draw().cells()):
        for k in range(draws.shape[1]):
            assert_alike(draws[:, k], reference[:, k])
            products = [(x - centre)[:, k] * (x - centre)[:, k - 1] for x in (draws, reference)]
            assert_alike(*products)


@pytest.mark.parametrize(("name", "arguments", "densities"), ODDITIES)
def test_improper_and_observable(name, arguments, densities):
    bench, rows = Bench(), len(densities)
    law = law_of(Case(name, arguments, None), bench, rows)
    cells = bench.cells(law.log_density(bench.column(list(densities))), rows)
    for (found,) in bench.both_ways(cells):
        np.testing.assert_allclose(found, list(densities.values()))


@cases([case for case in SCALARS if case.entry.is_symmetric])
def test_either_tail_by_symmetry(case):
    bench, x = Bench(), case.oracle.ppf([1e-9, 0.2, 0.7, 1 - 1e-9])
    law, points = law_of(case, bench, len(x)), bench.column(x)
    sides = [bench.cells(law.symmetric_tail(points, as_expr(up)), len(x)) for up in (0, 1)]
    expected = np.transpose([log_tails(case.oracle, point) for point in x])
    for found in bench.both_ways(*sides):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def differences(bench, cells, directions):
    """The central difference of a sum of cells, along a direction for each set of unknowns."""
    ends = []
    for step in (1e-6, -1e-6):
        moved = Bench(bench.store)
        for (own, values), direction in zip(bench.values, directions, strict=True):
            moved.set(own, values + step * direction)
        ends.append(moved.by_numpy(cells)[0].sum())
    return (ends[0] - ends[1]) / 2e-6


def assert_gradient(bench, density, rows):
    """Moves one argument at a time, keeping matrices symmetric."""
    variables = join(cells for cells, _ in bench.values)
    slopes = np.zeros(bench.store.size)
    slopes[variables] = bench.gradient(density, rows, variables)
    cells = bench.cells(density, rows)
    for k, (own, values) in enumerate(bench.values):
        scale = np.where(values == 0, 1, abs(values))
        direction = np.cos(np.arange(own.size) + 0.5).reshape(own.shape) * scale
        direction = direction + direction.T if own.ndim == 2 else direction
        directions = [direction if j == k else 0 for j in range(len(bench.values))]
        expected = differences(bench, cells, directions)
        assert (slopes[own] * direction).sum() == pytest.approx(expected, rel=1e-4, abs=1e-3), k
    return slopes


@pytest.mark.parametrize("truncated", [False, True], ids=["plain", "truncated"])
@cases(SCALARS)
def test_gradient(case, truncated):
    bench, x = Bench(), np.unique(case.oracle.ppf([0.31, 0.6, 0.9]))
    law = law_of(case, bench, len(x))
    if truncated:
        law = replace(law, truncation=(const(case.oracle.ppf(0.3)), const(case.oracle.ppf(0.95))))
    density = law.log_density(const(x) if is_discrete(case.oracle) else bench.column(x))
    slopes = assert_gradient(bench, density, len(x))
    if not any(isinstance(value, View) for value in law.parameters) and case.entry.tails:
        for read, slope in adjoints([(density, as_expr(1))], lambda read: True).items():
            (by_row,) = bench.by_numpy(bench.cells(slope, len(x)))
            found = by_row if read.varies else by_row.sum()
            np.testing.assert_allclose(found, slopes[read.data], rtol=1e-4, atol=1e-6)


@cases(ARRAYS)
def test_gradient_of_an_array(case):
    bench = Bench()
    law = law_of(case, bench, 1)
    x = bench.operand(np.array(case.far, float), 1, fixed=law.space is Space.COUNTS)
    assert_gradient(bench, law.log_density(x), 1)
