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
