"""Users' own functions and distributions."""

import subprocess
import sys

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of, log_joint
from oracles import assert_follows, assert_posterior, moments
from scipy import special, stats

import minibugs
from minibugs import ModelError

RAYLEIGH = """drayleigh <- distribution(x, s) {
  z <- x / s
  log.density <- log(z / s) - z^2 / 2
  lower <- 0
  valid <- s > 0
  survival <- exp(-z^2 / 2)
}
"""
ZERO_INFLATED = """dzip <- distribution(x, lambda, p) {
  discrete <- TRUE; lower <- 0
  log.density <- log(p * (x == 0) + (1 - p) * dpois(x, lambda))
  zero ~ dbern(p); count ~ dpois(lambda)
  draw <- (1 - zero) * count
}
"""
V, M = np.array([3, 1, 2.0]), np.array([[1, 2.0], [3, 4]])


@pytest.mark.parametrize(
    ("definitions", "formula", "expected"),
    [
        ("f <- function(x, k = 2) x^k", "f(v) + f(k = 1, 10)", V**2 + 10),
        ("f = function(a) { return(a + 1)\n }", "f(2)", 3),
        ("f <- function(x) { logit(p) <- h\n h <- g(x)\n return(p) }\n g <- function(x) -x", "f(1)", special.expit(-1)),
        ("f <- function(w) sum(w[2:length(w)]) / w[1]", "f(v)", 1),
        ("f <- function(w[], k) w[k]", "f(v, 3) + f(m, 2)", 5),
        ("f <- function(a[,]) { for (j in 1:dim(a)[2]) { b[1:2, j] <- a[, j] * j }\n return(b) }", "f(m)", M * [1, 2]),
        ("f <- function(w) { s[1] <- w[1]\n for (i in 2:length(w)) s[i] <- s[i - 1] * 2 + w[i]\n return(s) }", "f(v)", [3, 7, 16]),
        ("f <- function(k) { if (k > 1) a <- k else a <- -k\n return(a) }", "c(f(1), f(2))", [-1, 2]),
        ("f <- function(x) {\n  x^2 # squared\n}", "f(3)", 9),
        ("cube <- function(x) 7", "cube(2)", 7),
    ],
)  # fmt: skip
def test_functions(definitions, formula, expected):
    text = f"{definitions}\nmodel {{ y <- {formula}\n used <- v[1] + m[1, 1] }}"
    np.testing.assert_allclose(computed(text, {"v": V, "m": M}), expected)


def test_a_function_in_a_loop_with_unknown_and_ragged_arguments():
    text = """f <- function(w, a) { for (j in 1:length(w)) t[j] <- w[j] * a^j
      return(sum(t)) }
    model { a ~ dflat()\n for (i in 1:3) y[i] <- f(v[1:i], a + i) }"""
    graph = graph_of(text, {"v": V})
    bench = Bench(graph.store)
    bench.set(graph.names.cells["a"], 0.5)
    expected = [V[:i] @ (0.5 + i) ** np.arange(1, i + 1) for i in (1, 2, 3)]
    np.testing.assert_allclose(bench.by_numpy(graph.names.cells["y"])[0], expected)


def test_a_function_is_the_same_expression_as_its_formula():
    model = "model {{ a ~ dflat()\n for (i in 1:3) y[i] ~ dnorm({}, 1) }}"
    own = "line <- function(x, b) 1 + b * x\n" + model.format("line(v[i], a)")
    means = [
        graph_of(text, {"v": V, "y": V}).plates[-1].law.scalar(0)
        for text in (own, model.format("1 + a * v[i]"))
    ]
    assert means[0] is means[1]


def test_a_definition_leaves_the_dialect_open():
    with pytest.raises(ModelError, match="two valid readings"):
        computed("f <- function(x) x^2\nmodel { y <- trunc(-f(1.2)) }")


def test_a_density_in_the_style_of_r_is_not_guessed_at():
    with pytest.raises(ModelError, match="two valid readings"):
        computed("f <- function(x) dnorm(x, 0, 2, log = TRUE)\nmodel { y <- f(1) }")


def test_posterior_prediction_deviance_and_truncation():
    y = np.array([0.8, 2.1, 1.3])
    model = "model { for (i in 1:3) y[i] ~ drayleigh(s) T(0.5, )\n s ~ dunif(0, 5)\n new ~ drayleigh(s)\n u <- prayleigh(new, s) }"
    result = minibugs.run(
        RAYLEIGH + model, {"y": y}, monitor=["s", "u", "deviance"], burnin=300, draws=12_000
    )

    def log_likelihood(s):
        law = stats.rayleigh(scale=s[..., None])
        return (law.logpdf(y) - law.logsf(0.5)).sum(axis=-1)

    assert_posterior(result, "s", *moments(log_likelihood, 0, 5))
    assert_posterior(result, "u", 0.5, 12**-0.5)
    np.testing.assert_allclose(result["deviance"], -2 * log_likelihood(result["s"]))


