"""The machine code's own elementary functions, on vectors and on single numbers."""

import numpy as np
import pytest
from evaluators import Bench
from scipy import special

from minibugs.algebra.expr import OPS, apply
from minibugs.codegen import operations

SIZES = [
    5e-324,
    1e-300,
    1e-17,
    1e-5,
    0.3,
    0.35,
    0.7,
    1,
    1.5,
    7.9,
    8.1,
    30,
    37.5,
    700,
    720,
    800,
    1e100,
]
POINTS = np.array([0, *SIZES, *np.negative(SIZES), np.inf, -np.inf, np.nan])
ORACLES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "log1mexp": lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "ilogit": special.expit,
    "softplus": lambda x: -special.log_expit(-x),
    "phi": special.ndtr,
    "log_phi": special.log_ndtr,
    "lgamma": lambda x: np.where(
        x < 0, np.nan, np.where(x < 1e-300, -np.log(x), special.gammaln(x))
    ),
}


@pytest.mark.parametrize("name", ORACLES)
def test_across_the_whole_range(name):
    bench = Bench()
    points = POINTS[POINTS != 5e-324] if name == "lgamma" else POINTS
    together = bench.cells(apply(name, bench.column(points)), len(points))
    with np.errstate(all="ignore"):
        expected = ORACLES[name](points)
    floor = 1e-14 if name == "lgamma" else 1e-300  # it has roots at 1 and 2
    for (found,) in bench.both_ways(together):
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=floor)
    for k in range(0, len(points), 6):
        single = Bench()
        (found,) = single.by_machine(single.cells(apply(name, single.column(points[k])), 1))
        np.testing.assert_allclose(found, expected[k], rtol=1e-12, atol=floor)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_keep_their_last_digits_even_at_their_roots(name):
    sizes = np.random.default_rng(0).uniform(-5, 16, 100_000)
    points = np.concatenate([np.exp(sizes), np.arange(-100, 640_000) * (np.pi / 2)])
    bench, expected = Bench(), ORACLES[name](points)
    (found,) = bench.by_machine(bench.cells(apply(name, bench.column(points)), len(points)))
    assert (abs(found - expected) / np.spacing(abs(expected))).max() <= 4
    assert abs(found).max() <= 1


def test_every_operation_has_machine_code():
    tables = operations.ON_NUMBERS, operations.WITH_TRUTHS, operations.LANE_BY_LANE
    assert OPS.keys() - set().union(*tables, operations.VARIATES) == {"subscript"}
