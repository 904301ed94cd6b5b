"""Unchanged BUGS models beside NIMBLE, with the samplers and distributions that its experts use.

Needs an Rscript with nimble. Each side is timed in CPU seconds of its whole call for one chain, from
a compiled model to arrays of draws. The first fit adds compiling. NIMBLE's best configuration
stands. Both start from the same values, and burn in for a fifth of their draws.
"""

import os
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from field_models import Case
from harness import Run, call_minibugs, peer_heading, peer_row, write_case
from population_model import m_array


def spatial_recapture(rng):
    traps = np.stack(np.divmod(np.arange(64), 8), axis=1) + 2.5
    squared = ((rng.uniform(0, 12, (90, 1, 2)) - traps) ** 2).sum(axis=2)
    y = rng.binomial(6, 0.15 * np.exp(-squared / (2 * 0.65**2)))
    y = y[y.any(axis=1)]
    centres = np.r_[y @ traps / y.sum(axis=1)[:, None], rng.uniform(0, 12, (200 - len(y), 2))]
    y = np.r_[y, np.zeros((200 - len(y), 64))]
    model = """model {
      for (i in 1:200) {
        z[i] ~ dbern(psi)
        for (k in 1:2) { s[i, k] ~ dunif(0, 12) }
        for (j in 1:64) {
          d2[i, j] <- (s[i, 1] - traps[j, 1])^2 + (s[i, 2] - traps[j, 2])^2
          y[i, j] ~ dbin(z[i] * p0 * exp(-d2[i, j] / (2 * sigma^2)), 6)
        }
      }
      psi ~ dbeta(1, 1)
      p0 ~ dunif(0, 1)
      sigma ~ dunif(0, 3)
      N <- sum(z[1:200])
    }"""
    inits = {"z": y.any(axis=1), "s": centres, "psi": 0.5, "p0": 0.2, "sigma": 0.7}
    return Case(model, {"traps": traps, "y": y}, ["N", "p0", "sigma"], inits, 1000, 5000)


def integrated_population(rng):
    years = 20
    young, old = np.full(years, 45), np.full(years, 55)
    for t in range(years - 1):
        young[t + 1] = rng.poisson(0.3 * 1.5 * (young[t] + old[t]))
        old[t + 1] = rng.binomial(young[t] + old[t], 0.55)
    model = """model {
      young[1] ~ dpois(45)
      old[1] ~ dpois(55)
      for (t in 1:19) {
        young[t + 1] ~ dpois(phi[1] * f * N[t])
        old[t + 1] ~ dbin(phi[2], N[t])
        daughters[t] ~ dpois(10 * f)
      }
      for (t in 1:20) {
        N[t] <- young[t] + old[t]
        count[t] ~ dnorm(N[t], pow(sigma, -2))
      }
      for (a in 1:2) {
        phi[a] ~ dunif(0, 1)
        for (t in 1:19) {
          for (j in 1:19) {
            q[a, t, j] <- later[t, j] * phi[a] * p * pow(phi[2] * (1 - p), gap[t, j])
          }
          q[a, t, 20] <- 1 - sum(q[a, t, 1:19])
          m[a, t, 1:20] ~ dmulti(q[a, t, 1:20], 15)
        }
      }
      f ~ dunif(0, 5)
      p ~ dunif(0, 1)
      sigma ~ dunif(1, 50)
      growth <- pow(N[20] / N[1], 1 / 19)
    }"""
    seen, gap = np.full((2, 19), [[0.3], [0.55]]) / 2, np.arange(19) - np.arange(19)[:, None]
    data = {
        "count": rng.normal(young + old, 10).round(),
        "daughters": rng.poisson(15, 19),
        "m": [m_array(rng, 15, first, seen[1], (first, seen[1])) for first in seen],
        "later": gap >= 0,
        "gap": np.maximum(gap, 0),
    }
    inits = {"young": young, "old": old, "phi": [0.3, 0.55], "f": 1.5, "p": 0.5, "sigma": 10}
    return Case(model, data, ["phi", "f", "p", "sigma", "growth"], inits, 1000, 5000)


NIMBLE_DRAWS = {spatial_recapture: 20_000, integrated_population: 50_000}
"""Its sweeps are cheaper and less mobile, so it gets more."""


def run_nimble(name, case):
    with tempfile.TemporaryDirectory() as folder:
        write_case(case, Path(folder))
        script = Path(__file__).with_suffix(".R").resolve()
        call = ["Rscript", script, name, str(case.draws), *case.monitor]
        subprocess.run(call, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        runs = {}
        for line in Path(folder, "seconds").read_text().splitlines():
            title, sampling, whole = line.split("\t")
            names, *rows = Path(folder, title).read_text().splitlines()
            draws = dict(zip(names.split(), np.loadtxt(rows).T, strict=True))
            runs[title] = Run(draws, float(sampling), float(whole))
        return runs


def main():
    os.environ["MINIBUGS_CACHE"] = ""
    print(peer_heading("NIMBLE"))
    for make, draws in NIMBLE_DRAWS.items():
        case = make(np.random.default_rng(1))
        ours, runs = call_minibugs(case), run_nimble(make.__name__, replace(case, draws=draws))
        print(peer_row(make.__name__, ours, runs), flush=True)


if __name__ == "__main__":
    main()
