"""Effective draws a second beside JAGS, one chain each, on the models of field_models.py.

JAGS runs with and without its glm module, and the better figure stands.
"""

import argparse
from statistics import geometric_mean

import numpy as np
from field_models import CASES
from harness import compared, run_jags, run_minibugs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    options, ratios = parser.parse_args(), []
    print(
        "| Model | JAGS, s | minibugs, s | JAGS ESS/s | minibugs ESS/s | Sampling | Whole process | Gap |"
    )
    print("|---" * 8 + "|")
    for make in (make for make in CASES if make.__name__ in (options.names or [make.__name__])):
        case = make(np.random.default_rng(options.seed), options.scale)
        ours = run_minibugs(case, options.seed)
        results = [compared(ours, run_jags(case, glm, options.seed)) for glm in (False, True)]
        ours, jags, gap = max(results, key=lambda result: result[1].ess / result[1].sampling)
        whole = max(run.ess / run.whole for _, run, _ in results)
        speeds = jags.ess / jags.sampling, ours.ess / ours.sampling
        ratios.append((speeds[1] / speeds[0], ours.ess / ours.whole / whole))
        print(
            f"| {make.__name__} | {jags.whole:.1f} | {ours.whole:.1f} | {speeds[0]:,.1f} "
            f"| {speeds[1]:,.0f} | {ratios[-1][0]:,.0f}x | {ratios[-1][1]:,.1f}x | {gap:.1f} |",
            flush=True,
        )
    sampling, whole = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| geometric mean | | | | | {sampling:.0f}x | {whole:.0f}x | |")


if __name__ == "__main__":
    main()
