import numpy as np
import pytest
from scipy.special import gammaln, log_ndtr, ndtr, ndtri, ndtri_exp

from minibugs.special import (
    log_gamma,
    log_normal_cdf,
    normal_cdf,
    normal_quantile,
    normal_quantile_of_log,
)


@pytest.mark.parametrize("count", [100, 60_000])
def test_few_values_and_many_agree_with_scipy(count):
    x, p = np.geomspace(1e-300, 1e300, count), np.linspace(0, 1, count)[1:-1]
    assert log_gamma(x) == pytest.approx(gammaln(x), rel=1e-14, abs=1e-14)
    assert normal_quantile(p) == pytest.approx(ndtri(p), rel=1e-14, abs=1e-15)


@pytest.mark.parametrize("x", [-np.inf, -1e5, -800, -699, -34, -3, -0.7, -1e-9, 0, 2, 30, np.inf])
def test_the_normal_functions_agree_with_scipy(x):
    for own, theirs in [
        (normal_cdf, ndtr),
        (log_normal_cdf, log_ndtr),
        (normal_quantile_of_log, ndtri_exp),
    ]:
        np.testing.assert_allclose(own(x), theirs(x), rtol=1e-12)


def test_the_ends_of_log_gamma():
    found = log_gamma([0, np.inf, 1e308, -1.5, np.nan, 1])
    np.testing.assert_array_equal(found, [np.inf, np.inf, np.inf, np.nan, np.nan, 0])
