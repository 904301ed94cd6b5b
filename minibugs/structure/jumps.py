"""Tells a step at which a formula jumps from one at which it only bends, by trying it.

`b * step(x - c)` jumps as c passes x, which no gradient foresees. `b * (x - c) * step(x - c)` does
not, however it is spelled. The answer only chooses among exact updates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from minibugs.algebra.evaluate import evaluate_known
from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import cells_read
from minibugs.algebra.store import Kind, Store
from minibugs.structure.smoothness import (
    ancestors,
    formulas_of,
    in_roundings,
    in_subscripts,
    is_constraint,
    is_rounding,
    steps_in,
)
from minibugs.structure.target import Target

_TRIALS, _HALVINGS = 64, 52
"""Random lines along which a jump is looked for, and as many halvings as a double has bits."""
_JUMP = 0.05
"""Relative to the value. A trajectory passes smaller ones, as between the pieces of a fit."""
_FARTHEST = 12.0
"""The log of how far an unbounded cell goes to meet a step."""


def under_jumps(target: Target, among: Ints, but_roundings: bool = False) -> Ints:
    """Those of the cells at some value of which a formula jumps. Constraints do not count."""
    target = replace(target, plates=[plate for plate in target.plates if not is_constraint(plate)])
    moving, rng = target.flow.downstream(target.store.mask(among)), np.random.default_rng(0)
    jumping: list[Expr] = []
    for formula in formulas_of(target):
        steps = [
            step
            for step in steps_in(formula.value)
            if step.op in ("lt", "le", "floor") and not is_rounding(step)
            if moving[cells_read([step])].any()
        ]
        if steps:
            jumping += compress(steps, _Paths(target.store, formula, steps, moving, rng).jumps())
    rounded = in_roundings(target)
    if but_roundings:
        rounded = np.intersect1d(rounded, in_subscripts(target))
    return np.intersect1d(join([ancestors(target, cells_read(jumping)), rounded]), among)


class _Paths:
    """Trials, each a random row of a formula and a line through the values of what it reads.

    The moving cells that its steps read go from one far value to another, and the rest stay put.
    """

    def __init__(
        self,
        store: Store,
        formula: Term,
        steps: Sequence[Expr],
        moving: Mask,
        rng: np.random.Generator,
    ) -> None:
        self.store, self.formula, self.steps = store, formula, steps
        self.rows = rng.integers(formula.rows, size=_TRIALS)
        # Cells share a few lines of random numbers, so that the cost does not grow with the data.
        self._is_moved = store.mask(cells_read(steps)) & moving
        self._ends = rng.uniform(-1, 1, (2, _TRIALS, 101))
        self._reach = np.exp(rng.uniform(0, _FARTHEST, _TRIALS))

    def _values(self, exprs: Sequence[Expr], along: Floats) -> Floats:
        store, trials = self.store, np.arange(_TRIALS)

        def load(plane: int, cells: Any) -> Any:
            first, last = self._ends[:, trials, cells % self._ends.shape[2]]
            is_moved, low, high = self._is_moved[cells], store.low[cells], store.high[cells]
            u = np.where(is_moved, first + (last - first) * along, first)
            reach = np.where(is_moved, self._reach, 1)
            start = np.where(low > -np.inf, low, np.minimum(high - 2 * reach, -reach))
            x = start + (np.minimum(high, np.maximum(start, 0) + 2 * reach) - start) * (u + 1) / 2
            x = np.where(is_moved & (high - low < np.inf), low + (high - low) * (u + 1) / 2, x)
            x = np.where(store.is_whole(cells) & (store.kind[cells] != Kind.FIXED), np.round(x), x)
            return (x, np.log(x), np.log1p(-x))[plane]

        return np.array(evaluate_known(exprs, load, self.rows, {}))

    def jumps(self) -> Mask:
        """For each step, whether the formula jumped where a trial crossed it."""
        before, after = np.zeros(_TRIALS), np.ones(_TRIALS)
        at_start = self._values(self.steps, before)
        for _ in range(_HALVINGS):
            middle = (before + after) / 2
            is_same = (self._values(self.steps, middle) == at_start).all(axis=0)
            before, after = np.where(is_same, middle, before), np.where(is_same, after, middle)
        left, right = (self._values([self.formula.value, *self.steps], t) for t in (before, after))
        is_finite = np.isfinite(left).all(axis=0) & np.isfinite(right).all(axis=0)
        left, right = left[:, is_finite], right[:, is_finite]
        is_crossed = left[1:] != right[1:]
        jumps = np.abs(left[0] - right[0]) > _JUMP * (1e-3 + np.abs(left[0]))
        return np.asarray((is_crossed & jumps).any(axis=1))
