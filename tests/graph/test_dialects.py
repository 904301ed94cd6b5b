"""Text that means one thing in WinBUGS and another in JAGS."""

import numpy as np
import pytest
from evaluators import computed, graph_of, log_joint
from scipy import stats

import minibugs
from minibugs import ModelError

LOOP = "for (i in 1:N+1) { y[i] <- i }"
AS_BUGS, AS_JAGS = [1, 2, 3], [np.nan, 2, 3]


def test_with_no_evidence_both_readings_are_named():
    with pytest.raises(ModelError, match=r"two valid readings.*WinBUGS.*JAGS"):
        graph_of(LOOP, {"N": 2})


@pytest.mark.parametrize(
    ("extra", "data", "dialect", "expected"),
    [
        ("", '{"N": 2}', "bugs", AS_BUGS),
        ("", "list(N = 2)", "jags", AS_JAGS),
        ("", "list(N = 2, M = structure(.Data = c(1, 2), .Dim = c(1, 2)))", None, AS_BUGS),
        ("", "list(N = 2L)", None, AS_JAGS),
        ("a <- sum(x[1:2] * x[])", "list(N = 2, x = c(1, 2))", None, AS_JAGS),
        ("a <- sum(exp(x))", '{"N": 2, "x": [1, 2]}', None, AS_JAGS),
        ("", "N <- 2", None, AS_JAGS),
        ("a ~ dflat()", "N <- 2", None, AS_BUGS),
        ("a <- N^2", "list(N = 2)", None, AS_JAGS),
    ],
)
def test_the_option_decides_then_the_text_then_the_data(extra, data, dialect, expected, tmp_path):
    (tmp_path / "data").write_text(data)
    found = computed(f"{LOOP}\n{extra}", tmp_path / "data", dialect=dialect)
    np.testing.assert_array_equal(found, expected)


def test_the_reading_of_jags_is_never_taken_in_silence():
    assert "read as in JAGS" in graph_of(f"{LOOP}\na <- N^2", {"N": 2}).notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("for (i in 1:N-1) { y[i] <- x[i]^2 }", [1, 4]),
        ("for (k in 2:3) { y[k - 1] <- sum(x[1:k-1]) }", [1, 3]),
        ("for (i in 1:2) { y[i] <- sum(x[i+1:N]) }", [5, 3]),
        ("for (i in 1:N*1) { y[i] <- x[i] }", [1, 2, 3]),
        ("y <- sum(1:N+1) + sum(x[(1:2+1)])", 14),
    ],
)
def test_only_one_reading_is_valid_or_they_agree(text, expected):
    np.testing.assert_array_equal(computed(text, {"N": 3, "x": [1, 2, 3]}), expected)


def test_trunc_is_ambiguous_only_below_zero():
    assert computed("data { n <- trunc(-x) }\nmodel { y <- trunc(x) + n }", {"x": -1.5}) == 0
    assert computed("y <- trunc(x)", {"x": 1.5}) == 1
    assert len(graph_of("x ~ dexp(1)\ny <- trunc(x)").plates) == 1
    with pytest.raises(ModelError, match="towards zero"):
        graph_of("x ~ dnorm(0, 1)\ny <- trunc(x)")


def test_dhyper_goes_by_the_reading_that_is_valid():
    graph = graph_of("y ~ dhyper(4, 9, 6, 2)", {"y": 3})
    assert log_joint(graph) == pytest.approx(stats.nchypergeom_fisher(13, 4, 6, 2).logpmf(3))
    with pytest.raises(ModelError, match="two valid readings"):
        graph_of("y ~ dhyper(4, 5, 8, 2)", {"y": 3})


def test_fractional_counts_are_for_winbugs_only():
    text = "m ~ dexp(1)\ny ~ dpois(m)"
    assert "not whole" in graph_of(text, {"y": 2.5}, dialect="bugs").notes[0]
    with pytest.raises(ModelError, match="whole number"):
        graph_of(text, {"y": 2.5})


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "data").write_text(text)
        return tmp_path / "data"

    return save


@pytest.mark.parametrize("data", ["list(N = 2)", "data <- list(N = 2)"])
def test_a_list_that_either_program_may_use_decides_nothing(saved, data):
    with pytest.raises(ModelError, match="two valid readings"):
        graph_of(LOOP, saved(data))


def test_a_list_below_the_model_is_for_winbugs():
    np.testing.assert_array_equal(computed(f"model {{ {LOOP} }} list(N = 2)"), AS_BUGS)


def test_the_reading_that_drops_observations_is_not_taken(saved):
    text = "for (i in 1:n+m) { y[i] ~ dbern(0.2) }"
    graph = graph_of(text, saved("list(n = 2, m = 1, y = c(1, 1, 0))"))
    assert log_joint(graph) == pytest.approx(np.log(0.2 * 0.2 * 0.8))


def test_reversed_lags_from_a_plain_list(saved):
    text = "for (i in 1:3) { y[i] <- sum(w[i + 1 - 1:i] * x[1:i]) }"
    found = computed(text, saved("list(w = c(100, 10, 1), x = c(1, 2, 3))"))
    assert found.tolist() == [100, 210, 321]


RANDOM_BOUND = "model { b ~ dunif(0, 3)  a ~ dnorm(0, 1) I(, b)  y ~ dnorm(a, 1) }"


@pytest.mark.parametrize(
    ("data", "dialect", "kind"),
    [("list(y = 0)", "jags", "T"), ("list(y = 0)", "bugs", "C"), ("y <- 0", None, "T")],
)
def test_a_random_bound_of_i_goes_by_the_dialect(saved, data, dialect, kind):
    graph = graph_of(RANDOM_BOUND, saved(data), dialect=dialect)
    expected = 2 * stats.norm.logpdf(0.5) - np.log(3) - (kind == "T") * stats.norm.logcdf(1)
    assert log_joint(graph, a=0.5, b=1) == pytest.approx(expected)


def test_a_random_bound_of_i_is_not_guessed():
    with pytest.raises(ModelError, match=r"two valid readings.*renormalises"):
        graph_of(RANDOM_BOUND, {"y": 0})


@pytest.mark.parametrize(
    "text",
    [
        "a ~ dnorm(0, 1) I(, b)  b ~ dnorm(0, 1) I(a, )",
        "b ~ dnorm(0, 1)  a ~ dnorm(b - 1, 1) I(, b)",
    ],
)
def test_bounds_that_jags_refuses_are_those_of_winbugs(saved, text):
    graph = graph_of(f"{text}  y ~ dnorm(a, 1)", saved("y <- 0"))
    assert log_joint(graph, a=0, b=1) == pytest.approx(stats.norm.logpdf([0, 1, 0]).sum())


def test_winbugs_allows_a_fractional_number_of_observed_trials():
    text = "model { p ~ dbeta(1, 1)  r ~ dbin(p, n) }"
    result = minibugs.run(text, {"r": 10.4, "n": 10.6}, dialect="bugs")
    assert result.summary["p"].posterior == "Beta(11.4, 1.2)"
    assert result.log_marginal_likelihood == pytest.approx(-np.log(11.6))
    for data, dialect in (({"r": 3, "n": 10.6}, "jags"), ({"n": 10.6}, "bugs")):
        with pytest.raises(ModelError, match="whole number"):
            graph_of(text, data, dialect=dialect)
