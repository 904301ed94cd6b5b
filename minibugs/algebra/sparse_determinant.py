"""The log determinant of a matrix that is mostly zeros, such as a CAR model's D - rho W."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.routines import LARGE_SIDE, LOG_DETERMINANT, Routine
from minibugs.algebra.sparse_cholesky import symbolic_cholesky
from minibugs.algebra.sparse_normal import SparseNormal
from minibugs.algebra.views import View, nonzero_positions

_MOST_FILLED = 0.25
"""The share of nonzero entries, and of a dense factor's work, beyond which LAPACK is as fast."""


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """The routine's argument holds the entries at these positions."""

    positions: Ints
    checks: Ints
    """For each entry: the places of its mirror image, and of the two diagonal entries."""
    normal: SparseNormal

    def log_determinants(self, entries: Floats) -> Floats:
        matrix, results = np.zeros((1, self.normal.size**2)), np.empty((len(entries), 1))
        for result, own in zip(results, entries, strict=True):
            matrix[0, self.positions] = own
            result[:] = LOG_DETERMINANT.evaluate(matrix)[0]
        return results


def sparse_log_determinant(matrix: View) -> Expr | None:
    """What LOG_DETERMINANT gives, or None unless the data's zeros save most of its work."""
    side = math.isqrt(matrix.size)
    if side < LARGE_SIDE or matrix.is_fixed:
        return None
    nonzero = nonzero_positions(matrix)
    if len(nonzero) > _MOST_FILLED * matrix.size:
        return None
    if not (routine := _routine(side, nonzero.astype(np.int64).tobytes())):
        return None
    return matrix.select(routine.tables.positions).apply(routine, ()).item(0)


@lru_cache(maxsize=4)
def _routine(side: int, nonzero: bytes) -> Routine | None:
    """Each plan writes its density anew, and so the analysis of a pattern is kept."""
    i, j = np.divmod(np.frombuffer(nonzero, np.int64), side)
    positions = np.unique(join([i * side + j, j * side + i, np.arange(side) * (side + 1)]))
    i, j = np.divmod(positions, side)
    if not (plan := symbolic_cholesky(side, i, j, _MOST_FILLED * side**3 / 6)):
        return None
    ends = np.argsort(plan.order)[[i, j]]
    place = plan.entry(ends.max(axis=0), ends.min(axis=0))
    normal = SparseNormal(plan, np.arange(len(i) + 1), place, np.where(i == j, 1, 0.5))
    checks = np.searchsorted(positions, np.c_[j * side + i, i * (side + 1), j * (side + 1)])
    tables = SparseMatrix(positions, np.asarray(checks), normal)
    return Routine(
        "sparse_log_determinant", tables.log_determinants, cost=lambda _: normal.cost, tables=tables
    )
