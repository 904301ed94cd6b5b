"""Where a conjugate family's kernel peaks: the MLE for statistics, the mode for hyperparameters."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.algebra.routines import INVERSE, LOG_DETERMINANT
from minibugs.algebra.views import View
from minibugs.catalog import conjugacy
from minibugs.structure.conjugate import Conjugate


def prior_numbers(found: Conjugate) -> list[Floats]:
    """The fixed hyperparameters, each in the shape of the prior's cells."""
    cells = found.prior.cells
    return [
        found.store.low[value.cells()]
        if isinstance(value, View)
        else np.broadcast_to(value.column(len(cells))[:, None], cells.shape)
        for value in found.hyperparameters
    ]


def beyond_flat(family: conjugacy.Family, hyperparameters: Sequence[Floats]) -> list[Floats]:
    """The statistics that would lead from a flat prior to these hyperparameters."""
    side = math.isqrt(hyperparameters[0].shape[-1])
    flat = {
        conjugacy.BETA: (1, 1),
        conjugacy.GAMMA: (1, 0),
        conjugacy.DIRICHLET: (1,),
        conjugacy.WISHART: (0, side + 1),
    }
    offsets = flat.get(family, (0, 0))
    return [value - offset for value, offset in zip(hyperparameters, offsets, strict=True)]


def peak(family: conjugacy.Family, statistics: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The position and its standard error, for each line of cells. NaN means no single peak."""
    first, last = statistics[0], statistics[-1]
    with np.errstate(all="ignore"):
        if family is conjugacy.NORMAL:
            return first / last, last**-0.5
        if family is conjugacy.GAMMA:
            return np.maximum(first, 0) / last, np.sqrt(first) / last
        if family is conjugacy.WISHART:
            return _wishart_peak(first, last[:, :1])
        parts = np.concatenate(statistics, axis=1)
        total = np.maximum(parts, 0).sum(axis=1, keepdims=True)
        is_one_point = (total > 0) | ((parts < 0).sum(axis=1, keepdims=True) == parts.shape[1] - 1)
        share = np.where(
            total > 0, np.maximum(first, 0) / total, np.where(is_one_point, first == 0, np.nan)
        )
        return share, np.sqrt(share * (1 - share) / total)


def _wishart_peak(scatter: Floats, count: Floats) -> tuple[Floats, Floats]:
    side = math.isqrt(scatter.shape[1])
    proper = np.isfinite(LOG_DETERMINANT.evaluate(scatter)) & (count > 0)
    estimate = np.where(proper, count * INVERSE.evaluate(scatter), np.nan)
    diagonal = estimate[:, :: side + 1]
    products = (diagonal[:, :, None] * diagonal[:, None, :]).reshape(estimate.shape)
    return estimate, np.sqrt((estimate**2 + products) / count)


def experience(family: conjugacy.Family, hyperparameters: Sequence[Floats]) -> Floats | None:
    """For each row, the number of cases that its hyperparameters are worth."""
    if family not in (conjugacy.BETA, conjugacy.DIRICHLET):
        return None
    return np.asarray(np.concatenate(hyperparameters, axis=1).sum(axis=1))


def mean_of(family: conjugacy.Family, hyperparameters: Sequence[Floats]) -> Floats:
    """The kernel's peak without the flat prior taken off is, in all five families, the mean."""
    return peak(family, hyperparameters)[0]
