"""The likelihood of cases with gaps, and its maximum by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import PLANES, Plane
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats
from minibugs.algebra.store import set_values
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, Unit
from minibugs.networks.lowering import Lowered
from minibugs.structure.summing_out import sum_out
from minibugs.structure.target import Target, target_of

_LEAST_PROBABILITY = 1e-100
"""Keeps every logarithm finite, and so every derivative."""

_WORK = 1e10
_STEP_OVERHEAD = 300_000


class Summit(NamedTuple):
    entries: Floats
    counts: Floats
    height: float
    """The log likelihood, plus the log probability of any pseudo-counts."""
    is_reached: bool = True


class Likelihood:
    """The probability of the cases with their gaps summed out, as machine code."""

    def __init__(self, lowered: Lowered, target: Target) -> None:
        store, self.lowered = target.store, lowered
        self._total = store.variables(1, REAL)
        setup, program = differentiate(store, target.all_terms(), lowered.cells, self._total)
        unit = Unit(store.size)
        self._name = unit.export(lambda frame, _: write_program(frame, [*setup, *program]))
        self._code = unit.compile()
        self._memory = Memory(self._code, store.memory(), np.random.SeedSequence(0))
        self._most_steps = int(max(200, _WORK / (cost_of_program(program) + _STEP_OVERHEAD)))

    @staticmethod
    def of(lowered: Lowered) -> Likelihood | None:
        """None if some case has so many linked gaps that they cannot be summed out."""
        store = lowered.graph.store.copy()
        plates = [p for p in target_of(lowered.graph, lowered.informed).plates if not p.shape]
        summed = sum_out(Target(store, plates).on(store), store.mask(), frugal=False)
        return Likelihood(lowered, summed.target) if summed and not summed.target.priors else None

    def at(self, entries: Floats, pseudo_counts: Floats) -> Summit:
        """The expected count of an entry is the slope of the log likelihood by the entry's log."""
        planes, cells = self._memory.planes, self.lowered.cells
        entries = self._shares(np.maximum(entries, _LEAST_PROBABILITY))
        set_values(planes, cells, entries)
        self._code.call(self._name, self._memory)
        height = planes[0, self._total[0]] + pseudo_counts @ np.log(entries)
        return Summit(entries, planes[PLANES + Plane.LOG, cells], float(height))

    def highest(self, starts: Iterable[Floats], pseudo_counts: Floats) -> Summit:
        summits = (self._climb(self.at(start, pseudo_counts), pseudo_counts) for start in starts)
        return max(summits, key=lambda summit: summit.height)

    def _climb(self, here: Summit, pseudo_counts: Floats) -> Summit:
        """Two EM steps, and a leap along their trend (SQUAREM; Varadhan and Roland 2008)."""

        def step(point: Summit) -> Summit:
            return self.at(point.counts + pseudo_counts, pseudo_counts)

        longest, before = 1.0, -np.inf
        for _ in range(self._most_steps // 4):
            second = step(first := step(here))
            change = first.entries - here.entries
            # Rows that the cases barely inform may drift on long after the height has settled.
            if abs(change).max() < (1e-6 if second.height - before < 1e-7 else 1e-9):
                return second
            before = second.height
            bend = second.entries - first.entries - change
            length = np.clip(np.linalg.norm(change) / (np.linalg.norm(bend) + 1e-300), 1, longest)
            leap = here.entries + 2 * length * change + length**2 * bend
            # An entry that was thrown to 0 could never come back.
            landed = step(self.at(np.maximum(leap, second.entries / 10), pseudo_counts))
            gained = landed.height >= second.height
            here, longest = (landed, 2 * length) if gained else (second, max(1, length / 4))
        return here._replace(is_reached=False)

    def _shares(self, weights: Floats) -> Floats:
        return weights / self.lowered.row_totals(weights)
