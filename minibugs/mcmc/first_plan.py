"""Which plan a model's structure suggests, before any draw."""

from __future__ import annotations

from collections import Counter

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import NO_CELLS, Ints, Mask, join
from minibugs.algebra.nodes import links_of, touching
from minibugs.graph.model import Plate
from minibugs.mcmc import tuning
from minibugs.mcmc.options import Strategy
from minibugs.structure.conjugate import find_conjugate
from minibugs.structure.gaussian import find_gaussian, normal_unknowns
from minibugs.structure.integrable import under_indicators
from minibugs.structure.smoothness import in_step_functions
from minibugs.structure.target import Target


def suggested_strategy(target: Target) -> Strategy:
    """Conjugate draws win where they cover nearly everything, and nothing is known to slow them."""
    target = target.on(target.store.copy())  # the cells that looking adds are not kept
    indirect = np.flatnonzero(target.read_indirectly())
    continuous = [plate for plate in target.priors if not plate.law.space.discrete]
    found = (find_conjugate(target, plate, target.store.mask(indirect))[0] for plate in continuous)
    covered = target.unknowns([each.prior for each in found if each])
    cells, normals = target.unknowns(continuous), normal_unknowns(target)
    block = find_gaussian(target, normals)[0]
    stepped = np.intersect1d(cells, in_step_functions(target))
    sliced = stepped if len(stepped) > tuning.MANY_STEPPED else NO_CELLS
    left = len(np.setdiff1d(cells, join([covered, block, sliced])))
    if latent := len(target.unknowns()) - len(cells):
        is_wide = len(cells) > tuning.MANY_PARAMETERS or latent <= tuning.FEW_LATENT
        is_gibbs = is_wide and not left and not under_indicators(target, block)
    else:
        few_left = not left or (left <= tuning.FEW_LEFT_TO_SLICES and len(block) > 2 * left)
        is_gibbs = few_left and not _is_tied_to_others(target, block, sliced)
    return Strategy.CONJUGATE if is_gibbs else Strategy.GRADIENT


def _is_tied_to_others(target: Target, block: Ints, sliced: Ints) -> bool:
    """Whether Gibbs sampling of a normal block, and of the other unknowns given it, is slow.

    So it is for a loading or a slope, and for the variance of effects that the data say little
    about (Papaspiliopoulos, Roberts and Sköld 2007).
    """
    if not len(block):
        return False
    inside, is_member = target.split(block)[0], target.store.mask(block)
    plates = [plate for plate in inside.plates if len(plate.law.parameters) == 2]
    others = np.setdiff1d(target.unknowns(), join([block, sliced]))
    if _read_by(target, plates, 0)[others].any():
        return True
    data = [plate for plate in plates if plate.observed]
    variances = others[~_read_by(target, data, 1)[others]]
    groups, effects = Counter[str](), 0
    for plate in plates:
        if is_member[plate.cells].any() and _read_by(target, [plate], 1)[variances].any():
            if touching(plate.links, plate.rows, target.store.mask(plate.cells)).any():
                return True
            groups[plate.relation.target.name] += plate.rows
            effects += plate.cells.size
    observations = sum(p.cells.size if p.weight is None else p.weight.sum() for p in data)
    are_many = effects * tuning.DATA_FOR_AN_EFFECT > observations
    return bool(groups) and bool(are_many or min(groups.values()) <= tuning.FEW_GROUPS)


def _read_by(target: Target, plates: list[Plate], position: int) -> Mask:
    """The cells that one parameter of the plates depends on."""
    read = []
    for plate in plates:
        value = plate.law.parameters[position]
        links = links_of([value], plate.rows) if isinstance(value, Expr) else value.links
        read += [link.cells() for link in links]
    return target.flow.upstream(target.store.mask(join(read)))
