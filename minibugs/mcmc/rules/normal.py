"""Unknowns that are jointly normal given the rest."""

from __future__ import annotations

import numpy as np

from minibugs.mcmc.plan import Draft
from minibugs.mcmc.rules.conjugate import conjugates
from minibugs.mcmc.updates.gaussian import gaussian_draw
from minibugs.structure.gaussian import find_gaussian, gaussian_block


def draw_normal_block(draft: Draft) -> None:
    cells, quadratics = find_gaussian(draft.target, draft.excluded)
    if not len(cells):
        return
    if len(cells) == 1 and any(np.isin(cells, c.prior.cells).all() for c in conjugates(draft)):
        return
    if update := gaussian_draw(draft.store, gaussian_block(draft.store, cells, quadratics)):
        draft.updates.append(update)
