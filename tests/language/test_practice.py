"""Models written as practitioners write them. Each must build, start and take a few sweeps."""

from pathlib import Path

import numpy as np
import pytest

import minibugs

MODELS = sorted(Path(__file__).with_name("practice").glob("*.bug"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_runs_from_the_data_below_it(path):
    result = minibugs.run(path, chains=1, burnin=30, draws=20, seed=0)
    assert np.isfinite([row.mean for row in result.summary.values()]).all()
    assert [note for note in result.notes if "does not use" in note or "past" in note] == []
