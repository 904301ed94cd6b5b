"""Summarises 4 chains x 5,000 draws x 1,000 quantities, beside arviz-stats."""

import numpy as np
from arviz_stats.base import array_stats
from harness import best_time
from scipy.signal import lfilter

from minibugs.diagnostics import diagnose


def by_arviz(draws):
    x = draws.transpose(2, 0, 1)
    return {
        "rhat": array_stats.rhat(x),
        "ess_bulk": array_stats.ess(x),
        "ess_tail": array_stats.ess(x, method="tail", prob=(0.05, 0.95)),
        "mcse": array_stats.mcse(x),
    }


def main():
    draws = lfilter([1], [1, -0.7], np.random.default_rng(1).normal(size=(4, 5000, 1000)), axis=1)
    theirs, ours = {}, diagnose(draws)
    seconds = (
        best_time(lambda: diagnose(draws)),
        best_time(lambda: theirs.update(by_arviz(draws)), 1),
    )
    gap = max(np.abs(getattr(ours, key) / values - 1).max() for key, values in theirs.items())
    print(
        f"minibugs {seconds[0]:.2f} s, arviz-stats {seconds[1]:.1f} s, largest relative gap {gap:.1g}"
    )


if __name__ == "__main__":
    main()
