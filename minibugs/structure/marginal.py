"""Normal unknowns as a block with its solver, and the density with that block integrated out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from minibugs.algebra.expr import ZERO, apply, as_expr
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import LOG_ROOT_TWO_PI, exp
from minibugs.algebra.reach import TooDense
from minibugs.algebra.schedule import schedule
from minibugs.structure.deviations import in_deviations
from minibugs.structure.gaussian import (
    GaussianBlock,
    find_gaussian,
    gaussian_block,
    is_log_normal,
    plates_reading,
    quadratic_of,
)
from minibugs.structure.normal_solvers import Solver, log_volume
from minibugs.structure.renaming import Renaming, substituted
from minibugs.structure.shocks import driven_recursions, in_states
from minibugs.structure.target import Target


@dataclass(frozen=True, eq=False)
class Normals:
    """Unknowns that are normal given the rest, or whose logs are."""

    cells: Ints
    target: Target
    """With states in place of any shocks among them, and perhaps deviations in place of effects."""
    images: Ints
    """The cells that stand for the unknowns in that target."""
    block: GaussianBlock
    sources: Ints
    """The model's cells that those of the block stand for."""

    def _from_logs(self, x: Ints) -> Ints:
        store, values = self.target.store, x.copy()
        if len(logs := np.flatnonzero(is_log_normal(store, self.block.cells))):
            values[logs] = store.define(exp(store.read(x[logs])), len(logs), logs=1)
        return values

    def values_at(self, x: Ints) -> Ints:
        """Cells that hold the unknowns' values, given some that hold the block's x."""
        store, values = self.target.store, self._from_logs(x)
        flow = schedule(store, self.images)
        return Renaming(store, flow, self.block.cells, values).cells(self.images)

    def integrated(self, solver: Solver) -> Target:
        """The marginal density is the joint one at the mean, over the normal's density there.

        That has no cancellation. The joint density is stationary at the mean, so a gradient needs
        no derivative of it.
        """
        store, cells = self.target.store, self.block.cells
        inside, outside = self.target.split(cells)
        mean, pivots = solver.solve(np.full(len(cells), ZERO))
        mean = store.define(apply("held", store.read(mean)), len(cells), stored=True)
        terms = substituted(inside, cells, self._from_logs(mean)).all_terms()
        terms += [log_volume(store, pivots), Term(len(cells), as_expr(LOG_ROOT_TWO_PI))]
        if len(logs := mean[is_log_normal(store, cells)]):
            terms.append(Term(len(logs), store.read(logs)))  # the Jacobian
        return Target(store, outside.plates, [*outside.terms, *terms])


def find_normals(target: Target, cells: Ints, to_integrate: bool = False) -> Normals | None:
    """Among some `normal_unknowns`. Those `to_integrate` have no other unknown below them."""
    store = target.store
    recursions = driven_recursions(target, cells[~is_log_normal(store, cells)])
    while True:
        states, shocks = in_states(target, recursions), join(each.shocks for each in recursions)
        candidates = join([np.setdiff1d(cells, shocks), states.cells])
        found, quadratics = find_gaussian(states.target, candidates, to_integrate)
        is_lost = store.mask(shocks[~store.mask(found)[states.cells]])
        if not is_lost.any():
            break
        recursions = [each for each in recursions if not is_lost[each.shocks].any()]
    if not len(found):
        return None
    own, target = np.setdiff1d(found, states.cells), states.target
    images = join([own, states.shocks])
    sources = join([own, *(each.states for each in recursions)])  # new cells come last
    if to_integrate and (deviations := in_deviations(target, found)):
        target, found, images = *deviations[:2], deviations.renaming.cells(images)
        quadratics = list(filter(None, map(quadratic_of, plates_reading(target, found))))
    try:
        block = gaussian_block(store, found, quadratics)
    except TooDense:
        return None
    return Normals(join([own, shocks]), target, images, block, sources)
