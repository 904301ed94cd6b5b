"""Text that means one thing in WinBUGS and another in JAGS."""

import numpy as np
import pytest
from evaluators import computed, graph_of, log_joint
from scipy import stats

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
        ("", "list(N = 2)", None, AS_BUGS),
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
