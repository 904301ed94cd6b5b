"""Models with differential equations beside CmdStan, in effective draws for each CPU second.

Needs CmdStan, at the folder that CMDSTAN names. Its best metric and parameterisation stand.
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import Run, compared
from scipy.integrate import solve_ivp

import minibugs
from minibugs import disk_cache

BURNIN, DRAWS = 1000, 1000
TOLERANCES = "1e-6, 1e-6, 50000"
"""Stan's relative and absolute ones, and its most steps. minibugs has only the relative one."""
FAST_BUILD = ["STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true", "CXXFLAGS=-march=native"]


class Case(NamedTuple):
    bugs: str
    stan: str
    data: dict
    inits: dict
    monitor: list
    forms: tuple = ({},)
    """More data for Stan, which choose among ways to write the model."""


def solved(rates, state, times):
    return solve_ivp(rates, (0, times[-1]), state, "LSODA", times, rtol=1e-10, atol=1e-12).y.T


def lotka_volterra(rng):
    times, (a, b, c, d) = np.arange(1.0, 26), (0.6, 0.03, 0.8, 0.025)
    path = solved(lambda _, z: [z[0] * (a - b * z[1]), z[1] * (d * z[0] - c)], [30, 5], times)
    bugs = """model {
      z[1:25, 1:2] <- ode(start[], times[], D(C[1:2], t), 0, 1.0E-6)
      D(C[1], t) <- C[1] * (theta[1] - theta[2] * C[2])
      D(C[2], t) <- C[2] * (theta[4] * C[1] - theta[3])
      for (k in 1:4) { theta[k] ~ dlnorm(log(typical[k]), 4) }
      for (k in 1:2) {
        for (i in 1:25) { y[i, k] ~ dlnorm(log(z[i, k]), pow(sigma[k], -2)) }
        start[k] ~ dlnorm(log(10), 1)
        sigma[k] ~ dlnorm(-1, 1)
      }
    }"""
    stan = """
    functions {
      vector rates(real t, vector C, vector theta) {
        return [C[1] * (theta[1] - theta[2] * C[2]), C[2] * (theta[4] * C[1] - theta[3])]';
      }
    }
    data { array[25] real times; array[25, 2] real y; vector[4] typical; }
    parameters { vector<lower=0>[4] theta; vector<lower=0>[2] start, sigma; }
    model {
      array[25] vector[2] z = ode_rk45_tol(rates, start, 0, times, TOLERANCES, theta);
      for (k in 1:2) y[, k] ~ lognormal(log(z[, k]), sigma[k]);
      theta ~ lognormal(log(typical), 0.5);
      start ~ lognormal(log(10), 1);
      sigma ~ lognormal(-1, 1);
    }"""
    y = path * rng.lognormal(0, 0.25, path.shape)
    data = {"times": times, "y": y, "typical": [0.7, 0.04, 0.7, 0.04]}
    inits = {"theta": [a, b, c, d], "start": [30, 5], "sigma": [0.3, 0.3]}
    return Case(bugs, stan, data, inits, list(inits))


def epidemic(rng):
    times = np.arange(1.0, 41)
    path = solved(
        lambda _, z: [-0.6 * z[0] * z[1], (0.6 * z[0] - 0.2) * z[1]], [0.998, 0.002], times
    )
    bugs = """model {
      z[1:40, 1:2] <- ode(c(1 - first, first), times[], D(C[1:2], t), 0, 1.0E-6)
      D(C[1], t) <- -beta * C[1] * C[2]
      D(C[2], t) <- (beta * C[1] - gamma) * C[2]
      for (i in 1:40) { y[i] ~ dnegbin(size / (size + 5000 * z[i, 2]), size) }
      beta ~ dlnorm(-0.5, 1)
      gamma ~ dlnorm(-1.5, 4)
      first ~ dbeta(1, 200)
      size ~ dlnorm(2, 1)
    }"""
    stan = """
    functions {
      vector rates(real t, vector C, real beta, real gamma) {
        return [-beta * C[1] * C[2], (beta * C[1] - gamma) * C[2]]';
      }
    }
    data { array[40] real times; array[40] int y; }
    parameters { real<lower=0> beta, gamma, size; real<lower=0, upper=1> first; }
    model {
      array[40] vector[2] z
        = ode_rk45_tol(rates, [1 - first, first]', 0, times, TOLERANCES, beta, gamma);
      y ~ neg_binomial_2(5000 * to_vector(z[, 2]), size);
      beta ~ lognormal(-0.5, 1);
      gamma ~ lognormal(-1.5, 0.5);
      first ~ beta(1, 200);
      size ~ lognormal(2, 1);
    }"""
    y = rng.negative_binomial(10, 10 / (10 + 5000 * path[:, 1]))
    inits = {"beta": 0.6, "gamma": 0.2, "first": 0.002, "size": 10}
    return Case(bugs, stan, {"times": times, "y": y}, inits, list(inits))


