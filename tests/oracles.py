"""Answers that owe nothing to minibugs, and the statistical tests that draws must pass."""

import math

import numpy as np
from scipy import special

FALSE_ALARM = 1e-9
"""The chance that one statistical assertion fails although the code is right."""
STANDARD_ERRORS = 6.8
"""The same rate for a mean over 100 batches of a Markov chain, by Student's t."""


def is_discrete(law):
    return hasattr(law, "logpmf")


def log_density(law, x):
    with np.errstate(all="ignore"):
        return law.logpmf(x) if is_discrete(law) else law.logpdf(x)


def _log_area(law, x, end):
    """The log of the mass between x and an end of the support, from the density alone."""
    side = math.copysign(1, end - x)
    if is_discrete(law):
        first = x + 1 if side > 0 else x
        points = first + side * np.arange(min(abs(end - first) + 1, 20_000))
        return special.logsumexp(log_density(law, points))
    s = np.arange(-60, 60, 0.02)
    if math.isinf(end):
        points, log_steps = x + side * abs(x) * np.exp(s), math.log(abs(x)) + s
    else:
        points = end + (x - end) * special.expit(s)
        log_steps = math.log(abs(end - x)) + special.log_expit(s) + special.log_expit(-s)
    return special.logsumexp(
        np.nan_to_num(log_density(law, points) + log_steps, nan=-np.inf, neginf=-np.inf)
    ) + math.log(0.02)


def log_tails(law, x):
    """log P(X <= x) and log P(X > x), also where scipy.stats rounds them off."""
    (low, high), lower, upper = law.support(), law.cdf(x), law.sf(x)
    if lower < 1e-6:
        area = _log_area(law, x, low - 0.5 * is_discrete(law)) if x != low else log_density(law, x)
        return area, math.log1p(-math.exp(area))
    if upper < 1e-6 and x < high:
        area = _log_area(law, x, high)
        return math.log1p(-math.exp(area)), area
    return math.log(lower), math.log(upper) if x < high else -math.inf


def assert_follows(draws, points, probabilities):
    """The Dvoretzky-Kiefer-Wolfowitz bound on the empirical cdf, which holds for any law."""
    assert not np.isnan(draws).any()
    empirical = (np.ravel(draws)[:, None] <= points).mean(axis=0)
    bound = math.sqrt(math.log(2 / FALSE_ALARM) / (2 * np.size(draws)))
    np.testing.assert_allclose(empirical, probabilities, rtol=0, atol=bound)


def assert_alike(draws, reference):
    """Two samples of one law. Each empirical cdf is within its own bound of the true one."""
    points = np.quantile(reference, np.linspace(0.02, 0.98, 25), method="lower")
    empirical = [(x[:, None] <= points).mean(axis=0) for x in (draws, reference)]
    bound = sum(math.sqrt(math.log(4 / FALSE_ALARM) / (2 * len(x))) for x in (draws, reference))
    np.testing.assert_allclose(*empirical, rtol=0, atol=bound)


def moments(log_weight, low, high, whole=False):
    """The mean and standard deviation of an unnormalised density, by a fine grid."""
    edges = np.linspace(low, high, 20_001)
    x = np.arange(low, high + 1) if whole else (edges[1:] + edges[:-1]) / 2
    with np.errstate(divide="ignore"):
        weights = special.softmax(log_weight(x))
    mean = weights @ x
    return mean, math.sqrt(weights @ (x - mean) ** 2)


def assert_posterior(result, name, mean, sd):
    """The mean, and the mean squared distance from it, within their Monte Carlo errors."""
    row = result.summary[name]
    if row.method == "exact":
        np.testing.assert_allclose([row.mean, row.sd], [mean, sd], rtol=1e-6, atol=1e-9)
        return
    draws = result[name]
    for values, expected in ((draws, mean), ((draws - mean) ** 2, sd**2)):
        batches = [part.mean() for chain in values for part in np.array_split(chain, 25)]
        error = np.std(batches, ddof=1) / math.sqrt(len(batches))
        assert abs(values.mean() - expected) <= STANDARD_ERRORS * error + 1e-9, name
        assert error <= 0.05 * (sd if values is draws else 2 * sd**2) + 1e-9, (
            "too few draws to tell"
        )
