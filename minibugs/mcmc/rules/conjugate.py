"""Unknowns in conjugate pairs: integrated out, or drawn from their full conditionals."""

from __future__ import annotations

from functools import partial

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.catalog.conjugacy import WISHART
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft, Removed
from minibugs.mcmc.updates.direct import DirectDraw, conjugate_draw
from minibugs.structure.centring import LARGEST_VECTOR
from minibugs.structure.collapse import collapse_layers
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.smoothness import markov_blanket, without_gradient


def conjugates(draft: Draft, but: Ints = NO_CELLS) -> list[Conjugate]:
    """Among the unknowns that have no update yet."""
    target, indirect = draft.target, np.flatnonzero(draft.target.read_indirectly())
    blocked = join([indirect, draft.excluded])
    found = (find_conjugate(target, p, draft.store.mask(blocked))[0] for p in draft.unassigned(but))
    return [each for each in found if each]


def remove_closed_forms(draft: Draft) -> None:
    """Unknowns with a closed-form posterior of their own need no chain."""
    for found in conjugates(draft):
        if found.is_closed:
            cells = draft.target.unknowns([found.prior])
            draft.target = draft.target.split(cells)[1]
            title = f"independent {found.family.title} draws"
            draft.removed.append(Removed(cells, title, partial(conjugate_draw, found)))


def remove_conjugate_layers(draft: Draft) -> None:
    title = "conjugate layer, integrated out"
    draft.target, layers = collapse_layers(draft.target, draft.excluded)
    for cells, law in layers[::-1]:
        draft.removed.append(Removed(cells, title, partial(DirectDraw, cells, law, title)))


def draw_conjugates(draft: Draft) -> None:
    draft.updates += map(conjugate_draw, conjugates(draft))


def draw_conjugates_unsuited_to_gradient(draft: Draft) -> None:
    """Precision matrices, and whatever is tied to a discrete unknown or has no gradient."""
    target = draft.target
    discrete = target.unknowns(plate for plate in target.priors if plate.law.space.discrete)
    wanted = [without_gradient(target), markov_blanket(target, discrete)]
    for plate in target.priors:
        is_matrix = plate.distribution in WISHART.priors
        if is_matrix and (
            draft.strategy is not Strategy.CAREFUL or plate.shape[0] > LARGEST_VECTOR
        ):
            wanted.append(plate.cells)
    others = np.setdiff1d(target.unknowns(), join(wanted))
    draft.updates += map(conjugate_draw, conjugates(draft, but=others))
