"""Continuous unknowns that NUTS moves together, given all the others."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.density.log_density import LogDensity
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.rules.single_site import slices
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.nuts import Nuts
from minibugs.mcmc.updates.unconstrained import Unconstrained
from minibugs.structure.smoothness import in_step_functions, without_gradient

_WITH_SLICES = (Strategy.CAREFUL, Strategy.TEMPERED)


def move_along_gradient(draft: Draft) -> None:
    target, strategy = draft.target, draft.strategy
    unsuited, stepped = [draft.reserved, without_gradient(target)], in_step_functions(target)
    if strategy is Strategy.GUARDED:
        unsuited.append(stepped)
    priors = [plate for plate in draft.unassigned(join(unsuited)) if not plate.law.space.discrete]
    if not priors:
        return
    if strategy is Strategy.GRADIENT and np.isin(target.unknowns(priors), stepped).any():
        draft.rivals.append(Strategy.GUARDED)
    density = draft.density = LogDensity(target, priors, relative=strategy is not Strategy.CENTRED)
    parts: list[Update] = []
    if len(density.coordinates):
        is_careful = strategy is Strategy.CAREFUL
        parts.append(Nuts(density, tuning.CAREFUL_ACCEPTANCE if is_careful else tuning.ACCEPTANCE))
    if strategy in _WITH_SLICES:
        parts += slices(density.chart, draft.mutual)
    draft.updates.append(Unconstrained(density, parts))
