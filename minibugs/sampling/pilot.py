"""Weighs one plan against another, in instructions for each effective draw."""

from __future__ import annotations

import numpy as np

from minibugs.diagnostics import FEWEST_DRAWS, effective_size
from minibugs.sampling.chains import Chains
from minibugs.sampling.convergence import Watch

SWEEPS = 300
_MOST_COLUMNS = 100
_TRUSTED_SIZE = 15
"""A pilot with a smaller ESS cannot see how slow the chains really are."""


def measured_price(chains: Chains, watch: Watch, sweeps: int) -> float:
    columns = watch.columns[:: 1 + len(watch.columns) // _MOST_COLUMNS]
    draws = chains.draw(sweeps)[:, :, columns].transpose(2, 0, 1)
    cost = chains.take_tally(sweeps).cost + chains.sampler.report_cost
    if draws.shape[2] < FEWEST_DRAWS:
        return cost
    with np.errstate(all="ignore"):
        moving = draws[draws.std(axis=(1, 2)) > 0]
        size = float(effective_size(moving).min(initial=np.inf)) if len(moving) else np.inf
    penalty = 3 if size < _TRUSTED_SIZE else 1
    return cost * max(1, penalty * draws.shape[1] * draws.shape[2] / size)


def expected_gradient_price(chains: Chains) -> float:
    size = len(chains.sampler.plan.state)
    return float(8 * size**0.25 * (2 * chains.sampler.density_cost + 10 * size + 600))
