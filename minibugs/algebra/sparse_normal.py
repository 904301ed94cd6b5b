"""Routines on the density exp(-x'Qx / 2 + h'x), where Q = LDL' is sparse (Rue and Held 2005)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.routines import Routine
from minibugs.algebra.sparse_cholesky import SymbolicCholesky

LEAST_PIVOT = 1e-13
"""Relative to the diagonal entry. Below it a pivot is rounding error, and all results are NaN."""


@dataclass(frozen=True, eq=False)
class SparseNormal:
    """Q and -h, as a linear function of some inputs. The unknowns are in the plan's order.

    Each `coefficient` times an input is added to the entry at a `place` of the plan.
    """

    plan: SymbolicCholesky
    input_starts: Ints
    """Where the coefficients of each input start."""
    place: Ints
    coefficient: Floats

    @property
    def size(self) -> int:
        return len(self.plan.order)

    @property
    def cost(self) -> float:
        """Roughly the instructions to assemble, factorise and solve."""
        eliminating = (15 + self.plan.operations[:, 3] / 3).sum()
        return float(eliminating + 3 * (len(self.place) + len(self.plan.row)) + 60 * self.size)

    def solving(self) -> Routine:
        """From the inputs and z to x = m + L'^-1 D^(-1/2) z, where m is the mean, and then D."""
        return self._routine("solve_normal", _solved)

    def standardising(self) -> Routine:
        """From the inputs and x to z, and then D."""
        return self._routine("standardise_normal", _standardised)

    def entries(self, inputs: Floats) -> Floats:
        amounts = self.coefficient * inputs.repeat(np.diff(self.input_starts))
        return np.bincount(self.place, amounts, len(self.plan.row)).astype(np.float64)

    def _routine(self, name: str, function: Any) -> Routine:
        evaluate = partial(_evaluate, self, function)
        return Routine(name, evaluate, REAL, cost=lambda _: self.cost, tables=self)


def _solved(factors: Any, shift: Floats, root: Floats, z: Floats) -> Floats:
    return np.asarray(factors.solve(shift + factors.L @ (root * z)))


def _standardised(factors: Any, shift: Floats, root: Floats, x: Floats) -> Floats:
    return np.asarray(factors.U @ (x - factors.solve(shift)) / root)


def _evaluate(normal: SparseNormal, function: Any, inputs: Floats, given: Floats) -> Floats:
    from scipy.sparse import csc_array, tril
    from scipy.sparse.linalg import splu

    plan, size = normal.plan, normal.size
    results = np.full((len(inputs), 2 * size), np.nan)
    for result, own, vector in zip(results, inputs, given, strict=True):
        stacked = csc_array((normal.entries(own), plan.row, plan.column_starts))
        lower, shift = stacked[:size], -stacked[[size]].toarray()[0]
        try:
            factors = splu(csc_array(lower + tril(lower, -1).T), "NATURAL", diag_pivot_thresh=0)
        except RuntimeError:  # it is singular
            continue
        pivots = factors.U.diagonal()
        if (pivots > LEAST_PIVOT * np.abs(lower.diagonal())).all():
            result[:] = np.append(function(factors, shift, np.sqrt(pivots), vector), pivots)
    return results
