"""The wait for a first draw from large models, and the peak memory, with nothing in the cache."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from field_models import Case
from harness import MINIBUGS, timed, write_case
from population_model import long_population_model


def _states(rng, n):
    x = np.zeros(n)
    for t, shock in enumerate(rng.normal(0, 0.3, n - 1)):
        x[t + 1] = 0.9 * x[t] + shock
    return x


def _chain(observation):
    return f"""model {{
      x[1] ~ dnorm(0, 1)
      for (t in 2:n) {{ x[t] ~ dnorm(phi * x[t - 1], pow(s[1], -2)) }}
      for (t in 1:n) {{ y[t] ~ {observation} }}
      phi ~ dunif(-1, 1)
      for (k in 1:2) {{ s[k] ~ dunif(0, 3) }}
    }}"""


def normal_chain(rng, scale):
    y = rng.normal(_states(rng, int(100_000 * scale)), 0.5)
    return Case(_chain("dnorm(x[t], pow(s[2], -2))"), {"n": len(y), "y": y}, ["phi", "s"])


def poisson_chain(rng, scale):
    y = rng.poisson(np.exp(_states(rng, int(100_000 * scale))))
    return Case(_chain("dpois(exp(x[t]))"), {"n": len(y), "y": y}, ["phi", "s"])


def change_point(rng, scale):
    n = int(30_000 * scale)
    model = """model {
      for (t in 1:n) { y[t] ~ dnorm(mu[1 + step(t - k - 0.5)], tau) }
      k ~ dcat(flat[])
      for (j in 1:2) { mu[j] ~ dnorm(0, 0.01) }
      tau ~ dgamma(0.1, 0.1)
    }"""
    y = rng.normal(0.3 * (np.arange(n) > 0.4 * n))
    return Case(model, {"n": n, "y": y, "flat": np.ones(n)}, ["k", "mu"])


def gaussian_process(rng, scale):
    places = rng.random((int(500 * scale), 2))
    distance = np.linalg.norm(places[:, None] - places, axis=2)
    model = """model {
      for (i in 1:n) {
        for (j in 1:n) { K[i, j] <- sigma^2 * exp(-distance[i, j] / reach) }
        y[i] ~ dpois(exp(a + w[i]))
      }
      w[1:n] ~ dmnorm(rep(0, n), inverse(K[, ]))
      a ~ dnorm(0, 0.1)
      sigma ~ dunif(0, 3)
      reach ~ dunif(0.05, 1)
    }"""
    w = np.linalg.cholesky(0.5 * np.exp(-distance / 0.2)) @ rng.normal(size=len(places))
    data = {"n": len(places), "distance": distance, "y": rng.poisson(np.exp(1 + w))}
    return Case(model, data, ["a", "sigma", "reach"])


def wishart(rng, scale):
    size = int(200 * scale)
    model = """model {
      for (i in 1:20) { y[i, 1:K] ~ dmnorm(mu[], Omega[, ]) }
      for (k in 1:K) { mu[k] ~ dnorm(0, 1) }
      Omega[1:K, 1:K] ~ dwish(R[, ], K + 2)
    }"""
    return Case(model, {"K": size, "R": np.eye(size), "y": rng.normal(size=(20, size))}, ["mu"])


def running_sum(rng, scale):
    n = int(10_000 * scale)
    model = """model {
      for (t in 1:n) {
        h[t] ~ dgamma(shape, 100 * shape)
        y[t] ~ dpois(1 + sum(h[1:t]))
      }
      shape ~ dunif(0.5, 10)
    }"""
    y = rng.poisson(1 + rng.gamma(2, 1 / 200, n).cumsum())
    return Case(model, {"n": n, "y": y}, ["shape"])


JOBS = {
    "a normal state-space chain of 100,000": normal_chain,
    "the same chain under Poisson counts": poisson_chain,
    "a change point among 30,000": change_point,
    "a Gaussian process at 500 sites, under Poisson counts": gaussian_process,
    "a Wishart of 200 dimensions": wishart,
    "a population model of 150 lines": long_population_model,
    "`sum(h[1:t])` for 10,000 times": running_sum,
}


def first_draw(case):
    call = "run model.bug --data data.R --chains 1 --burnin 0 --draws 1 --seed 1"
    call += "".join(f" --monitor {name}" for name in case.monitor)
    with tempfile.TemporaryDirectory() as folder:
        write_case(case, Path(folder))
        return timed([*MINIBUGS, *call.split()], folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    scale = parser.parse_args().scale
    os.environ["MINIBUGS_CACHE"] = ""
    print("| Model | CPU seconds to the first draw | Peak MB |\n|---|---|---|")
    for title, make in JOBS.items():
        done = first_draw(make(np.random.default_rng(1), scale))
        print(f"| {title} | {done.cpu:.1f} | {done.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
