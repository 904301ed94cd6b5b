"""Labels that meet in a model get one coding, and others keep their own."""

import pandas as pd
import pytest

import minibugs
from minibugs import DataError, Model, UsageError

GAMES = {"u": ["Ajax", "Ajax", "Benfica"], "v": ["Celtic", "Benfica", "Celtic"]}
SKILLS = "for (k in 1:3) { a[k] ~ dnorm(0, 1) }"


def values(inside, outside="", data=GAMES, **reading):
    text = f"model {{ for (i in 1:3) {{ {inside} }} {outside} }}"
    found = Model(text, data, **reading).problem().inputs.evidence.values
    return found["u"].tolist(), found["v"].tolist()


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("m[i] <- a[u[i]] - a[v[i]]", SKILLS),
        ("m[i] <- a[u[i]]", f"{SKILLS}  p[1:3] <- a[v[]]"),
        ("m[i] <- equals(u[i], v[i])", ""),
        ("m[i] <- u[i] != v[i]", ""),
        ("m[i] <- step(u[i] - v[i])", ""),
        ("w[i] <- v[i]  m[i] <- a[u[i]] - a[w[i]]", SKILLS),
        ("m[i] <- a[ifelse(i > 1, u[i], v[i])]", SKILLS),
        ("m[i] <- a[u[i]] - b[v[i]]", f"{SKILLS} for (k in 1:3) {{ b[k] <- 2 * a[k] }}"),
        ("m[i] <- a[u[i]] - b[v[i]]", f"{SKILLS} b[1:3] <- a[] - mean(a[])"),
        ("m[i] <- d[1, u[i]] - d[i, v[i]]", "for (j in 1:3) { d[j, 1:3] ~ ddirch(c(1, 1, 1)) }"),
        ("m[i] <- d[1, u[i]] - d[2, v[i]]", "for (j in 1:2) { d[j, 1:3] ~ ddirch(c(1, 1, 1)) }"),
        ("u[i] ~ dcat(p[])  v[i] ~ dcat(p[1:3])", "p ~ ddirch(c(1, 1, 1))"),
        ("v[i] ~ dcat(P[u[i], ])", "for (j in 1:3) { P[j, 1:3] ~ ddirch(c(1, 1, 1)) }"),
        ("for (k in 1:3) { X[i, k] <- equals(u[i], k) - equals(v[i], k) }", ""),
    ],
)
def test_labels_that_meet(inside, outside):
    assert values(inside, outside) == ([1, 1, 2], [3, 2, 3])


@pytest.mark.parametrize(
    ("inside", "outside"),
    [
        ("m[i] <- a[u[i]] + b[v[i]]", "for (k in 1:2) { a[k] ~ dexp(1)  b[k] ~ dexp(1) }"),
        ("m[i] <- a * u[i] + b * v[i]", "a ~ dexp(1)  b ~ dexp(1)"),
        ("m[i] <- b[1] * u[i]  n[i] <- b[2] * v[i]", "b ~ ddirch(c(1, 1))"),
        ("m[i] <- d[1, u[i]] + d[2, v[i]]", "for (j in 1:2) { d[j, 1:2] ~ ddirch(c(1, 1)) }"),
        ("m[i] <- d[u[i], v[i]]", "for (j in 1:2) { d[j, 1:2] ~ ddirch(c(1, 1)) }"),
        ("m[i] <- d[u[i], v[i]]", "for (j in 1:max(u)) { for (k in 1:max(v)) { d[j, k] <- j } }"),
    ],
)
def test_labels_that_only_overlap(inside, outside):
    assert values(inside, outside) == ([1, 1, 2], [2, 1, 2])


def test_disjoint_labels_in_any_letter_case_and_file():
    data = [{"u": ["placebo", "Placebo", "placebo"]}, {"v": ["Aspirin", "PLACEBO", "heparin"]}]
    assert values("m[i] <- a[u[i]] - a[v[i]]", SKILLS, data) == ([3, 3, 3], [1, 3, 2])
    data = {"u": "placebo", "v": ["aspirin", "aspirin", "heparin"]}
    assert values("m[i] <- a[u] - a[v[i]]", SKILLS, data) == (3, [1, 1, 2])


def test_a_covariate_for_a_prediction_is_coded_as_the_one_it_stands_in_for():
    data = {"u": ["F", "M", "M"], "v": "M"}
    assert values("m[i] <- g * (u[i] - 1)", "g ~ dexp(1)  p <- v * g", data) == ([1, 2, 2], 2)


def test_the_levels_of_one_serve_for_all():
    meeting, order = ("m[i] <- a[u[i]] - a[v[i]]", SKILLS), ["Celtic", "Ajax", "Benfica"]
    assert values(*meeting, levels={"v": order}) == ([2, 2, 3], [1, 3, 1])
    declared = GAMES | {"v": pd.Series(pd.Categorical(GAMES["v"], order))}
    assert values(*meeting, declared) == ([2, 2, 3], [1, 3, 1])
    with pytest.raises(UsageError, match="codes them differently"):
        values(*meeting, levels={"u": sorted(order), "v": order})
    with pytest.raises(DataError, match="do not make one order"):
        values(*meeting, declared | {"u": pd.Series(pd.Categorical(GAMES["u"], order[::-1]))})


def factor(name, codes, *levels):
    listed = ", ".join(f'"{level}"' for level in levels)
    return f'{name} <- structure(c({codes}), levels = c({listed}), class = "factor")\n'


def test_a_factor_is_its_codes_unless_it_is_a_bernoulli_node(tmp_path):
    (path := tmp_path / "d.R").write_text(
        factor("u", "1L, 2L, 2L", "no", "yes") + factor("v", "2L, 2L, 1L", 2010, 2011)
    )
    assert values("m[i] <- u[i] + v[i]", data=path) == ([1, 2, 2], [2, 2, 1])
    assert values("u[i] ~ dbern(0.5)  m[i] <- a[v[i]]", SKILLS, path) == ([0, 1, 1], [2, 2, 1])


def test_factors_that_meet_are_recoded(tmp_path):
    (path := tmp_path / "d.R").write_text(
        factor("u", "1L, 1L, 2L", "Ajax", "Benfica")
        + factor("v", "2L, 1L, 2L", "Benfica", "Celtic")
    )
    assert values("m[i] <- a[u[i]] - a[v[i]]", SKILLS, path) == ([1, 1, 2], [3, 2, 3])


def test_a_network_meta_analysis_by_name_is_the_one_by_number():
    text = f"model {{ {SKILLS} for (i in 1:3) {{ y[i] ~ dnorm(a[v[i]] - a[u[i]], 4) }} }}"
    y = {"y": [2.0, 0.5, 1.0]}
    named, numbered = (minibugs.run(text, d | y) for d in (GAMES, {"u": [1, 1, 2], "v": [3, 2, 3]}))
    assert [row.label for row in named.summary.values()] == ["a[Ajax]", "a[Benfica]", "a[Celtic]"]
    for key, row in numbered.summary.items():
        assert {field: named.summary[key][field] for field in row} == dict(row)
