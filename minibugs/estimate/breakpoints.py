"""Tries a change point or a knot between each pair of observations, with the rest fitted to it.

The likelihood has a local maximum in nearly every such piece, and no slope leads to the best.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from minibugs.algebra.expr import Expr, const, postorder, take
from minibugs.algebra.indexing import Floats
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import cells_read, values_at
from minibugs.algebra.store import set_values
from minibugs.estimate.ascent import Summit, ascend
from minibugs.estimate.axes import is_pole, negligible
from minibugs.estimate.objective import Objective
from minibugs.mcmc.starts.climbing import climb
from minibugs.structure.smoothness import ancestors, formulas_of

_MOST_IN_A_KINK = 3
"""Parameters. With more, it is a guard on a linear predictor, such as max(p, 0.001)."""
_MOST_ROUNDED = 10_000
"""Values of a floor, each of which is a piece."""
_NUDGE = 1e-4
"""Of a coordinate, to see how the sides of a comparison change with it."""
_WORK, _FEWEST_PIECES, _MOST_PIECES = 3e9, 32, 2000
"""Instructions for one profile, which is about a second."""
_NEWTON_STEPS = 8
"""With a breakpoint fixed the rest is smooth, and a few steps rank its places."""
_PLACES = (0.5, 1e-6, 1 - 1e-6)
"""Within a piece. Unless it is level there, the best may be at an end."""
_ASCENTS, _MOST_ROUNDS = 4, 12
"""Only the best few places get a full ascent. Rounds end sooner if one gains nothing."""


class Breakpoints:
    """The places at which the formulas of a model switch, as one parameter moves."""

    def __init__(self, objective: Objective, state: Floats) -> None:
        """`state` is memory that holds possible values of the latent unknowns."""
        self.objective, self._state, model = objective, state, objective.model
        self._switches: dict[int, list[Term]] = {}
        for formula in formulas_of(model):
            for part in postorder([formula.value]):
                for switch in _switches(part, formula.rows):
                    read = ancestors(model, cells_read([switch.value]))
                    axes = np.flatnonzero(np.isin(objective.owners, read))
                    if part.op in ("lt", "le", "floor") or len(axes) <= _MOST_IN_A_KINK:
                        for axis in axes.tolist():
                            self._switches.setdefault(axis, []).append(switch)

    def improved(self, top: Summit) -> Summit:
        """Profiles each such parameter in turn, until none leads higher."""
        for _ in range(_MOST_ROUNDS):
            before = top
            for axis in self._switches:
                if self.objective.is_spent:
                    return top
                for start in self._best_pieces(top.point, axis):
                    found = ascend(self.objective, start)
                    is_higher = found.height > top.height + negligible(top.height)
                    if is_higher and not is_pole(self.objective, found.point):
                        top = found
            if top is before:
                break
        return top

    def _best_pieces(self, point: Floats, axis: int) -> Floats:
        objective = self.objective
        gradients = _NEWTON_STEPS * (len(point) + 4) * len(_PLACES) * len(self._switches)
        most = np.clip(
            _WORK / gradients / (objective.density.cost + 1), _FEWEST_PIECES, _MOST_PIECES
        )
        ends = self.ends(point, axis)
        here, count = np.searchsorted(ends, point[axis]) - 1, len(ends) - 1
        pieces = np.arange(count)
        if count > most:  # all that are near, and ever fewer farther away
            offsets = np.geomspace(1, count, int(most) // 2).astype(int)
            pieces = np.intersect1d(pieces, [here, *(here - offsets), *(here + offsets)])
        places = _PLACES if objective.at(point)[1][axis] else _PLACES[:1]
        values = ends[pieces, None] + np.diff(ends)[pieces, None] * places
        starts = np.tile(point, (values.size, 1))
        starts[:, axis] = values.ravel()
        moving = ~objective.is_stepped & (np.arange(len(point)) != axis)
        longest = np.where(objective.is_log, 2.0, np.inf)
        fitted = climb(objective, starts, moving, longest, _NEWTON_STEPS)
        return fitted.points[np.argsort(-fitted.heights)[:_ASCENTS]]

    def ends(self, point: Floats, axis: int) -> Floats:
        """The coordinates at which pieces end, in order, with one more beyond either end.

        They are exact where the switches are linear in the parameter, and else near the point.
        """
        objective, store = self.objective, self.objective.model.store
        cell, points = objective.owners[axis], np.array([point, point])
        points[1, axis] += _NUDGE * (1 if objective.is_log[axis] else abs(point[axis]) or 1)
        values, column = objective.values(points), np.flatnonzero(objective.cells == cell)[0]
        first, second = (self._switches_at(each, axis) for each in values)
        x = values[:, column]
        roots = np.unique(x[0] + first * (x[1] - x[0]) / (first - second))
        roots = roots[(roots > store.low[cell]) & (roots < store.high[cell])]
        rows = np.tile(values[0], (len(roots), 1))
        rows[:, column] = roots
        ends = np.unique(objective.points_for(rows)[:, axis]) if len(roots) else point[[axis]]
        margin = 1 if objective.is_log[axis] else np.ptp(ends) / len(ends) or 1
        return np.concatenate([ends[:1] - margin, ends, ends[-1:] + margin])

    def _switches_at(self, values: Floats, axis: int) -> Floats:
        state, store = self._state.copy(), self.objective.model.store
        set_values(state, self.objective.cells, values)
        return np.concatenate(
            [values_at(store, [value], rows, state)[0] for rows, value in self._switches[axis]]
        )


def _switches(part: Expr, rows: int) -> Iterator[Term]:
    """What changes its sign where this operation switches."""
    rows = rows if part.varies else 1
    if part.op in ("lt", "le", "min", "max"):
        yield Term(rows, part.args[0] - part.args[1])
    elif part.op == "abs":
        yield Term(rows, part.args[0])
    elif part.op == "floor" and rows * (part.facts.high - part.facts.low) < _MOST_ROUNDED:
        whole = np.arange(part.facts.low, part.facts.high + 1)
        (repeated,) = take(part.args, np.tile(np.arange(rows), len(whole)))
        yield Term(rows * len(whole), repeated - const(whole.repeat(rows)))
