"""Holds a default run of an everyday model against quadrature, or against the truth's region."""

from typing import NamedTuple

import numpy as np
from random_models.everyday import everyday_model
from scipy import optimize, spatial, special, stats

import minibugs

MOST_CDF_ERROR = 0.08
"""Five standard errors of a probability near a half, at the goal for the ESS."""
LEAST_MISSED = 0.1
"""The mass around the true values, beside that of the draws, at which missing it is a fault."""
UNDERFLOW = 1e-300


class Verdict(NamedTuple):
    family: str
    problems: list
    faults: list
    seconds: float


def check_everyday_model(seed, **options):
    model = everyday_model(seed)
    exact = model.marginals() if model.marginals else None
    names = list(exact or model.priors)
    monitor = sorted({name.split("[")[0] for name in [*names, *model.priors]})
    result = minibugs.run(model.text, model.data, monitor=monitor, seed=seed, **options)
    draws = {name: result[name].ravel() for name in names}
    faults = _against_marginals(draws, exact) if exact else _against_truth(draws, model, seed)
    return Verdict(model.family, list(result.problems), faults, sum(result.seconds.values()))


def _against_marginals(draws, exact):
    faults = []
    for name, (values, probabilities) in exact.items():
        found = np.searchsorted(np.sort(draws[name]), values, side="right") / len(draws[name])
        if (error := np.abs(found - probabilities.cumsum()).max()) > MOST_CDF_ERROR:
            faults.append(f"the cdf of {name} is {error:.2f} off")
    return faults


class _Unbounded:
    """The posterior on the log scale of positive parameters, and on the own scale of others."""

    def __init__(self, model):
        self.model = model
        self.is_positive = np.array(
            [p.distribution.support()[0] == 0 for p in model.priors.values()]
        )

    def points(self, values):
        values = dict(values)
        if rows := self.model.exchangeable:
            order = np.argsort([values[name] for name in rows[0]], axis=0)
            for row in rows:
                ordered = np.take_along_axis(np.array([values[name] for name in row]), order, 0)
                values.update(zip(row, ordered, strict=True))
        x = np.stack([values[name] for name in self.model.priors], axis=-1)
        return np.where(self.is_positive, np.log(np.maximum(x, UNDERFLOW)), x)

    def __call__(self, points):
        x = np.where(self.is_positive, np.exp(points), points)
        values = {name: x[..., k, None] for k, name in enumerate(self.model.priors)}
        priors = sum(p.distribution.logpdf(values[n][..., 0]) for n, p in self.model.priors.items())
        total = priors + self.model.log_likelihood(values) + points[..., self.is_positive].sum(-1)
        return np.where(np.isnan(total), -np.inf, total)


@np.errstate(all="ignore")
def _against_truth(draws, model, seed):
    density, rng = _Unbounded(model), np.random.default_rng([seed, 3])
    points = density.points(draws)
    near = _draws_near(density, density.points(model.truth), rng)
    distances = _squared_distances(points, near)
    share = (distances < stats.chi2.isf(0.01, points.shape[1])).mean()
    if share > LEAST_MISSED / 4:
        return []
    # Draws that have underflowed have no density here. Without them the mass is only understated.
    points = points[(points[:, density.is_positive] > np.log(UNDERFLOW)).all(axis=1)]
    points = points[rng.choice(len(points), min(len(points), 1000), replace=False)]
    excess = _log_mass(density, near) - _log_mass(density, points)
    is_missed = excess > np.log(max(LEAST_MISSED, 10 * share))
    return (
        [f"the truth's region has e^{excess:.1f} times the mass of the draws"] if is_missed else []
    )


def _draws_near(density, truth, rng, chains=300):
    """By differential evolution (ter Braak 2006), from a small cloud at the nearest maximum."""
    sizes = np.where(density.is_positive, 1, np.abs(truth))
    peak = optimize.minimize(lambda u: -density(truth + u * sizes), 0 * truth, method="Nelder-Mead", options={"maxfev": 100, "initial_simplex": 1e-3 * np.eye(len(truth) + 1, len(truth))})  # fmt: skip
    points = truth + sizes * (peak.x + 1e-4 * rng.normal(size=(chains, len(truth))))
    heights = density(points)
    for _ in range(200):
        steps = points[rng.permutation(chains)] - points[rng.permutation(chains)]
        proposed = points + steps * 1.7 / np.sqrt(len(truth))
        found = density(proposed)
        accepted = np.log(rng.random(chains)) < found - heights
        points[accepted], heights[accepted] = proposed[accepted], found[accepted]
    return points


def _whitening(points):
    sds = points.std(axis=0) + 1e-300
    return np.linalg.cholesky(np.corrcoef(points.T) + 1e-14 * np.eye(len(sds))) * sds[:, None]


def _squared_distances(points, cloud):
    return (np.linalg.solve(_whitening(cloud), (points - cloud.mean(axis=0)).T) ** 2).sum(axis=0)


def _log_mass(density, points, neighbour=4):
    """The mean log density plus the entropy, by Kozachenko and Leonenko's (1987) estimate."""
    points = np.unique(points, axis=0)
    (count, size), factor = points.shape, _whitening(points)
    white = np.linalg.solve(factor, points.T).T
    radii = spatial.KDTree(white).query(white, neighbour + 1)[0][:, -1]
    ball = size / 2 * np.log(np.pi) - special.gammaln(size / 2 + 1)
    entropy = (
        special.digamma(count) - special.digamma(neighbour) + ball + size * np.log(radii).mean()
    )
    return density(points).mean() + entropy + np.log(np.diag(factor)).sum()
