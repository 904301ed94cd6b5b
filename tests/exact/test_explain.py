import pytest

import minibugs


def test_the_working_of_the_pin(examples):
    working = minibugs.explain("pin.bug").to_dict()["conjugate"]["theta"]
    assert (working.prior, working.posterior) == ("Beta(5, 4)", "Beta(8, 5)")
    assert list(working.statistics.values()) == [3, 1]
    assert dict(working.before) == pytest.approx({"mean": 5 / 9, "mode": 4 / 7, "experience": 9})
    assert dict(working.after) == pytest.approx({"mean": 8 / 13, "mode": 7 / 11, "experience": 13})


def test_case_by_case():
    text = "model { t ~ dbeta(1, 1)  for (i in 1:3) { y[i] ~ dbern(t) } }"
    steps = minibugs.explain(text, {"y": [1, 0, 1]}, steps=True).steps["t"]
    assert steps.mean == pytest.approx([1 / 2, 2 / 3, 2 / 4, 3 / 5])
    assert steps.mle[1:] == pytest.approx([1, 1 / 2, 2 / 3])
    assert steps.experience == [2, 3, 4, 5]


def test_why_and_how_a_node_is_sampled(examples):
    text = " ".join(str(minibugs.explain("clinics.bug", "clinics.csv")).split())
    assert "no closed form" in text
    assert "NUTS" in text
    assert "NUTS" not in str(minibugs.explain("clinics.bug", "clinics.csv", plan="conjugate"))


def test_independent_problems(examples):
    parts = minibugs.explain("burglary.bug").to_dict()["parts"]
    assert sum(part["count"] for part in parts) == 10


def test_statements_of_one_form_each_have_their_own_reason():
    priors = "".join(f"a{k} ~ dunif(0, {k})  y{k} ~ dnorm(a{k}, 1)  " for k in range(2, 11))
    children = "".join(f"b{k} ~ dnorm(0, 1)  z{k} ~ dpois(exp(b{k}))  " for k in range(2, 11))
    data = {f"{name}{k}": 1 for name in "yz" for k in range(2, 11)}
    others = minibugs.explain(f"model {{ {priors} {children} }}", data).others
    reasons = {row.nodes: row.reason for row in others}
    for k in range(2, 11):
        assert f"dunif(0, {k})" in reasons[f"a{k}"]
        assert f"z{k} ~ dpois(exp(b{k}))" in reasons[f"b{k}"]


@pytest.mark.parametrize(
    ("y", "nodes"),
    [([1, 2] + [None] * 6, "y[3:8]"), ([None, 1] * 4, "4 elements of y"), ([None] * 8, "y")],
)
def test_only_the_unobserved_part_of_an_array_is_a_prediction(y, nodes):
    text = "model { m ~ dnorm(0, 1)  z ~ dnorm(m, 1)  for (i in 1:8) { y[i] ~ dnorm(m, 1) } }"
    (row,) = minibugs.explain(text, {"y": y, "z": 0}).others
    assert (row.nodes, row.kind) == (nodes, "a prediction, with no data below it")
