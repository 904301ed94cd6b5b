"""Which normal unknowns it pays to integrate out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Ints, distinct, join
from minibugs.algebra.nodes import Link
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.schedule import schedule
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.continuous import FLAT
from minibugs.catalog.matrices import diagonal
from minibugs.catalog.multivariate import MULTINORMAL_COVARIANCE
from minibugs.structure.gaussian import GaussianBlock, normal_unknowns
from minibugs.structure.marginal import Normals, find_normals
from minibugs.structure.normal_solvers import (
    LARGEST_GROUP,
    GroupSolver,
    Solver,
    group_solver,
    solver_for,
)
from minibugs.structure.smoothness import without_gradient
from minibugs.structure.target import Target

VAGUE = 0.005
"""A prior precision. An unknown with less may be one that nothing identifies, and the matrix then
too near to singular for a determinant. NUTS does well on a few such unknowns."""
_MOST_SHARED = 40
"""Coefficients that are left to NUTS, so that the effects fall into small groups."""
_PRODUCTS_FOR_EACH = 100
"""With more terms in Q and h for each unknown, the data are so many that NUTS needs no help."""
_GROUPS_OF_A_SUBJECT = 4
"""An unknown that more groups read is shared, and is not one subject's own."""
_MOST_SWEEP_WORK = 3e7
"""For all the indicators in turn, each of which solves the block anew."""


class NormalIntegral(NamedTuple):
    normals: Normals
    solver: Solver


def worth_integrating(target: Target, excluded: Ints) -> NormalIntegral | None:
    """Effects, states or coefficients with only normal data below them."""
    if not len(cells := normal_unknowns(target, excluded)):
        return None
    singles = join([_discrete(target), excluded, without_gradient(target)])
    return (
        _effects(target, np.setdiff1d(cells, _vague(target)), singles)
        or under_indicators(target, cells)
        or _coefficients(target, cells, singles)
    )


def _effects(target: Target, cells: Ints, singles: Ints) -> NormalIntegral | None:
    """`singles` are updated one at a time, and each such update solves anew what it touches."""
    store = target.store
    if not (normals := find_normals(target, cells, to_integrate=True)):
        return None
    groups = group_solver(store, normals.block)
    if not groups and len(shared := normals.sources[_shared_by_groups(normals.block)]):
        fewer = find_normals(target, np.setdiff1d(cells, shared), to_integrate=True)
        if fewer and (groups := group_solver(store, fewer.block)):
            normals = fewer
    if not _is_worth_it(normals.block):
        return None
    if len(singles := _read_among(store, normals.block.entries.factor, singles)):
        return NormalIntegral(normals, groups) if groups and _are_local(groups, singles) else None
    solver = groups or solver_for(store, normals.block)
    return NormalIntegral(normals, solver) if solver else None


def _coefficients(target: Target, cells: Ints, singles: Ints) -> NormalIntegral | None:
    """A few with vague priors, if the data identify them."""
    store = target.store
    if not (normals := find_normals(target, np.setdiff1d(cells, _flat(target)), to_integrate=True)):
        return None
    block = normals.block
    if len(block.cells) > _MOST_SHARED or len(_read_among(store, block.entries.factor, singles)):
        return None
    solver = solver_for(store, block)
    is_sound = _is_worth_it(block) and _is_identified(store, block)
    return NormalIntegral(normals, solver) if solver and is_sound else None


def _is_worth_it(block: GaussianBlock) -> bool:
    size = len(block.cells)
    return size > 1 and len(block.entries.row) <= size * (_PRODUCTS_FOR_EACH + 2 * size)


def _is_identified(store: Store, block: GaussianBlock) -> bool:
    """Whether Q is far from singular, with large and arbitrary values for what is unknown in it."""
    size, (row, column, coefficient, factor) = len(block.cells), block.precision
    values = np.where(store.kind[factor] == Kind.FIXED, 1, 1e8 * (2 + np.sin(factor)))
    matrix = np.zeros((size, size))
    np.add.at(matrix, (row, column), coefficient * values)
    units = np.abs(np.diag(matrix)) ** -0.5
    return bool(np.linalg.cond((matrix + np.tril(matrix, -1).T) * np.outer(units, units)) < 1e8)


def _are_local(groups: GroupSolver, singles: Ints) -> bool:
    """Whether each is one subject's, as a class is: it touches a few groups, and no other does."""
    store, entries = groups.store, groups.block.entries
    try:
        reach = Reach(schedule(store, entries.factor), store.size, singles)
        entry, single = reach.of([Link(entries.factor[:, None])])
    except TooDense:
        return False
    group, single = np.divmod(
        distinct(groups.group[entries.column[entry]] * len(singles) + single), len(singles)
    )
    return bool(np.bincount(group).max() == 1 and np.bincount(single).max() <= _GROUPS_OF_A_SUBJECT)


def under_indicators(target: Target, cells: Ints) -> NormalIntegral | None:
    """Coefficients that indicators switch on, or whose priors they choose.

    Given its coefficient an indicator hardly ever changes, but on the marginal it moves freely
    (Smith and Kohn 1996).
    """
    if not len(discrete := _discrete(target)):
        return None
    store = target.store
    if not (normals := find_normals(target, np.setdiff1d(cells, _flat(target)), to_integrate=True)):
        return None
    block = normals.block
    indicators = _read_among(store, block.precision.factor, discrete)
    are_all = len(indicators) == len(_read_among(store, block.entries.factor, discrete))
    if not (are_all and 0 < len(indicators) <= len(block.cells)):
        return None
    solver = solver_for(store, block)
    is_affordable = solver and len(indicators) * solver.cost < _MOST_SWEEP_WORK
    return NormalIntegral(normals, solver) if solver and is_affordable else None


def _discrete(target: Target) -> Ints:
    return target.unknowns(plate for plate in target.priors if plate.law.space.discrete)


def _read_among(store: Store, read: Ints, cells: Ints) -> Ints:
    return cells[schedule(store, read).upstream(store.mask(read))[cells]]


def _flat(target: Target) -> Ints:
    return join(plate.cells for plate in target.priors if plate.distribution is FLAT)


def _vague(target: Target) -> Ints:
    """Those of the normal unknowns whose priors are flat, or nearly."""
    found = [_flat(target)]
    for plate in (plate for plate in target.priors if len(plate.law.parameters) == 2):
        store, spread = plate.law.store, plate.law.parameters[1]
        if isinstance(spread, Expr):
            found.append(plate.cells[store.known([spread], plate.rows)[0] < VAGUE])
        elif len(spread.shape) == 2 and spread.is_fixed:
            values = store.low[diagonal(spread).cells()]
            precisions = 1 / values if plate.distribution is MULTINORMAL_COVARIANCE else values
            found.append(plate.cells[(precisions < VAGUE).any(axis=1)])
    return join(found)


def _shared_by_groups(block: GaussianBlock) -> Ints:
    """The places of the few unknowns that are linked to many others, if there are such."""
    size, precision = len(block.cells), block.precision
    pairs = np.unique(precision.row * size + precision.column)
    degree = np.bincount(join(np.divmod(pairs, size)), minlength=size) - 2
    shared = np.flatnonzero(degree >= LARGEST_GROUP)
    return shared if len(shared) <= min(_MOST_SHARED, size / 4) else shared[:0]
