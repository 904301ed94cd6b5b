"""Whatever is labelled exact must match quadrature, in conjugate models and in their near misses."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import special, stats

import minibugs


class Family(NamedTuple):
    grid: np.ndarray
    priors: dict
    links: dict
    children: dict


def _normal(mean, precision):
    return stats.norm(mean, precision**-0.5)


EDGES = np.linspace(0, 1, 40_001)
SHARED_LINKS = {"t": lambda t, z: t, "t * t": lambda t, z: t * t, "t / 2": lambda t, z: t / 2}
FAMILIES = [
    Family(
        EDGES,
        {"dbeta(3, 2)": stats.beta(3, 2), "dunif(0, 1)": stats.uniform(), "dunif(0, 0.5)": stats.uniform(0, 0.5)},
        {"1 - t": lambda t, z: 1 - t, "t * z + 0.3 * (1 - z)": lambda t, z: t * z + 0.3 * (1 - z), "min(t, 0.6)": lambda t, z: np.minimum(t, 0.6)},
        {"dbern({})": stats.bernoulli, "dbin({}, 3)": lambda p: stats.binom(3, p), "dnegbin({}, 2)": lambda p: stats.nbinom(2, p)},
    ),
    Family(
        40 * EDGES,
        {"dgamma(3, 2)": stats.gamma(3, scale=0.5), "dexp(1)": stats.expon(), "dchisqr(4)": stats.chi2(4)},
        {"3 * t": lambda t, z: 3 * t, "t + 1": lambda t, z: t + 1, "1 / t": lambda t, z: 1 / t, "t * (1 + z)": lambda t, z: t * (1 + z)},
        {
            "dpois({})": stats.poisson, "dexp({})": lambda r: stats.expon(scale=1 / r), "dnorm(1, {})": lambda r: _normal(1, r),
            "dgamma(2, {})": lambda r: stats.gamma(2, scale=1 / r), "dnorm({0}, {0})": lambda r: _normal(r, r),
        },
    ),
    Family(
        20 * EDGES - 10,
        {"dnorm(1, 2)": _normal(1, 2), "dlogis(0, 4)": stats.logistic(0, 0.25)},
        {"1 - 2 * t": lambda t, z: 1 - 2 * t, "t + z": lambda t, z: t + z, "abs(t)": lambda t, z: abs(t), "t + t": lambda t, z: 2 * t},
        {"dnorm({}, 2)": lambda m: _normal(m, 2), "dlnorm({}, 1)": lambda m: stats.lognorm(1, scale=np.exp(m)), "dt({}, 1, 5)": lambda m: stats.t(5, m)},
    ),
]  # fmt: skip


def log_density(law, x):
    return law.logpmf(x) if hasattr(law, "logpmf") else law.logpdf(x)


def random_case(rng):
    """A model of t and perhaps a coin z, its data, and its log joint over a grid of both."""

    def pick(options):
        name = list(options)[rng.integers(len(options))]
        return name, options[name]

    family = FAMILIES[rng.integers(3)]
    t, z = (family.grid[1:] + family.grid[:-1]) / 2, np.array([[0], [1]])
    name, prior = pick(family.priors)
    joint = prior.logpdf(t) + np.log([[0.6], [0.4]]) + np.log(t[1] - t[0])
    if rng.random() < 0.15:
        name, joint = f"{name} T(0.25, )", np.where(t > 0.25, joint - prior.logsf(0.25), -np.inf)
    statements, data = [f"t ~ {name}", "z ~ dbern(0.4)"], {}
    for k in range(rng.integers(1, 4)):
        link, through = (
            ("t", SHARED_LINKS["t"]) if rng.random() < 0.5 else pick(SHARED_LINKS | family.links)
        )
        child, law_of = pick(family.children)
        statements.append(f"m{k} <- {link}")
        law, y = law_of(through(t, z)), law_of(through(0.4, 1)).rvs(2, random_state=rng)
        bound = int(y.max()) + 1 if rng.random() < 0.1 else None
        statements.append(
            f"for (i in 1:2) {{ y{k}[i] ~ {child.format(f'm{k}')}{f' T(, {bound})' if bound else ''} }}"
        )
        joint = joint + sum(
            log_density(law, each) - (law.logcdf(bound) if bound else 0) for each in y
        )
        data[f"y{k}"] = y
    return (
        "model {\n" + "\n".join(statements) + "\n}",
        data,
        t,
        np.nan_to_num(joint, nan=-np.inf, posinf=-np.inf),
    )


@pytest.mark.parametrize("seed", range(8))
def test_exact_answers_match_quadrature(seed):
    rng, exact = np.random.default_rng(seed), []
    for _ in range(25):
        with np.errstate(all="ignore"):
            text, data, t, joint = random_case(rng)
        try:
            result = minibugs.run(text, data, method="exact", monitor="t")
        except minibugs.ModelError as error:
            assert "has no closed form" in error.message, text
            exact.append(False)
            continue
        exact.append(True)
        weights, row = special.softmax(joint).sum(axis=0), result.summary["t"]
        mean = weights @ t
        assert (row.mean, row.sd) == pytest.approx(
            (mean, (weights @ (t - mean) ** 2) ** 0.5), rel=1e-4, abs=1e-6
        ), text
        assert weights[t < row.q97_5].sum() == pytest.approx(0.975, abs=1e-3), text
        assert result.log_marginal_likelihood == pytest.approx(
            special.logsumexp(joint), abs=1e-4
        ), text
    assert any(exact)
    assert not all(exact)
