"""Which plan a model's structure suggests, before any draw."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.structure.conjugate import find_conjugate
from minibugs.structure.gaussian import find_gaussian
from minibugs.structure.target import Target


def suggested_strategy(target: Target) -> Strategy:
    """Conjugate draws win where they cover nearly everything and no discrete unknown slows them."""
    indirect = np.flatnonzero(target.read_indirectly())
    continuous = [plate for plate in target.priors if not plate.law.space.discrete]
    found = (find_conjugate(target, plate, target.store.mask(indirect))[0] for plate in continuous)
    covered = target.unknowns([each.prior for each in found if each])
    cells, gaussian = target.unknowns(continuous), find_gaussian(target)[0]
    left = len(np.setdiff1d(cells, join([covered, gaussian])))
    if latent := len(target.unknowns()) - len(cells):
        is_wide = len(cells) > tuning.MANY_PARAMETERS or latent <= tuning.FEW_LATENT
        return Strategy.CONJUGATE if is_wide and not left else Strategy.GRADIENT
    few_left = left <= tuning.FEW_LEFT_TO_SLICES and len(gaussian) > 2 * left
    return Strategy.CONJUGATE if few_left or not left else Strategy.GRADIENT
