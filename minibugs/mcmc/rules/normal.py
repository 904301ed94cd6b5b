"""Unknowns that are jointly normal given the rest: integrated out, or drawn together."""

from __future__ import annotations

from functools import partial

import numpy as np

from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.rules.conjugate import conjugates
from minibugs.mcmc.updates.gaussian import GaussianDraw
from minibugs.structure.gaussian import normal_unknowns
from minibugs.structure.integrable import under_indicators, worth_integrating
from minibugs.structure.marginal import find_normals
from minibugs.structure.normal_solvers import solver_for


def remove_normal_block(draft: Draft) -> None:
    """Where variances differ by a factor of 1e13, rounding can spoil the marginal density of a
    chain. So the plans that mend divergences integrate out only what indicators need."""
    target = draft.target
    if draft.strategy in (Strategy.CAREFUL, Strategy.CENTRED):
        found = under_indicators(target, normal_unknowns(target, draft.excluded))
    else:
        found = worth_integrating(target, draft.excluded)
    if found:
        (normals, solver), title = found, "normal, so integrated out"
        draft.target = normals.integrated(solver)
        draw = partial(GaussianDraw, normals, solver, title)
        draft.removed.append(Removed(normals.cells, title, draw))


def draw_normal_blocks(draft: Draft) -> None:
    """There are several where they multiply each other, as scores and loadings do."""
    target, store = draft.target, draft.store
    while normals := find_normals(target, normal_unknowns(target, draft.excluded)):
        cells, block = normals.cells, normals.block
        if len(cells) == 1 and any(np.isin(cells, c.prior.cells).all() for c in conjugates(draft)):
            return
        if not (solver := solver_for(store, block)):
            return
        draft.updates.append(GaussianDraw(normals, solver))
