"""Changes a guess as little as it can, so that it meets the fixed sums."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, Mask
from minibugs.algebra.linear import combinations_of, one_after_another, summands
from minibugs.algebra.schedule import extended, interpret, schedule
from minibugs.algebra.store import set_values
from minibugs.codegen.slots import places_of
from minibugs.structure.sums import FixedSum, are_random
from minibugs.structure.target import Target

_ROUNDING = 1e-10
"""A bound this near to a whole number is that number."""
_MARGIN = 0.01
"""Real terms stay inside their bounds by this share of their size, if they can."""
_GIVEN_WEIGHT = 1000
"""How much less readily an initial value is changed than a guess."""
_MOST_SOLVED = 4
"""Later guesses reuse these solutions, so that a search for modes does not wait for more."""


class Balancer:
    """Meets some systems of sums, and any linear conditions on their terms, such as that a count
    is at least the part of it that was seen."""

    def __init__(self, target: Target, sums: FixedSum) -> None:
        self.sums = sums
        self.store = store = target.store.copy()
        self.is_whole = store.facts(sums.lines).whole
        inside = target.on(store).split(sums.lines.ravel())[0]
        excesses = one_after_another(
            [
                combinations_of(store, excess, term.rows)
                for term in inside.all_terms()
                for _, part in summands(term.value)
                if part.op == "require"
                for excess in _excesses(part.args[0])
            ]
        )
        is_term = np.isin(excesses.cell, sums.lines)
        is_beyond = excesses.has(~is_term & are_random(store, excesses.cell))
        is_kept = (excesses.has(is_term) & ~is_beyond)[excesses.row]
        slopes, self._offsets = (excesses.entries(is_kept & side) for side in (is_term, ~is_term))
        self._slopes = slopes._replace(cell=places_of(slopes.cell, sums.lines.ravel()))
        """By the terms' places. With the offsets, no row may be above zero."""
        self._flow = schedule(store, np.append(sums.totals, self._offsets.cell))
        self._solutions: deque[Floats] = deque(maxlen=_MOST_SOLVED)

    def balance(self, memory: Floats, given: Ints) -> None:
        """If there is no solution, the terms are left within their bounds."""
        lines, values = self.sums.lines, extended(self.store, memory)
        is_given = np.isin(lines, given)
        interpret(self._flow, values)
        totals, limits = values[0, self.sums.totals], -self._offsets.at(values[0])
        if not np.isfinite(totals).all():
            return
        low, high = self._bounds(limits)
        x = np.nan_to_num(values[0, lines])
        x = np.where((x >= low) & (x <= high), x, self._within(x, low, high))
        if len(self.sums.matrix) == 1:
            x = self._spread(x, totals, *(np.where(is_given, x, end) for end in (low, high)))
            x = self._spread(x, totals, low, high)
        if not self._is_balanced(x, totals, limits):
            x = self._solution(x, is_given, totals, limits, low, high)
        set_values(memory, lines, np.clip(x, self.store.low[lines], self.store.high[lines]))

    def _bounds(self, limits: Floats) -> tuple[Floats, Floats]:
        """Of the terms, with the conditions that are on one alone."""
        lines, rows = self.sums.lines, self._slopes
        low, high = self.store.low[lines].ravel(), self.store.high[lines].ravel()
        _, row, place, slope = rows.entries(np.bincount(rows.row)[rows.row] == 1)
        end = limits[row] / slope
        np.maximum.at(low, place[slope < 0], end[slope < 0])
        np.minimum.at(high, place[slope > 0], end[slope > 0])
        if self.is_whole:
            low, high = np.ceil(low - _ROUNDING), np.floor(high + _ROUNDING)
        return low.reshape(lines.shape), high.reshape(lines.shape)

    def _within(self, x: Floats, low: Floats, high: Floats) -> Floats:
        margin = 0 if self.is_whole else _MARGIN * np.minimum(high - low, 1)
        return np.clip(x, low + margin, high - margin)

    def _spread(self, x: Floats, totals: Floats, low: Floats, high: Floats) -> Floats:
        """Shares the shortfall of a single sum among its terms, by the room that each has."""
        (slopes,) = self.sums.matrix
        shortfall = totals - x @ slopes[:, None]
        room = np.where(shortfall * slopes > 0, high - x, x - low) * np.abs(slopes)
        room = np.cumsum(np.clip(room, 0, 2 * np.abs(shortfall)), axis=1)
        has_enough = (room[:, -1:] >= np.abs(shortfall)) & (shortfall != 0)
        taken = room * shortfall / np.where(has_enough, room[:, -1:], np.inf)
        change = np.diff(np.round(taken) if self.is_whole else taken, prepend=0) / slopes
        return np.asarray(x + (np.trunc(change) if self.is_whole else change))

    def _is_balanced(self, x: Floats, totals: Floats, limits: Floats) -> bool:
        gaps = np.abs(x @ self.sums.matrix.T - totals)
        is_within = self._slopes.at(x.ravel()) <= limits + _ROUNDING
        return bool((gaps <= _ROUNDING * (1 + np.abs(totals))).all() and is_within.all())

    def _solution(
        self, x: Floats, is_given: Mask, totals: Floats, limits: Floats, low: Floats, high: Floats
    ) -> Floats:
        if len(self._solutions) >= _MOST_SOLVED and not is_given.any():
            self._solutions.rotate()
            if self._is_balanced(self._solutions[0], totals, limits):
                return self._solutions[0]
        size = np.minimum(np.abs(totals).mean(axis=1, keepdims=True) / x.shape[1], high - low)
        for margin in [0] if self.is_whole else [_MARGIN * size, _MARGIN**3 * size]:
            found = self._nearest(x, is_given, totals, limits, low + margin, high - margin)
            if found is not None:
                self._solutions.appendleft(found)
                return found
        return x

    def _nearest(
        self, x: Floats, is_given: Mask, totals: Floats, limits: Floats, low: Floats, high: Floats
    ) -> Floats | None:
        """By a linear program in the rise and the fall of each term, in integers if need be."""
        from scipy import sparse
        from scipy.optimize import Bounds, LinearConstraint, milp

        (count, row, place, slope), flat = self._slopes, x.ravel()
        sums = sparse.kron(sparse.eye_array(len(x)), sparse.csr_array(self.sums.matrix))
        others = sparse.csr_array((slope, (row, place)), shape=(count, x.size))
        gaps, room = totals.ravel() - sums @ flat, limits - others @ flat
        least, most = np.append(low - x, x - high), np.append(high - x, x - low)
        result = milp(
            np.tile(np.where(is_given, _GIVEN_WEIGHT, 1).ravel(), 2),
            constraints=[
                LinearConstraint(sparse.hstack([sums, -sums]), gaps, gaps),
                LinearConstraint(sparse.hstack([others, -others]), ub=room),
            ],
            integrality=np.full(2 * x.size, int(self.is_whole)),
            bounds=Bounds(np.maximum(least, 0), np.maximum(most, 0)),
            options={"mip_rel_gap": 0.5},
        )
        if result.x is None:
            return None
        rise, fall = (np.round(result.x) if self.is_whole else result.x).reshape(2, *x.shape)
        return np.asarray(x + rise - fall)


def _excesses(condition: Expr) -> Iterator[Expr]:
    """Expressions that are not above zero where the condition holds."""
    if condition.op == "and":
        for part in condition.args:
            yield from _excesses(part)
    elif condition.op in ("le", "lt"):
        excess = condition.args[0] - condition.args[1]
        yield excess + 1 if condition.op == "lt" and excess.facts.whole else excess
