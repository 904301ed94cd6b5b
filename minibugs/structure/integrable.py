"""Which normal unknowns it pays to integrate out."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Store
from minibugs.catalog.continuous import FLAT
from minibugs.catalog.multivariate import MULTINORMAL_COVARIANCE, diagonal
from minibugs.graph.model import Plate
from minibugs.structure.gaussian import GaussianBlock, normal_unknowns
from minibugs.structure.marginal import Normals, find_normals
from minibugs.structure.normal_solvers import LARGEST_GROUP, Solver, group_solver, sparse_solver
from minibugs.structure.smoothness import without_gradient
from minibugs.structure.target import Target

VAGUE = 0.005
"""A prior precision. An unknown with less may be one that nothing identifies, and the matrix then
too near to singular for a determinant. NUTS does well on a few such unknowns."""
_MOST_SHARED = 40
"""Coefficients that are left to NUTS, so that the effects fall into small groups."""
_PRODUCTS_FOR_EACH = 100
"""With more terms in Q and h for each unknown, the data are so many that NUTS needs no help."""
_MOST_SWEEP_WORK = 3e7
"""For all the indicators in turn, each of which solves the block anew."""


def worth_integrating(target: Target, excluded: Ints) -> tuple[Normals, Solver] | None:
    """Effects and states with only normal data below them, or coefficients with indicators."""
    store, cells = target.store, normal_unknowns(target, excluded)
    if not len(cells):
        return None
    if found := under_indicators(target, cells):
        return found
    cells = np.setdiff1d(cells, _vague(target.priors))
    if not (normals := find_normals(target, cells, with_descendants=True)):
        return None
    solver: Solver | None = group_solver(store, normals.block)
    if not solver and len(shared := _shared_by_groups(normals.block)):
        fewer = find_normals(target, np.setdiff1d(cells, shared), with_descendants=True)
        if fewer and (solver := group_solver(store, fewer.block)):
            normals = fewer
    size, entries = len(normals.cells), normals.block.entries
    if size == 1 or len(entries.row) > size * (_PRODUCTS_FOR_EACH + 2 * size):
        return None
    # An unknown that moves by itself would solve the block anew, and could not be summed out.
    single = _read_among(
        store, entries.factor, join([_discrete(target), excluded, without_gradient(target)])
    )
    if len(single):
        return None
    solver = solver or sparse_solver(store, normals.block)
    return (normals, solver) if solver else None


def under_indicators(target: Target, cells: Ints) -> tuple[Normals, Solver] | None:
    """Coefficients that indicators switch on, or whose priors they choose.

    Given its coefficient an indicator hardly ever changes, but on the marginal it moves freely
    (Smith and Kohn 1996).
    """
    if not len(discrete := _discrete(target)):
        return None
    store, flat = target.store, join(p.cells for p in target.priors if p.distribution is FLAT)
    if not (normals := find_normals(target, np.setdiff1d(cells, flat), with_descendants=True)):
        return None
    block = normals.block
    indicators = _read_among(store, block.precision.factor, discrete)
    are_all = len(indicators) == len(_read_among(store, block.entries.factor, discrete))
    if not (are_all and 0 < len(indicators) <= len(block.cells)):
        return None
    solver = group_solver(store, block) or sparse_solver(store, block)
    return (
        (normals, solver) if solver and len(indicators) * solver.cost < _MOST_SWEEP_WORK else None
    )


def _discrete(target: Target) -> Ints:
    return target.unknowns(plate for plate in target.priors if plate.law.space.discrete)


def _read_among(store: Store, read: Ints, cells: Ints) -> Ints:
    return cells[schedule(store, read).upstream(store.mask(read))[cells]]


def _vague(priors: list[Plate]) -> Ints:
    """Those of the normal unknowns whose priors are flat, or nearly."""
    found = [plate.cells for plate in priors if plate.distribution is FLAT]
    for plate in (plate for plate in priors if len(plate.law.parameters) == 2):
        store, spread = plate.law.store, plate.law.parameters[1]
        if isinstance(spread, Expr):
            found.append(plate.cells[store.known([spread], plate.rows)[0] < VAGUE])
        elif len(spread.shape) == 2 and spread.is_fixed:
            values = store.low[diagonal(spread).cells()]
            precisions = 1 / values if plate.distribution is MULTINORMAL_COVARIANCE else values
            found.append(plate.cells[(precisions < VAGUE).any(axis=1)])
    return join(found)


def _shared_by_groups(block: GaussianBlock) -> Ints:
    """The few unknowns that are linked to many others, if there are such."""
    size, precision = len(block.cells), block.precision
    pairs = np.unique(precision.row * size + precision.column)
    degree = np.bincount(join(np.divmod(pairs, size)), minlength=size) - 2
    shared = block.cells[degree >= LARGEST_GROUP]
    return shared if len(shared) <= min(_MOST_SHARED, size / 4) else shared[:0]
