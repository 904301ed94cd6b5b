"""Unchanged BUGS models beside PyMC models under nutpie, with latents summed out by hand.

Needs pymc, nutpie and numba. Each side is timed in CPU seconds of its whole call for one chain, from
a compiled model to arrays of draws. The first fit adds compiling. For empty caches and serial BLAS:

    MINIBUGS_CACHE= OPENBLAS_NUM_THREADS=1 PYTENSOR_FLAGS=base_compiledir=$(mktemp -d) python ...
"""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from field_models import Case
from harness import Run, by_element, call_minibugs, cpu_timed, peer_heading, peer_row
from scipy.special import expit


def logistic(rng):
    x, group = rng.normal(size=(5000, 5)), rng.integers(100, size=5000)
    y = rng.binomial(1, expit(x @ rng.normal(0, 0.5, 5) + rng.normal(-0.5, 0.7, 100)[group]))
    text = """model {
      for (i in 1:5000) {
        logit(p[i]) <- inprod(x[i, ], beta[]) + a[group[i]]
        y[i] ~ dbern(p[i])
      }
      for (g in 1:100) { a[g] ~ dnorm(mu, pow(sigma, -2)) }
      for (k in 1:5) { beta[k] ~ dnorm(0, 0.01) }
      mu ~ dnorm(0, 0.01)
      sigma ~ dunif(0, 10)
    }"""
    a = pm.Normal("a", pm.Normal("mu", 0, 10), pm.Uniform("sigma", 0, 10), shape=100)
    pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", 0, 10, shape=5) + a[group], observed=y)
    return Case(text, {"x": x, "group": group + 1, "y": y}, ["mu", "sigma", "beta"], {}, 200, 800)


def recapture(rng):
    first, when = rng.integers(7, size=(1000, 1)), np.arange(8)
    survives = rng.random((1000, 8)) < rng.uniform(0.6, 0.9, 8)
    alive = np.cumprod(survives | (when <= first), axis=1) * (when >= first)
    y = alive * ((rng.random((1000, 8)) < 0.4) | (when == first))
    text = """model {
      for (i in 1:1000) {
        z[i, first[i]] <- 1
        for (t in (first[i] + 1):8) {
          z[i, t] ~ dbern(phi[t - 1] * z[i, t - 1])
          y[i, t] ~ dbern(p * z[i, t])
        }
      }
      for (t in 1:7) { phi[t] ~ dunif(0, 1) }
      p ~ dunif(0, 1)
    }"""
    # The usual reduction to sufficient statistics, with the chance of never being seen again.
    phi, p, never = pm.Uniform("phi", shape=7), pm.Uniform("p"), [pt.as_tensor(1.0)]
    for t in range(6, -1, -1):
        never.insert(0, 1 - phi[t] + phi[t] * (1 - p) * never[0])
    last = (y * when).max(axis=1, keepdims=True)
    known = (when > first) & (when <= last)
    seen, missed = (known & (y == 1)).sum(), (known & (y == 0)).sum()
    total = known.sum(axis=0)[1:] @ pt.log(phi) + seen * pt.log(p) + missed * pt.log1p(-p)
    pm.Potential("y", total + np.bincount(last[:, 0], minlength=8) @ pt.log(pt.stack(never)))
    return Case(text, {"first": first[:, 0] + 1, "y": y}, ["p", "phi"])


def mixture(rng):
    centres = np.array([-3.0, 0.0, 4.0])
    y = rng.normal(centres[rng.choice(3, 3000, p=[0.3, 0.5, 0.2])])
    text = """model {
      for (i in 1:3000) {
        z[i] ~ dcat(w[])
        y[i] ~ dnorm(mu[z[i]], tau[z[i]])
      }
      for (k in 1:3) {
        mu[k] ~ dnorm(0, 0.01)
        tau[k] ~ dgamma(1, 1)
      }
      w[1:3] ~ ddirch(c(1, 1, 1))
    }"""
    order = pm.distributions.transforms.ordered
    mu = pm.Normal("mu", 0, 10, shape=3, transform=order, initval=centres)
    w, tau = pm.Dirichlet("w", np.ones(3)), pm.Gamma("tau", 1, 1, shape=3)
    pm.NormalMixture("y", w, mu, tau=tau, observed=y)
    return Case(text, {"y": y}, ["mu", "w"], {"mu": centres, "tau": np.ones(3)})


def seasonal(rng):
    n, period = 160, 12
    level = (rng.normal(0, 0.03, n).cumsum() + rng.normal(0, 0.3, n)).cumsum()
    season = list(rng.normal(0, 1.5, period - 1))
    while len(season) < n:
        season.append(rng.normal(-sum(season[1 - period :]), 0.2))
    y = rng.normal(level + season, 0.6)
    text = """model {
      level[1] ~ dnorm(0, 0.1)
      growth[1] ~ dnorm(0, 1)
      for (t in 2:160) {
        level[t] ~ dnorm(level[t - 1] + growth[t - 1], pow(sigma[1], -2))
        growth[t] ~ dnorm(growth[t - 1], pow(sigma[2], -2))
      }
      for (t in 1:11) { month[t] ~ dnorm(0, 0.1) }
      for (t in 12:160) { month[t] ~ dnorm(-sum(month[(t - 11):(t - 1)]), pow(sigma[3], -2)) }
      for (t in 1:160) { y[t] ~ dnorm(level[t] + month[t], pow(sigma[4], -2)) }
      for (k in 1:4) { sigma[k] ~ dnorm(0, 1) T(0, ) }
    }"""
    # Each column is the data's response to one shock. A Kalman filter in a scan is slower.
    lag, first = np.subtract.outer(range(n), range(n)), np.arange(n) < period - 1
    walk, trend = 1.0 * (lag >= 0), np.maximum(lag, 0.0)
    cycle = np.linalg.inv(np.where(first[:, None], lag == 0, (lag >= 0) & (lag < period)))
    start = np.c_[10**0.5 * walk[:, 0], trend[:, 0], 10**0.5 * cycle[:, first]]
    sigma, covariance = pm.HalfNormal("sigma", 1, shape=4), start @ start.T
    for k, shocks in enumerate((walk[:, 1:], trend[:, 1:], cycle[:, ~first], np.eye(n))):
        covariance = covariance + sigma[k] ** 2 * (shocks @ shocks.T)
    pm.MvNormal("y", np.zeros(n), cov=covariance, observed=y)
    return Case(text, {"y": y}, ["sigma"], {}, 500, 1000)


def run_nutpie(compiled, compiling, case, adaptation):
    options = {"tune": case.burnin, "draws": case.draws, "chains": 1, "progress_bar": False}

    def fit():
        posterior = nutpie.sample(compiled, seed=1, adaptation=adaptation, **options).posterior
        return by_element({name: posterior[name].values[0] for name in case.monitor})

    first = cpu_timed(fit)[1]
    return Run(*cpu_timed(fit), compiling + first)


def main():
    print(peer_heading("nutpie"))
    for make in (logistic, recapture, mixture, seasonal):
        with pm.Model() as model:
            case = make(np.random.default_rng(1))
        compiled = cpu_timed(nutpie.compile_pymc_model, model)
        runs = {each: run_nutpie(*compiled, case, each) for each in ("diag", "low_rank")}
        print(peer_row(make.__name__, call_minibugs(case), runs), flush=True)


if __name__ == "__main__":
    main()
