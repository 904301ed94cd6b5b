"""Holds `mle` against a local optimiser that starts from the true values of an everyday model.

PYTHONPATH=tests python -m random_models.mle_checks --count 500
"""

import argparse
import time
from collections import Counter

import numpy as np
from random_models.everyday import everyday_model
from random_models.everyday_checks import Verdict
from scipy import optimize, special

import minibugs

TOLERANCE = 1e-3
"""In the log likelihood."""


def _height(model, values, with_priors):
    """With the constant that the model's own function leaves out of a Poisson likelihood."""
    height = model.log_likelihood({name: np.array([x]) for name, x in values.items()})
    if "dpois" in model.text:
        height -= special.gammaln(model.data["y"] + 1).sum()
    if with_priors:
        height += sum(prior.distribution.logpdf(values[k]) for k, prior in model.priors.items())
    return float(height)


@np.errstate(all="ignore")
def _local_maximum(model, with_priors):
    names, truth = list(model.truth), np.array(list(model.truth.values()))
    low, high = np.transpose([model.priors[name].distribution.support() for name in names])

    def depth(u):
        x = truth * (1 + u)
        height = _height(model, dict(zip(names, x, strict=True)), with_priors)
        return -height if ((x > low) & (x < high)).all() and np.isfinite(height) else 1e300

    start = optimize.minimize(depth, 0 * truth, method="BFGS").x
    return -optimize.minimize(depth, start, method="Nelder-Mead", options={"maxfev": 300}).fun


def check_mle(seed, with_priors=False):
    """None for a model that has no likelihood in NumPy."""
    model = everyday_model(seed)
    if model.log_likelihood is None:
        return None
    start = time.process_time()
    found = minibugs.mle(model.text, model.data, map=with_priors, seed=seed)
    seconds, faults, height = time.process_time() - start, [], found.log_likelihood
    values = {name: row.estimate for name, row in found.estimates.items()}
    if None not in values.values():
        with np.errstate(all="ignore"):
            own, height = _height(model, values, False), _height(model, values, with_priors)
        if not abs(own - found.log_likelihood) < TOLERANCE:
            faults.append(
                f"the log likelihood is {own} at the estimates, not {found.log_likelihood}"
            )
    elif with_priors:
        faults.append("a posterior mode has no estimate")
    if not height > (local := _local_maximum(model, with_priors)) - TOLERANCE:
        faults.append(f"it reached {height}, and the local optimiser {local}")
    return Verdict(model.family, found.problems, faults, seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first model's seed")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--map", action="store_true")
    options, totals = parser.parse_args(), Counter()
    for seed in range(options.first, options.first + options.count):
        if verdict := check_mle(seed, options.map):
            is_wrong = bool(verdict.faults and not verdict.problems)
            totals.update(
                fits=1, wrong=is_wrong, doubted=bool(verdict.problems), seconds=verdict.seconds
            )
            if verdict.faults or verdict.problems:
                print(f"model {seed}:", *verdict.faults, *verdict.problems, flush=True)
    print(
        "{fits} fits, {wrong:d} wrong, {doubted:d} with status 3, {seconds:.0f} s".format(**totals)
    )
    return int(totals["wrong"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
