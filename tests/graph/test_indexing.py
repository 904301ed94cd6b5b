"""Subscripts, ranges and loops, whose results the data decide or one unknown does."""

import numpy as np
import pytest
from evaluators import Bench, computed, graph_of

NA = np.nan
DATA = {
    "x": [10, 20, 30, 40],
    "g": [2, 3, 1, 1],
    "n": [2, 0, 3],
    "M": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
    "A": np.arange(24).reshape(2, 3, 4),
    "s": 5,
}
FORMS = {
    "y <- x[g[g[1]]]": 30,
    "y <- s[1] + sum(s[])": 10,
    "y <- x[pow(2, 2)] + x[round(1.2)] + x[0.1 * 30]": 80,
    "y <- M[2, ]": [4, 5, 6],
    "y[] <- M[, 2]": [2, 5, 8],
    "y[1:2, 1:2] <- M[2:3, 1:2]": [[4, 5], [7, 8]],
    "y <- A[2, , 2:3]": [[13, 14], [17, 18], [21, 22]],
    "y <- A[, 2:2, 1]": [4, 16],
    "y <- x[c(3, 1)] + x[g[1:2]]": [50, 40],
    "y <- M[c(3, 1), g[1:2]]": [[8, 9], [2, 3]],
    "y[c(3, 1)] <- x[1:2]": [20, NA, 10],
    "y[2, 2] <- 1": [[NA, NA], [NA, 1]],
    "y[1, ] <- x[1:2]\ny[2, ] <- x[3:4]": [[10, 20], [30, 40]],
    "y <- M * 2 - t(M)": [[1, 0, -1], [6, 5, 4], [11, 10, 9]],
    "log(y[1:2]) <- log(x[1:2])": [10, 20],
    "logit(y[1]) <- 0\nprobit(y[2]) <- 0\ncloglog(y[3]) <- 0": [0.5, 0.5, 1 - np.exp(-1)],
    "for (i in c(3, 1)) { y[i] <- i }": [1, NA, 3],
    "for (i in -1:1) { y[i + 2] <- i }": [-1, 0, 1],
    "for (i in 1:0) { y[i] <- x[99] }\ny[1] <- 7": [7],
    "for (i in 1:3) { for (j in 1:n[i]) { y[i, j] <- j } }": [[1, 2, NA], [NA] * 3, [1, 2, 3]],
    "for (i in 1:3) { y[i] <- sum(x[1:n[i]]) + prod(M[i, 1:n[i]]) }": [32, 1, 564],
    "for (i in 1:3) { y[i] <- sum(M[1:n[i], 1:n[i]]) }": [12, 0, 45],
    "for (i in 1:2) { y[i] <- sum(M[1:(i - 1), 1:(2 - i)]) }": [0, 0],
    "y <- sum(exp(x[1:0])) + sum(M[1:0, ]) + prod(x[3:2])": 1,
    "for (i in 1:3) { y[i] <- mean(x[i:4]) + max(x[1:i]) - min(x[i:4]) }": [25, 30, 35],
    "for (i in 1:3) { y[i] <- inprod(x[1:i], M[i, 1:i]) + length(x[1:i]) }": [11, 142, 503],
    "for (i in 1:3) { y[i] <- sum(exp(0 * x[1:n[i]])) }": [2, 0, 3],
    "for (i in 1:3) { y[i] <- ranked(g[1:(i + 1)], 2) + sum(rep(1, i)) }": [4, 4, 4],
    "for (i in 1:2) { y[i, i:2] <- x[i:2] }": [[10, 20], [NA, 20]],
    "for (i in 1:3) { y[i, 1:n[i]] <- x[1:n[i]] }": [[10, 20, NA], [NA] * 3, [10, 20, 30]],
    "for (i in 1:2) { for (j in 1:rank(g[1:(i + 1)], 1)) { y[i, j] <- j } }": [[1, NA], [1, 2]],
    "for (i in 1:2) { for (j in g[1:i]) { y[i, j] <- j } }": [[NA, 2, NA], [NA, 2, 3]],
    "for (i in 1:3) { if (n[i] > 0) { y[i] <- 6 / n[i] } }": [3, NA, 2],
    "for (s in 1:2) { y[s] <- length(s) * s }": [1, 2],
    "m <- sum(n[1:2])\nfor (i in 1:m) { y[i] <- i }": [1, 2],
    "D <- dim(A)\nfor (i in 1:D[2]) { y[i] <- D[i] }": [2, 3, 4],
    "for (i in 2:4) { y[i] <- y[i - 1] + x[i] }\ny[1] <- 0": [0, 20, 50, 90],
    "y[3] <- 1\nfor (i in 1:2) { y[i] <- 2 * y[i + 1] }": [4, 2, 1],
    "y[1] <- 1\nfor (i in 1:2) { z[i] <- y[i] + 1\ny[i + 1] <- 2 * z[i] }": [1, 4, 10],
    "y[1, 1:3] <- M[1, ]\ny[2, 1:3] <- y[1, 1:3] %*% M": [[1, 2, 3], [30, 36, 42]],
    "e[1] <- 0\nfor (i in 1:3) { e[i + 1] <- e[i] + g[i]\ny[i] <- length((e[i] + 1):e[i + 1]) }": [
        2,
        3,
        1,
    ],
}
# k is 2 and j is 3.
RANDOM_FORMS = {
    "y <- x[k]": 20,
    "y <- x[k + 1] + x[g[k]]": 60,
    "y <- M[k, j] + A[k, j, k]": 27,
    "y <- M[k, ]": [4, 5, 6],
    "y <- sum(A[k, , j]) + sd(M[, j])": 57,
    "y <- x[c(j, k)]": [30, 20],
    "y <- x[order(c(j, k, 1))]": [30, 20, 10],
    "y <- A[k, 1:2, 1:3] %*% M[, j]": [240, 312],
    "y <- sort(-M[k, ])": [-6, -5, -4],
    "y <- inverse(A[k, 1:2, 1:2])": np.linalg.inv([[12, 13], [16, 17]]),
    "for (i in 1:3) { y[i] <- sum(M[k, 1:i]) }": [4, 9, 15],
    "z[1] <- 5\nz[2] <- 6 * j\nz[4] <- 0\ny <- z[k]": 18,
    "y[1] <- k\nfor (t in 2:4) { y[t] <- g[y[t - 1]] }": [2, 3, 1, 2],
}


