"""Coordinates for a long normal vector under any likelihood, such as a Gaussian process."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.facts import POSITIVE, REAL
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Term, touching
from minibugs.algebra.reach import TooDense
from minibugs.graph.model import Plate
from minibugs.structure.centring import Centring, LikelihoodBelow, limited_pull
from minibugs.structure.gaussian import NORMAL_VECTORS, GaussianBlock, gaussian_block, quadratic_of
from minibugs.structure.linear import Products
from minibugs.structure.normal_solvers import Solver, log_volume, solver_for
from minibugs.structure.target import Target

_MOST_WORK = 6e8
"""That of a dense vector of 1,500, whose own density costs as much."""


class BlockCentring(Centring):
    """x = m + L'^-1 z, where m and LL' are the mean and precision of the prior times a normal
    approximation to the likelihood (Christensen, Roberts and Sköld 2006).

    That approximation has a learned weight and pull for each element.
    """

    def __init__(
        self, target: Target, cells: Ints, solver: Solver, weight: Ints, pull: Ints
    ) -> None:
        store, self.cells, self._solver = target.store, cells, solver
        self.weight, self.pull = weight, pull
        inside, is_own = target.split(cells)[0], store.mask(cells)
        below = [part for p in inside.plates for part in p.where(~is_own[p.cells[:, 0]])]
        terms = Target(store, below, inside.terms).all_terms()
        self.likelihood = LikelihoodBelow(terms, cells, store.variables(len(cells), REAL))
        self.observed = join([cells, self.likelihood.slopes])

    def placed_at(self, coordinates: Ints) -> tuple[Ints, Term, Ints]:
        """Cells with x, the log Jacobian, and cells with the z of the unknowns' present values."""
        self.coordinates, solver = coordinates, self._solver
        values, pivots = solver.solve(coordinates)
        return values, log_volume(solver.store, pivots), solver.standardise(self.cells)

    def refit(
        self, weight: Floats, pull: Floats, observed: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """For a normal likelihood the slope is -weight * x plus a constant. The ratio of their sds
        is less misled than a regression where x is confounded, as with an intercept."""
        x, likelihood_slopes = np.split(observed, 2, axis=1)
        weight = likelihood_slopes.std(axis=0) / x.std(axis=0)
        return weight, limited_pull(weight, x, likelihood_slopes.mean(axis=0))


def block_centring(target: Target, plate: Plate) -> BlockCentring | None:
    """For normal vectors that do not depend on one another."""
    store, cells = target.store, plate.cells.T.ravel()
    is_plain = not (plate.absorbed or plate.is_partly_given or plate.law.is_bounded)
    if plate.distribution not in NORMAL_VECTORS or not is_plain:
        return None
    if touching(plate.links, plate.rows, target.flow.downstream(store.mask(cells))).any():
        return None
    quadratic, size = quadratic_of(plate), len(cells)
    assert quadratic is not None
    try:
        prior = gaussian_block(store, cells, [quadratic])
    except TooDense:
        return None
    weight, pull = store.variables(size, POSITIVE), store.variables(size, REAL)
    every, ones = np.arange(size), np.ones(size)
    weights = Products(every, every, ones, weight)
    pulls = Products(np.full(size, size), every, -ones, pull)
    block = GaussianBlock(cells, Products.joined([prior.entries, weights, pulls]))
    solver = solver_for(store, block, _MOST_WORK)
    return BlockCentring(target, cells, solver, weight, pull) if solver else None
