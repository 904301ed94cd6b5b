"""Unchanged BUGS models beside PyMC models under nutpie, with discrete nodes summed out by hand.

Needs pymc, nutpie and numba. nutpie's better figure stands, of its diagonal and low-rank metrics.
"""

import time

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from field_models import Case
from harness import Run, compared, run_minibugs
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


def run_nutpie(compiled, case, low_rank):
    options = {"tune": case.burnin, "draws": case.draws, "chains": 1, "progress_bar": False}
    options |= {"adaptation": "low_rank"} if low_rank else {}
    start = time.perf_counter()
    posterior = nutpie.sample(compiled, seed=1, **options).posterior
    seconds, draws = time.perf_counter() - start, {}
    for name in case.monitor:
        x = posterior[name].values[0]
        draws |= (
            {f"{name}[{k}]": each for k, each in enumerate(x.T, 1)} if x.ndim > 1 else {name: x}
        )
    return Run(draws, seconds, seconds)


def main():
    print(
        "| Model | nutpie ESS/s | minibugs ESS/s | Ratio | nutpie compiles, s | Gap |\n"
        + "|---" * 6
        + "|"
    )
    for make in (logistic, recapture, mixture):
        with pm.Model() as model:
            case = make(np.random.default_rng(1))
        start = time.perf_counter()
        compiled = nutpie.compile_pymc_model(model)
        compiling = time.perf_counter() - start
        runs = [run_nutpie(compiled, case, low_rank) for low_rank in (False, True) * 2]
        ours, theirs, gap = compared(
            run_minibugs(case, 1), max(runs, key=lambda r: r.ess / r.sampling)
        )
        a, b = theirs.ess / theirs.sampling, ours.ess / ours.sampling
        print(
            f"| {make.__name__} | {a:,.0f} | {b:,.0f} | {b / a:.1f}x | {compiling:.0f} | {gap:.1f} |"
        )


if __name__ == "__main__":
    main()
