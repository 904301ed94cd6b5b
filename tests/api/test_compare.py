import pytest
from sabotage import FAULTS

import minibugs


def test_the_three_methods_agree_on_the_pin(examples):
    found = minibugs.compare("pin.bug", seed=1)
    row = found.nodes["theta"]
    assert found.agrees
    assert row.exact.mean == pytest.approx(8 / 13)
    assert row.slice.difference == pytest.approx(
        (row.slice.mean - 8 / 13) / row.slice.mcse, rel=0.2
    )
    assert row.gibbs.distance < 0.05


def test_a_wrong_sampler_is_caught(command, monkeypatch):
    monkeypatch.setattr(*FAULTS["shallow slices"])
    status, out, _ = command("compare", "pin.bug")
    assert status == 3
    assert [line.split()[-1] for line in out.splitlines()[2:4]] == ["agrees", "DISAGREES"]


def test_with_no_closed_form_the_samplers_are_compared(examples, monkeypatch):
    found = minibugs.compare("regression.bug", "regression.csv", seed=1)
    assert found.agrees
    assert "no closed form" in found.reasons[0]
    monkeypatch.setattr(*FAULTS["wide normal block"])
    assert "slope" in minibugs.compare("regression.bug", "regression.csv").disagreements


def test_false_alarms_are_rarer_than_one_in_a_hundred(examples):
    model = minibugs.Model("pin.bug")
    alarms = sum(
        not minibugs.compare(model, seed=2 * k, burnin=100, draws=500).agrees for k in range(500)
    )
    assert alarms < 5