def data_for(text):
    """Data of which nothing is used are refused, so `s` is always read."""
    return f"{text}\nunused <- s", DATA


@pytest.mark.parametrize("text", FORMS)
def test_fixed(text):
    found = computed(*data_for(text))
    assert found.shape == np.shape(FORMS[text])
    np.testing.assert_allclose(found, FORMS[text])


@pytest.mark.parametrize("text", RANDOM_FORMS)
def test_random(text):
    graph = graph_of(*data_for(f"k ~ dcat(x[1:2])\nj ~ dcat(x[1:3])\n{text}"))
    bench = Bench(graph.store)
    bench.set(graph.names.cells["k"], 2)
    bench.set(graph.names.cells["j"], 3)
    for (found,) in bench.both_ways(graph.names.cells["y"]):
        np.testing.assert_allclose(np.squeeze(found), RANDOM_FORMS[text])


def test_ranges_of_very_unequal_lengths():
    lengths = [1] * 300 + [2000]
    text = (
        "for (i in 1:301) { y[i] <- sum(1:n[i])\nfor (j in rep(1, 1) * (1:n[i])) { z[i, j] <- j } }"
    )
    assert computed(text, {"n": lengths})[-2:].tolist() == [1, 2001000]
    assert np.nansum(computed(text, {"n": lengths}, "z"), axis=1)[-2:].tolist() == [1, 2001000]
