"""Checks many random models, and tests the ranks of the true values for each kind of update.

PYTHONPATH=tests python -m random_models.campaign --count 2000
"""

import argparse
import traceback
from collections import Counter, defaultdict

from loky import ProcessPoolExecutor
from random_models.checks import Outcome, check_model
from scipy.stats import kstest


def checked(seed):
    try:
        return check_model(seed, with_jags=True)
    except Exception:
        return Outcome([traceback.format_exc(limit=-2)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first model's seed")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds, checks, ranks, failed = (
        range(options.first, options.first + options.count),
        Counter(),
        defaultdict(list),
        0,
    )
    with ProcessPoolExecutor(options.workers, env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
        for seed, outcome in zip(seeds, pool.map(checked, seeds), strict=True):
            checks.update(outcome.checks)
            failed += outcome.faults != outcome.excused
            for fault in outcome.faults:
                excuse = " (a run diverged or did not mix)" if fault in outcome.excused else ""
                print(f"model {seed}: {fault}{excuse}", flush=True)
            for title, rank in outcome.ranks.items():
                ranks[title].append(rank)
    for name, count in sorted(checks.items()):
        print(f"{count:6}  {name}")
    p_values = {title: kstest(places, "uniform").pvalue for title, places in sorted(ranks.items())}
    for title, p_value in p_values.items():
        print(f"{len(ranks[title]):6}  ranks under {title}: p = {p_value:.3f}")
    print(f"{failed} of {len(seeds)} models failed")
    return int(failed > 0 or min(p_values.values()) < 0.001 / len(p_values))


if __name__ == "__main__":
    raise SystemExit(main())
