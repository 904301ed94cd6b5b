"""Runs many everyday models at default settings, and counts wrong answers and refusals.

PYTHONPATH=tests python -m random_models.everyday_campaign --count 1000
"""

import argparse
import traceback
from collections import Counter

from loky import ProcessPoolExecutor
from random_models.everyday_checks import Verdict, check_everyday_model

MOST_REFUSED = 0.02


def checked(seed):
    try:
        return check_everyday_model(seed, max_time=20)
    except Exception:
        return Verdict("error", [], [traceback.format_exc(limit=-2)], 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first model's seed")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    runs, refused, wrong, seconds = Counter(), Counter(), Counter(), Counter()
    with ProcessPoolExecutor(options.workers, env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
        for seed, verdict in zip(seeds, pool.map(checked, seeds), strict=True):
            family = verdict.family
            runs[family] += 1
            seconds[family] += verdict.seconds
            refused[family] += bool(verdict.problems)
            wrong[family] += bool(verdict.faults and not verdict.problems)
            if verdict.faults or verdict.problems:
                print(f"model {seed}, {family}:", *verdict.faults, *verdict.problems, flush=True)
    for family, count in sorted(runs.items()):
        print(
            f"{family:14}{count:5} runs{wrong[family]:4} wrong{refused[family]:4} with status 3"
            f"{seconds[family] / count:6.2f} s each"
        )
    return int(wrong.total() > 0 or refused.total() > MOST_REFUSED * len(seeds))


if __name__ == "__main__":
    raise SystemExit(main())
