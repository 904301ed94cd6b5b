"""The integral of a formula, and its root. `codegen.solvers.functionals` is the fast form.

Each routine takes the formula's parameters, of which the first two are the ends of the range.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from minibugs.algebra.expr import Expr, cost_of, substitute
from minibugs.algebra.formulas import VARIABLE, Formulas, in_numpy
from minibugs.algebra.indexing import Floats
from minibugs.algebra.ops import exp, select
from minibugs.algebra.routines import Routine

POINTS = 16
"""Of the Gauss-Lobatto rule in each panel. It includes both ends, so no jump hides there."""
REACH = 4.5
"""The substituted variable runs from minus this to this, which is within 1e-61 of each end."""
PANELS = (8, 512)
"""How many it starts with, and how many it tries if the formula was 0 at all their points."""
MOST_PANELS = 4000
"""An integral that needs more is taken to diverge, or to oscillate without end."""
NARROWEST = 1e-13
"""In a narrower panel, rounding would merge the points."""
ERROR_SHARE = 0.25
"""Of the tolerance, for one panel. The estimate is of a rule with half the order."""
MOST_ITERATIONS = 1200
"""Enough to halve any range down to the last digit of a root."""
_FAR_OUT = 1e-15
"""Nearer than this share of the range, a point cannot be told from the end."""


def _lobatto() -> tuple[Floats, Floats]:
    """Gauss-Lobatto points on (0, 1), and three sets of weights.

    The first gives the integral. The others give the two highest Legendre coefficients, which
    measure its error (Berntsen and Espelid 1991). The ends are points, so no jump hides there.
    """
    points = np.concatenate([[-1], legendre.Legendre.basis(POINTS - 1).deriv().roots(), [1]])
    values = legendre.legvander(points, POINTS - 1).T
    weights = 1 / (POINTS * (POINTS - 1) * values[-1] ** 2)
    return (points + 1) / 2, weights * values[[0, -2, -1]] * [[1], [POINTS], [POINTS]]


NODES, WEIGHTS = _lobatto()


@dataclass(frozen=True, eq=False)
class Integral:
    """The definite integral of a formula, by adaptive quadrature.

    It halves panels until they are accurate, after the substitution of Takahasi and Mori (1974).

    That takes care of poles at the ends, and of infinite ranges. The lower end comes first.
    """

    formulas: Formulas
    tolerance: float
    """Relative to the integral of the formula's absolute value."""
    is_bounded: bool
    """Whether both ends are known to be finite."""

    @cached_property
    def integrand(self) -> Expr:
        """As a formula of the substituted variable."""
        a, b = self.formulas.parameters[:2]
        growth = exp(VARIABLE)
        odds = exp(math.pi / 2 * (growth - 1 / growth))
        rest = 1 / (1 + odds)
        share = odds * rest
        x = select(odds < 1, a + (b - a) * share, b - (b - a) * rest)
        stretch = (b - a) * share * rest
        if not self.is_bounded:
            above, below = select(b > 1e308, odds, 0), select(a < -1e308, 1 / odds, 0)
            anchor = select(above, select(below, 0, a), b)
            x = select(above + below, anchor + above - below, x)
            stretch = select(above + below, above + below, stretch)
        (height,) = substitute(self.formulas.exprs, {VARIABLE: x})
        term = height * stretch * (math.pi / 2 * (growth + 1 / growth))
        # So near to an end, the point may round to a pole, or the formula may overflow.
        is_lost = (share * rest < _FAR_OUT) | (x <= a) | (b <= x)
        return select(is_lost & ~(abs(term) <= 1e308), 0, term)

    def routine(self) -> Routine:
        cost = 2 * POINTS * PANELS[0] * cost_of([self.integrand]) / 6
        smooth = self.formulas.is_smooth
        return Routine(
            "integrate",
            self._totals,
            smooth=smooth,
            cost=lambda _: cost,
            tables=self,
            is_solver=True,
        )

    def _totals(self, parameters: Floats) -> Floats:
        totals, rows = np.zeros(len(parameters)), np.flatnonzero(np.diff(parameters[:, :2]) != 0)
        for panels in PANELS:
            totals[rows], sizes = self._refined(parameters[rows], panels)
            rows = rows[sizes == 0]
        return totals[:, None]

    def _refined(self, parameters: Floats, panels: int) -> tuple[Floats, Floats]:
        """The integrals, and those of the absolute values."""
        function = in_numpy([self.integrand], [VARIABLE, *self.formulas.parameters])
        count, width = len(parameters), 2 * REACH / panels
        row, place = np.divmod(np.arange(count * panels), panels)
        left, (totals, sizes, used) = place * width - REACH, np.zeros((3, count))
        while len(row):
            points = left[:, None] + width * NODES
            heights = function(points, *parameters[row].T[..., None])[0] * np.full_like(
                points, width
            )
            parts, *errors = WEIGHTS @ heights.T
            scale = sizes + np.bincount(row, np.abs(parts), count)
            is_rough = np.abs(errors).max(axis=0) > ERROR_SHARE * self.tolerance * scale[row]
            used += np.bincount(row, minlength=count)
            has_failed = is_rough & ((used[row] > MOST_PANELS) | (width < NARROWEST))
            parts, is_rough = np.where(has_failed, np.nan, parts), is_rough & ~has_failed
            totals += np.bincount(row[~is_rough], parts[~is_rough], count)
            sizes += np.bincount(row[~is_rough], np.abs(parts[~is_rough]), count)
            row, left, width = row[is_rough], left[is_rough], width / 2
            row, left = np.tile(row, 2), np.append(left, left + width)
        ends = np.abs(function(np.array([[-REACH], [REACH]]), *parameters.T)[0] + 0 * totals)
        has_tail = np.atleast_2d(ends).sum(axis=0) > self.tolerance * sizes
        return np.where(has_tail, np.nan, totals), sizes


@dataclass(frozen=True, eq=False)
class Root:
    """A point between the ends at which the formula changes sign, to nearly the last digit."""

    formulas: Formulas

    def routine(self) -> Routine:
        cost, smooth = 20 * (20 + cost_of(self.formulas.exprs)), self.formulas.is_smooth
        return Routine(
            "find_root",
            self._roots,
            smooth=smooth,
            cost=lambda _: cost,
            tables=self,
            is_solver=True,
        )

    def _roots(self, parameters: Floats) -> Floats:
        function = in_numpy(self.formulas.exprs, [VARIABLE, *self.formulas.parameters])
        a, b = parameters.T[:2]
        at_a, at_b = (np.sign(function(end, *parameters.T)[0]) for end in (a, b))
        a, b = np.where(at_b == 0, b, a), np.where(at_a == 0, a, b)
        a = np.where(at_a * at_b <= 0, a, np.nan)
        for _ in range(MOST_ITERATIONS):
            middle = (a + b) / 2
            if not ((middle != a) & (middle != b) & np.isfinite(middle)).any():
                break
            side = function(middle, *parameters.T)[0] * at_a
            a, b = np.where(side < 0, a, middle + 0 * side), np.where(side > 0, b, middle)
        return np.asarray(np.where(np.isfinite(middle), middle, np.nan)[:, None])
