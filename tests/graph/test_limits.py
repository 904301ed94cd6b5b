"""Just past a limit is a message, and just within it does not overflow Python's stack."""

import pytest
from evaluators import computed, graph_of

import minibugs
from minibugs import ModelError, limits
from minibugs.limits import MAX_DEPTH

NESTS = [
    ("(", ")"),
    ("-", ""),
    ("1^", ""),
    ("abs(", ")"),
    ("x[", "]"),
    ("sum(", ")"),
    ("mean(", ")"),
    ("length(", ")"),
    ("cut(", ")"),
    ("dunif(0.5, 0, ", ")"),
    ("logdensity.cat(1, ", ")"),
    ("pcat(1, ", ")"),
]


def nested(before, after, depth):
    return f"x[1] <- 1\ny <- {before * depth}1{after * depth}"


@pytest.mark.parametrize(("before", "after"), NESTS)
def test_nesting(before, after):
    assert computed(nested(before, after, MAX_DEPTH)).shape == ()
    with pytest.raises(ModelError, match="nested more than"):
        graph_of(nested(before, after, MAX_DEPTH + 1))


def test_nested_loops():
    heads = [f"for (i{k} in 1:1) {{" for k in range(MAX_DEPTH + 1)]
    assert computed(f"{' '.join(heads[1:])} y <- 2 {'}' * MAX_DEPTH}") == 2
    with pytest.raises(ModelError, match="nested more than"):
        graph_of(f"{' '.join(heads)} y <- 2 {'}' * len(heads)}")


def test_a_long_chain_of_statements_runs():
    lines = [f"x{k + 1} <- x{k} / 2 + 1" for k in range(400)]
    result = minibugs.run("model { x0 ~ dunif(0, 1)\n" + "\n".join(lines) + "}", draws=10)
    assert result.summary["x400"].mean == pytest.approx(2)


def test_what_cannot_fit_in_memory_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr(limits, "_memory", lambda: 1e9)
    with pytest.raises(ModelError, match=r"15,000,000 rounds, which will not fit in 1\.0 GB"):
        graph_of("for (i in 1:1.5e7) { x[i] ~ dnorm(0, 1) }")


def test_too_many_subscripts():
    with pytest.raises(ModelError, match="at most 32 subscripts"):
        graph_of(f"x[{', '.join('1' * 70)}] <- 1")
