"""The likelihood of cases with gaps, and the counts that it expects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import PLANES, Plane
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats
from minibugs.algebra.store import set_values
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, compile_function
from minibugs.networks.lowering import Lowered
from minibugs.structure.summing_out import sum_out
from minibugs.structure.target import Target, target_of

_LEAST_PROBABILITY = 1e-100
"""Keeps every logarithm finite, and so every derivative."""


class Point(NamedTuple):
    entries: Floats
    counts: Floats
    height: float
    """The log likelihood, plus the log probability of any pseudo-counts."""


class NetLikelihood:
    """The probability of the cases with their gaps summed out, as machine code."""

    def __init__(self, lowered: Lowered, target: Target) -> None:
        store, self.lowered = target.store, lowered
        self._total = store.variables(1, REAL)
        setup, program, _ = differentiate(store, target.all_terms(), lowered.cells, self._total)
        code, self._function = compile_function(
            store.size, lambda frame, _: write_program(frame, [*setup, *program])
        )
        self._memory = Memory(code, store.memory())
        self.cost = cost_of_program(program)

    @staticmethod
    def of(lowered: Lowered) -> NetLikelihood | None:
        """None if some case has so many linked gaps that they cannot be summed out."""
        store = lowered.graph.store.copy()
        plates = [p for p in target_of(lowered.graph, lowered.informed).plates if not p.shape]
        summed = sum_out(Target(store, plates).on(store), narrow_only=False)
        return (
            NetLikelihood(lowered, summed.target) if summed and not summed.target.priors else None
        )

    def at(self, weights: Floats, pseudo_counts: Floats) -> Point:
        """The expected count of an entry is the slope of the log likelihood by the entry's log."""
        planes, cells = self._memory.planes, self.lowered.cells
        weights = np.maximum(weights, _LEAST_PROBABILITY)
        entries = weights / self.lowered.row_totals(weights)
        set_values(planes, cells, entries)
        self._memory.call(self._function)
        height = planes[0, self._total[0]] + pseudo_counts @ np.log(entries)
        return Point(entries, planes[PLANES + Plane.LOG, cells], float(height))
