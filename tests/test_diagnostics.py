import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from minibugs.diagnostics import diagnose

SHAPES = {
    "independent": lambda x: x,
    "slow": lambda x: lfilter([1], [1, -0.98], x),
    "antithetic": lambda x: lfilter([1], [1, 0.6], x),
    "apart": lambda x: x + np.arange(len(x))[:, None],
    "unequal scales": lambda x: x * (1 + np.arange(len(x)))[:, None],
    "heavy": lambda x: 1 / x,
    "tied": lambda x: np.round(x),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("chains", "length"), [(4, 1000), (2, 101), (3, 5001)])
def test_against_arviz(shape, chains, length):
    x = SHAPES[shape](np.random.default_rng(length).normal(size=(chains, length)))
    found = diagnose(x[:, :, None])
    expected = {
        "rhat": array_stats.rhat(x, method="rank"),
        "ess_bulk": array_stats.ess(x, method="bulk"),
        "ess_tail": array_stats.ess(x, method="tail", prob=(0.05, 0.95)),
        "mcse": array_stats.mcse(x, method="mean"),
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "upper": np.quantile(x, 0.975),
    }
    for key, value in expected.items():
        assert getattr(found, key)[0] == pytest.approx(float(value), rel=1e-6), key


def test_many_quantities_give_what_each_gives_alone():
    x = np.random.default_rng(0).normal(size=(4, 1000, 130)).cumsum(axis=1)
    np.testing.assert_allclose(np.array(diagnose(x))[:, [77]], diagnose(x[:, :, [77]]))


def test_chains_stuck_apart_do_not_look_converged():
    found = diagnose(np.arange(4.0)[:, None, None] + np.zeros((4, 100, 1)))
    assert found.rhat[0] > 100
    assert found.ess_bulk[0] < 10


def test_a_quantity_with_undefined_draws_has_no_summary():
    x = np.random.default_rng(0).normal(size=(2, 100, 1))
    x[0, 5] = np.nan
    found = diagnose(x)
    assert np.isnan([found.mean, found.sd, found.lower, found.median, found.upper]).all()
