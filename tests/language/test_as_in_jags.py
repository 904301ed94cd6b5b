"""Corners of the language in which JAGS 4.3.1 is the authority. The values are from its runs."""

import numpy as np
import pytest
from evaluators import computed, graph_of, log_joint
from scipy import stats

import minibugs
from minibugs import ModelError

DATA = {
    "M": [[5, 4, 6], [1, 2, 3]],
    "S": [[1, 3, 5], [2, 4, 6]],
    "v": [3, 1, 2, 6, 5, 4],
    "X": np.zeros((2, 3, 2)),
}


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("y <- order(M)", [2, 4, 6, 3, 1, 5]),
        ("y <- rank(M)", [5, 1, 4, 2, 6, 3]),
        ("y <- v[M]", [5, 3, 6, 1, 4, 2]),
        ("y <- inprod(M, v)", 78),
        ("y <- interp.lin(2.5, S, M)", 2.5),
        ("y <- sum(rep(v, S))", 84),
        ("y <- logdensity.cat(3, M)", np.log(4 / 21)),
        ("y <- logdensity.multi(S, M, 21) - logdensity.multi(c(S), c(M), 21)", 0),
        ("y <- dim(X[1, , ])", [1, 3, 2]),
        ("y <- dim(M[, 1])", [2, 1]),
        ("for (i in 1:2) { y[i, 1:2] <- dim(M[1, 1:(i + 1)]) }", [[1, 2], [1, 3]]),
        ("y <- c(1:0, 2:3, rep(7, 0))", [2, 3]),
        ("for (i in 1:3) { y[i] <- sum(v[c(1:(i - 1), (i + 1):3)]) }", [3, 5, 4]),
        ("for (k in c(1:0, 1:2)) { y[k] <- k }  for (k in c(1:0, 3:2)) { y[k] <- 0 }", [1, 2]),
        ("y <- dsum(1, 2, 4)", 7),
        ("y <- dsum(M, S)", [[6, 7, 11], [3, 6, 9]]),
        ("y ~ dsum(v, v)", [6, 2, 4, 12, 10, 8]),
        ("y ~ sum(v, v)", 42),
        ("y <- dinterval(2.5, S)", 2),
        ("y <- dinterval(2.5, v)", 0),
        ("y ~ dinterval(3.5, v)", 3),
        ("y <- dround(c(0.5, 1.5, 2.5, -1.5, -2.5), 0)", [0, 2, 2, -2, -2]),
        ("y <- dround(c(5, 15, 25, -25, 26), -1)", [0, 20, 20, -20, 30]),
        ("y <- dround(v / 4, 1)", [0.8, 0.2, 0.5, 1.5, 1.2, 1]),
    ],
)
def test_values(statement, expected):
    found = computed(f"{statement}  unused <- M[1, 1]", DATA)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_matrix_of_chances_is_taken_by_column():
    assert log_joint(graph_of("y ~ dcat(M)", DATA | {"y": 2})) == pytest.approx(np.log(1 / 21))


@pytest.mark.parametrize(("y", "values"), [(20, range(15, 26)), (30, range(26, 35))])
@pytest.mark.parametrize("argument", ["n", "n + k"])
def test_ties_of_dround_go_to_the_even_side(y, values, argument):
    text = f"model {{ n ~ dbin(0.5, 50)  k ~ dbern(0)  y ~ dround({argument}, -1) }}"
    expected = np.average(values, weights=stats.binom.pmf(values, 50, 0.5))
    assert minibugs.run(text, {"y": y}).summary["n"].mean == pytest.approx(expected)


def test_the_cut_points_of_an_observed_dinterval_must_rise():
    text = "for (k in 1:2) { c[k] ~ dunif(0, 1) }  y ~ dinterval(2, c[])"
    graph = graph_of(text, {"y": 2})
    assert [log_joint(graph, c=c) for c in ([0.2, 0.4], [0.4, 0.2])] == [0, -np.inf]
    with pytest.raises(ModelError, match="cut points rise"):
        graph_of("t ~ dnorm(0, 1)  y ~ dinterval(t, c(2, 1))", {"y": 1})


def test_a_dsum_of_arrays_fixes_each_sum():
    text = "model { for (k in 1:2) { a[k] ~ dpois(3)  b[k] ~ dpois(1) }  y[1:2] ~ dsum(a, b) }"
    result = minibugs.run(text, {"y": [4, 8]})
    assert (result["a"] + result["b"] == [4, 8]).all()
    for name, expected in (("a[1]", 3), ("a[2]", 6)):
        row = result.summary[name]
        assert row.mean == pytest.approx(expected, abs=6 * row.mcse)


@pytest.mark.parametrize(
    ("prior", "cell"),
    [
        ("s ~ dunif(0, 8)", "trunc(s) + 1"),
        ("s ~ dnorm(4, 1) T(0, 8)", "trunc(s + 1)"),
        ("s ~ dunif(0, 8)  u <- s / 2", "floor(u / 0.5) + 1"),
        ("s ~ dunif(0, 8)", "round(s + 0.5)"),
        ("s ~ dunif(0, 8)", "9 - ceiling(8 - s)"),
    ],
)
def test_the_end_of_a_continuous_range_lies_in_the_last_cell(prior, cell):
    data = {"habitat": [1, 1, 1, 1, 1, 1, 1, 0.25], "land": 1}
    graph = graph_of(f"{prior}  land ~ dbern(habitat[{cell}])", data)
    assert log_joint(graph, s=8) == pytest.approx(log_joint(graph, s=8 - 1e-9))


def test_an_end_that_has_probability_is_kept():
    result = minibugs.run("model { s ~ dunif(0, 9)  k <- trunc(min(s, 2)) }", draws=50)
    assert result["k"].max() == 2


def test_an_arrow_may_have_a_space_where_no_test_could_stand(tmp_path):
    (path := tmp_path / "d.R").write_text("x < - -3")
    assert computed("y[1] < - x < - 1  log(y[2]) < -0", path).tolist() == [1, 1]
