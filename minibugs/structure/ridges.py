"""Coefficients whose posterior may be a narrow ridge, which the usual coordinates would bend.

Where the data cover only the foot of a curve, its height and its rate make up for each other along
a hyperbola. Given the rate, the height is a coefficient of a linear regression. So its coordinate
is its distance from the least-squares fit, in standard errors, as in variable projection (Golub and
Pereyra 1973).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Expr, as_expr
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.catalog.continuous import FLAT, NORMAL, UNIFORM
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.structure.gaussian import (
    GaussianBlock,
    Quadratic,
    find_gaussian,
    gaussian_block,
    quadratic_of,
)
from minibugs.structure.linear import Products
from minibugs.structure.renaming import substituted
from minibugs.structure.target import Target, has_parents

_MOST_COEFFICIENTS = 12
"""Each gradient sums the products of all their pairs, over the data."""
_FLAT_PRECISION, _RIDGE = 1e-12, 1e-9
"""Only coordinates rest on the regression, so these may keep it solvable at no risk."""


def is_bounded_coefficient(plate: Plate) -> bool:
    """Whether its prior is uniform around 0. Beside a covariate that is not centred, the posterior
    is then a ridge from one bound to the other."""
    if plate.distribution is not UNIFORM or has_parents(plate):
        return False
    low, high = plate.law.bounds()
    return low.facts.high < 0 < high.facts.low


def may_have_ridges(target: Target) -> bool:
    return any(map(is_bounded_coefficient, target.priors)) or bool(_as_normal_regression(target))


def _as_normal_regression(target: Target) -> list[Plate]:
    """The observations, with normal errors in place of any like them. None under random effects."""
    if any(map(has_parents, target.priors)):
        return []
    found = []
    for plate in target.plates:
        law, near_normal = plate.law, plate.distribution.near_normal
        if plate.observed and near_normal and not plate.shape and not law.is_bounded:
            if law.support()[0].equals(-np.inf):
                normal = Law(NORMAL, near_normal(*law.parameters), law.store, law.rows)
                found.append(replace(plate, law=normal))
            elif quadratic_of(plate):
                found.append(plate)
    return found


def _rough_prior(plate: Plate) -> Floats:
    """For each row, the mean and the precision."""
    law = plate.law
    moments: tuple[Expr, Expr] = as_expr(0), as_expr(_FLAT_PRECISION)
    if plate.distribution is NORMAL:
        moments = law.scalar(0), law.scalar(1)
    elif plate.distribution is UNIFORM:
        low, high = law.bounds()
        moments = (low + high) / 2, 12 / (high - low) ** 2
    return np.column_stack([each.column(plate.rows) for each in moments])


def _linear_in(regression: Target, cells: Ints) -> tuple[Mask, Ints, list[Quadratic]]:
    """Which of the cells it is jointly linear in, unbounded cells that stand for them all, and its
    residuals in terms of those."""
    store = regression.store
    variables = store.variables(len(cells), REAL)
    regression = substituted(regression, cells, variables)
    is_read = regression.flow.upstream(store.mask(regression.cells_read()))
    found, quadratics = find_gaussian(regression, variables[is_read[variables]])
    return np.isin(variables, found), variables, quadratics


def linear_coefficients(target: Target, moving: Ints) -> GaussianBlock | None:
    """Those of the cells in which the regression is linear, with roughly their conditional."""
    store, observations = target.store, _as_normal_regression(target)
    priors = [
        plate
        for plate in target.priors
        if plate.distribution in (NORMAL, UNIFORM, FLAT) and np.isin(plate.cells, moving).all()
    ]
    if not (observations and priors):
        return None
    cells = join(plate.cells for plate in priors)
    is_linear = _linear_in(Target(store, observations), cells)[0]
    if not 0 < (size := int(is_linear.sum())) <= _MOST_COEFFICIENTS:
        return None
    _, variables, quadratics = _linear_in(Target(store, observations), cells[is_linear])
    entries = gaussian_block(store, variables, quadratics).entries
    mean, precision = np.vstack([_rough_prior(plate) for plate in priors])[is_linear].T
    every, one = np.arange(size), np.full(size, int(store.constant(1.0)))
    widened = entries.coefficient * (1 + _RIDGE * (entries.row == entries.column))
    parts = [
        entries._replace(coefficient=widened),
        Products(every, every, precision, one),
        Products(np.full(size, size), every, -precision * mean, one),
    ]
    return GaussianBlock(cells[is_linear], Products.joined(parts))
