"""The indicators of variable selection, with their coefficients."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft
from minibugs.mcmc.updates.selection import Selection
from minibugs.structure.switches import find_switches


def reserve_indicators(draft: Draft) -> None:
    """Summed out, an indicator would leave its coefficient a narrow peak on a wide plateau."""
    if draft.strategy in (Strategy.SLICE, Strategy.TEMPERED):
        return
    if switches := find_switches(draft.target, draft.reserved):
        draft.indicators = switches.indicators
        draft.reserved = join([draft.reserved, switches.indicators])


def jump_between_models(draft: Draft) -> None:
    """Unless a rewrite has integrated the coefficients out."""
    if len(draft.indicators):
        is_discrete = draft.store.is_whole(unknowns := draft.target.unknowns())
        others = np.setdiff1d(join([draft.excluded, unknowns[is_discrete]]), draft.indicators)
        if switches := find_switches(draft.target, others):
            draft.updates.append(Selection(draft.target, switches))