def pharmacokinetics(rng):
    """An oral dose and saturable elimination, which has no closed form, in 16 subjects."""
    times, mu = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 18]), np.log([1.2, 8, 20])
    effects = rng.normal(mu, 0.25, (16, 3))

    def levels(ka, top, volume):
        def rates(_, z):
            return [-ka * z[0], ka * z[0] - top * z[1] / (2 * volume + z[1])]

        return solved(rates, [100, 0], times)[:, 1] / volume

    bugs = """model {
      for (i in 1:16) {
        z[i, 1:10, 1:2] <- ode(c(100, 0), times[], D(C[i, 1:2], t), 0, 1.0E-6)
        D(C[i, 1], t) <- -p[i, 1] * C[i, 1]
        D(C[i, 2], t) <- p[i, 1] * C[i, 1] - p[i, 2] * C[i, 2] / (half * p[i, 3] + C[i, 2])
        for (j in 1:10) { y[i, j] ~ dlnorm(log(z[i, j, 2] / p[i, 3]), pow(sigma, -2)) }
        for (k in 1:3) {
          p[i, k] <- exp(effect[i, k])
          effect[i, k] ~ dnorm(mu[k], pow(omega[k], -2))
        }
      }
      for (k in 1:3) {
        mu[k] ~ dnorm(typical[k], 1)
        omega[k] ~ dlnorm(-1.5, 4)
      }
      half ~ dlnorm(0.5, 4)
      sigma ~ dlnorm(-2, 1)
    }"""
    stan = """
    functions {
      vector rates(real t, vector C, real ka, real top, real amount) {
        return [-ka * C[1], ka * C[1] - top * C[2] / (amount + C[2])]';
      }
    }
    data { array[10] real times; array[16, 10] real y; vector[3] typical; int relative; }
    parameters {
      vector[3] mu;
      vector<lower=0>[3] omega;
      real<lower=0> half, sigma;
      array[16] vector<offset=rep_array(relative * mu, 16),
                       multiplier=rep_array(pow(omega, relative), 16)>[3] effect;
    }
    model {
      for (i in 1:16) {
        vector[3] p = exp(effect[i]);
        array[10] vector[2] z
          = ode_rk45_tol(rates, [100, 0]', 0, times, TOLERANCES, p[1], p[2], half * p[3]);
        y[i] ~ lognormal(log(to_vector(z[, 2])) - effect[i, 3], sigma);
        effect[i] ~ normal(mu, omega);
      }
      mu ~ normal(typical, 1);
      omega ~ lognormal(-1.5, 0.5);
      half ~ lognormal(0.5, 0.5);
      sigma ~ lognormal(-2, 1);
    }"""
    y = np.array([levels(*p) for p in np.exp(effects)]) * rng.lognormal(0, 0.15, (16, 10))
    inits = {"mu": mu, "omega": [0.25] * 3, "half": 2, "sigma": 0.15}
    data, forms = {"times": times, "y": y, "typical": [0, 2, 3]}, ({"relative": 0}, {"relative": 1})
    return Case(bugs, stan, data, {**inits, "effect": effects}, list(inits), forms)


def cpu_seconds(command, folder):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return spent() - before


def run_stan(case, folder, form, metric, seed):
    for name, values in (("data", {**case.data, **form}), ("inits", case.inits)):
        (folder / f"{name}.json").write_text(json.dumps(values, default=np.ndarray.tolist))
    call = f"sample num_warmup={BURNIN} num_samples={DRAWS} algorithm=hmc metric={metric}"
    call += f" data file=data.json init=inits.json random seed={seed} output file=draws.csv"
    seconds = cpu_seconds(["./model", *call.split()], folder)
    text = (folder / "draws.csv").read_text()
    header, *rows = (line.split(",") for line in text.splitlines() if not line.startswith("#"))
    columns = zip(header, np.array(rows, float).T, strict=True)
    return Run({n: x for n, x in columns if n.partition(".")[0] in case.monitor}, seconds, seconds)


def run_minibugs(case, seed):
    """All but the first run of a model find its machine code in memory."""
    options = {"chains": 1, "burnin": BURNIN, "draws": DRAWS, "monitor": case.monitor}
    start = time.process_time()
    result = minibugs.run(case.bugs, case.data, inits=case.inits, seed=seed, **options)
    seconds, draws = time.process_time() - start, {}
    for name in case.monitor:
        x = result[name][0]
        draws |= {f"{name}.{k}": each for k, each in enumerate(x.T, 1)} if x.ndim > 1 else {name: x}
    return Run(draws, seconds, seconds)


def compiling_seconds(case):
    """How much longer a very short run takes the first time than the second."""
    times = [time.process_time()]
    for _ in range(2):
        minibugs.run(case.bugs, case.data, inits=case.inits, chains=1, burnin=1, draws=1, seed=1)
        times.append(time.process_time())
    first, second = np.diff(times)
    return first - second


def rate(*runs):
    return sum(run.ess for run in runs) / sum(run.sampling for run in runs)


def race(case, folder, seeds):
    (folder / "model.stan").write_text(case.stan.replace("TOLERANCES", TOLERANCES))
    building = cpu_seconds(["make", *FAST_BUILD, folder / "model"], os.environ["CMDSTAN"])
    ways = [(form, metric) for form in case.forms for metric in ("diag_e", "dense_e")]
    first, best = max(
        ((run_stan(case, folder, *way, seeds[0]), way) for way in ways), key=lambda x: rate(x[0])
    )
    theirs = [first, *(run_stan(case, folder, *best, seed) for seed in seeds[1:])]
    compiling = compiling_seconds(case)
    _, *ours = (run_minibugs(case, seed) for seed in [seeds[0], *seeds])
    gap = max(compared(*pair)[2] for pair in zip(ours, theirs, strict=True))
    a, b = rate(*theirs), rate(*ours)
    return f"{a:,.1f} | {b:,.1f} | {b / a:.1f}x | {building:.0f} | {compiling:.1f} | {gap:.1f}"


def main():
    cases = {make.__name__: make for make in (lotka_volterra, epidemic, pharmacokinetics)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(cases))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    os.environ[disk_cache.VARIABLE] = ""
    print("| Model | Stan | minibugs | Ratio | Stan compiles, s | minibugs compiles, s | Gap |")
    print("|---" * 7 + "|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            case = cases[name](np.random.default_rng(1))
            row = race(case, Path(folder), range(1, options.seeds + 1))
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
