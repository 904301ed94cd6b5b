"""integral and solution: values and derivatives against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import special, stats
from solutions import bench_of, check

INTEGRALS = {
    "smooth": ("cos(theta[1] * x)", "0, theta[2]", lambda a, b: np.sin(a * b) / a),
    "downwards": ("theta[1] * x", "theta[2], -1", lambda a, b: a * (1 - b * b) / 2),
    "a pole at 0": ("pow(x, theta[1] - 1)", "0, theta[2]", lambda a, b: b**a / a),
    "a pole at 1": ("theta[1] / sqrt(1 - x)", "0, 1", lambda a, b: 2 * a),
    "to infinity": (
        "pow(x, theta[2]) * exp(-theta[1] * x)",
        "0, Inf",
        lambda a, b: special.gamma(b + 1) / a ** (b + 1),
    ),
    "from minus infinity": (
        "dnorm(x, theta[1], 1)",
        "-Inf, theta[2]",
        lambda a, b: special.ndtr(b - a),
    ),
    "the whole line": ("x * dlogis(x, theta[1], theta[2])", "-Inf, Inf", lambda a, b: a),
    "a narrow peak": ("x * dnorm(x, 1000 * theta[1], theta[2])", "0, 5000", lambda a, b: 1000 * a),
    "a jump": ("step(x - theta[1]) * x", "0, theta[2]", lambda a, b: (b * b - a * a) / 2),
    "a bend": ("abs(x - theta[1])", "0, 2", lambda a, b: (a * a + (2 - a) ** 2) / 2),
    "a jump that is not linear": (
        "theta[1] * step(x * x - 2)",
        "0, 3",
        lambda a, b: a * (3 - 2**0.5),
    ),
    "no range": ("theta[1] / x", "0, 0", lambda a, b: 0.0),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_an_integral(name):
    formula, limits, truth = INTEGRALS[name]
    statements = f"y <- integral(F(x), {limits}, 1.0E-6);  F(x) <- {formula}"
    check(statements, {}, [0.6, 2.3], lambda p: truth(*p), rtol=2e-6)


def test_integrals_in_a_loop_through_other_nodes():
    statements = """
        for (i in 1:3) {
            y[i] <- exp(-integral(F(s[i]), 0, i, 1.0E-6))
            F(s[i]) <- hazard[i]
            log(hazard[i]) <- theta[i] + theta[4] * s[i]
        }"""
    i = np.arange(1, 4)
    check(
        statements,
        {},
        [-1, -2, -3, 0.5],
        lambda p: np.exp(-np.exp(p[:3]) * np.expm1(p[3] * i) / p[3]),
    )


ROOTS = {
    "rising": ("x * x - theta[1]", "0, theta[2]", lambda a, b: a**0.5),
    "falling, from a pole": (
        "-log(x) - theta[1] * x",
        "9, 0",
        lambda a, b: special.lambertw(a).real / a,
    ),
    "flat at the ends": (
        "phi(x / theta[2]) - theta[1]",
        "-1.0E6, 1.0E4",
        lambda a, b: stats.norm.ppf(a, 0, b),
    ),
    "at an end": ("theta[1] * (x - 1)", "1, 5", lambda a, b: 1.0),
}


@pytest.mark.parametrize("name", ROOTS)
def test_a_root(name):
    formula, limits, truth = ROOTS[name]
    statements = f"y <- solution(F(x), {limits}, 1.0E-3);  F(x) <- {formula}"
    check(statements, {}, [0.6, 2.3], lambda p: truth(*p), rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("integral", "theta[1] / x"),
        ("integral", "sqrt(x - theta[1])"),
        ("integral", "1 / pow(x - theta[1], 2)"),
        ("solution", "x + theta[1]"),
    ],
)
def test_what_does_not_exist_is_not_a_number(name, formula):
    bench, y, _ = bench_of(f"y <- {name}(F(x), 0, 1, 1.0E-6);  F(x) <- {formula}", {}, [0.3])
    assert np.isnan(bench.both_ways(y)).all()
