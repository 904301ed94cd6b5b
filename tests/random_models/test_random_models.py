import re

import pytest
from random_models.checks import check_model
from random_models.generator import random_model
from sabotage import FAULTS

ONCE_WRONG = [78, 155, 1267]


@pytest.mark.parametrize("seed", [*range(24), *ONCE_WRONG])
def test_random_model(seed):
    outcome = check_model(seed)
    assert outcome.checks
    assert not outcome.faults


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_update_is_caught(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    shape = r"\[j\] ~ dcat.*\[v\d\[g" if fault in ("flattened weights", "biased walk") else "dgamma"
    seeds = (seed for seed in range(300) if re.search(shape, random_model(seed).text, re.DOTALL))
    assert any(check_model(seed).faults for seed in seeds)
