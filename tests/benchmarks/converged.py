"""The CPU seconds to a converged answer, beside JAGS, on the textbook and field models.

minibugs runs at its defaults, with no initial values and an empty cache. JAGS runs one chain from
the case's initial values, and its sampling time is scaled to the same least ESS of 1,000. It runs
with and without its glm module, and the better figure stands.
"""

import argparse
import json
import resource
import tempfile
from pathlib import Path
from statistics import geometric_mean

import field_models
import numpy as np
import textbook_models
from harness import MINIBUGS, ess, run_jags, timed, write_case

GOAL, ROUGH = 1000, 30


def with_cpu(function, *arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = function(*arguments)
    return result, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def default_run(case, seed):
    with tempfile.TemporaryDirectory() as folder:
        write_case(case, Path(folder))
        call = f"run model.bug --data data.R --seed {seed} --format json".split()
        call += [word for name in case.monitor for word in ("--monitor", name)]
        done = timed(["env", f"MINIBUGS_CACHE={folder}/cache", *MINIBUGS, *call], folder)
        return json.loads(done.output)["summary"]


def projected_jags(case, glm, seed):
    """Its CPU seconds to the goal, its least ESS, and its draws."""
    run, seconds = with_cpu(run_jags, case, glm, seed)
    draws = {name: chain for name, chain in run.draws.items() if chain.std()}
    least = min(map(ess, draws.values()))
    drawing = seconds * run.sampling / run.whole * case.draws / (case.burnin + case.draws)
    return seconds + drawing * (GOAL / least - 1), least, draws


def largest_gap(summary, draws):
    """Between the two programs' means, in standard errors."""
    return max(
        abs(row["mean"] - x.mean()) / np.hypot(row["mcse"] or 0, row["sd"] / ess(x) ** 0.5)
        for row, x in ((summary[name], x) for name, x in draws.items())
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: the textbook models")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    options, ratios = parser.parse_args(), []
    known = {make.__name__: make for make in (*textbook_models.CASES, *field_models.CASES)}
    print("| Model | JAGS, s | minibugs, s | Ratio | Gap |\n" + "|---" * 5 + "|")
    for make in [known[name] for name in options.names] or textbook_models.CASES:
        case = make(np.random.default_rng(options.seed), options.scale)
        summary, ours = with_cpu(default_run, case, options.seed)
        runs = [projected_jags(case, glm, options.seed) for glm in (False, True)]
        theirs, least, draws = min(runs, key=lambda run: run[0])
        ratios.append(theirs / ours)
        about = "about " if least < ROUGH else ""
        print(
            f"| {make.__name__} | {about}{theirs:,.0f} | {ours:.1f} | {ratios[-1]:,.0f}x "
            f"| {largest_gap(summary, draws):.1f} |",
            flush=True,
        )
    print(f"| geometric mean | | | {geometric_mean(ratios):.0f}x | |")


if __name__ == "__main__":
    main()