def test_each_draw_is_fresh():
    graph = graph_of(ZERO_INFLATED + "model { for (i in 1:4000) x[i] ~ dzip(3, 0.2) }")
    law, bench = graph.plates[0].law, Bench(graph.store)
    (gaps,) = bench.by_numpy(bench.cells(law.draw() - law.draw(), law.rows))
    chances = 0.8 * stats.poisson(3).pmf(range(40)) + 0.2 * (np.arange(40) == 0)
    assert_follows(gaps, [-1, 0], 0.5 + chances @ chances * np.array([-0.5, 0.5]))


@pytest.mark.parametrize(
    ("definition", "statement", "x", "expected"),
    [
        (
            "dcom <- distribution(x, a, nu) { discrete <- TRUE; lower <- 0; k <- 0:60\n"
            "log.density <- x * log(a) - nu * logfact(x) - log(sum(exp(k * log(a) - nu * logfact(k)))) }",
            "x ~ dcom(3, 1)", 2, stats.poisson(3).logpmf(2),
        ),
        (
            "dpicked <- distribution(x, w[]) { discrete <- 1; lower <- 1; upper <- length(w)\n"
            "log.density <- log(w[x] / sum(w)) }",
            "x ~ dpicked(c(3, 1, 2)) T(2, )", 3, np.log(2 / 3),
        ),
        (
            "dseen <- distribution(x[], psi, p) { discrete <- TRUE; lower <- 0; upper <- 1\n"
            "log.density <- log(psi * prod(dbern(x, p)) + (1 - psi) * (sum(x) == 0)) }",
            "x[1:3] ~ dseen(p = 0.2, psi = 0.5)", [0, 0, 0], np.log(0.5 * 0.8**3 + 0.5),
        ),
        ("dvague <- distribution(x) { lower <- 0; normalised <- FALSE; log.density <- -log(x) }", "x ~ dvague()", 2, -np.log(2)),
    ],
)  # fmt: skip
def test_densities(definition, statement, x, expected):
    graph = graph_of(f"{definition}\nmodel {{ {statement} }}", {"x": x})
    assert log_joint(graph) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("log.density <- logdensity.norm(x, a, b)", "1e6, 1e6"),
        ("log.density <- log(dnorm(x, a, 1e4) + dnorm(x, b, 1e4)) - log(2)", "-300, 700"),
        ("log.density <- logdensity.t(x, a, 1, b)", "3, 0.1"),
        ("log.density <- logdensity.beta(x, a, b); lower <- 0; upper <- 1", "0.01, 0.01"),
        ("log.density <- logdensity.gamma(x, a, b)", "0.001, 0.001"),
        ("log.density <- logdensity.negbin(x, a, b); discrete <- TRUE; lower <- 0", "1e-5, 0.5"),
    ],
)
def test_awkward_densities_pass_the_check(body, arguments):
    text = f"d <- distribution(x, a, b) {{ {body} }}\nmodel {{ x ~ d({arguments}) }}"
    assert graph_of(text).plates[0].distribution.is_users_own


def test_included_files_are_stored_in_a_saved_fit(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/all.bug").write_text('include "half.bug"\r\ninclude "../lib/all.bug" # itself')
    (tmp_path / "lib/half.bug").write_text("half <- function(x) x / 2")
    (model := tmp_path / "m.bug").write_text(
        'include "lib\\all.bug"\nmodel { x ~ dt(0, 1, 9)\n y <- half(x) }'
    )
    minibugs.run(model, burnin=10, draws=20, save_fit=tmp_path / "m.fit")
    (tmp_path / "lib/half.bug").unlink()
    result = minibugs.resume(tmp_path / "m.fit", draws=30)
    np.testing.assert_allclose(result["y"], result["x"] / 2)


def test_a_common_model_loads_none_of_this():
    code = (
        "import sys, minibugs; minibugs.run('model { p ~ dbeta(1, 1) y <- exp(p) }');"
        "from minibugs.syntax.parser import _lark;"
        "rarer = 'reliability rarer_functions parameterisations definitions keywords'.split();"
        "print(_lark.cache_info().currsize, [m for m in sys.modules if m.split('.')[-1] in rarer])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "1 []"
