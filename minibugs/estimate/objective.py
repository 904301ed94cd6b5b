"""A log likelihood as a compiled function of unbounded coordinates, with its gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints
from minibugs.codegen.gradient import differentiate
from minibugs.codegen.kernels import computing
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Memory, Unit
from minibugs.graph.model import Graph, Plate
from minibugs.jit.values import Value
from minibugs.structure.coordinates import unconstrain
from minibugs.structure.target import Target


class Objective:
    def __init__(self, graph: Graph, target: Target, priors: Sequence[Plate]) -> None:
        """A maximum does not move with the coordinates, so no Jacobian is added."""
        store = target.store
        self.cells: Ints = target.unknowns(priors)
        _, self.chart = unconstrain(target, priors, jointly=False)
        self.coordinates, self._total = self.chart.coordinates, store.variables(1, REAL)
        terms = Target(store, target.plates, target.terms).all_terms()
        self._gradient = differentiate(store, terms, self.coordinates, self._total)
        natural, unit = computing(store, self.cells), Unit(store.size)
        self._evaluate = unit.export(self._write)
        self._to_natural = unit.export(lambda frame, _: write_program(frame, natural))
        self._code = unit.compile()
        self._memory = Memory(self._code, graph.memory(store), np.random.SeedSequence(0))

    def _write(self, frame: Frame, _: Value) -> Value:
        write_program(frame, [*self._gradient.setup, *self._gradient.program])
        return frame.at(int(self._total[0]))[0]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value, up to a constant, and the gradient."""
        planes = self._memory.planes
        planes[0, self.coordinates] = point
        value, slope = (
            self._code.call(self._evaluate, self._memory),
            planes[PLANES, self.coordinates],
        )
        return (
            (value, slope)
            if math.isfinite(value) and np.isfinite(slope).all()
            else (-math.inf, np.zeros(len(point)))
        )

    def point_of(self, state: Floats) -> Floats:
        """The coordinates for memory of the graph's cells."""
        planes = self._memory.planes
        planes[:PLANES, self.cells] = state[:, self.cells]
        self.chart.enter(planes)
        return np.asarray(planes[0, self.coordinates])

    def values(self, point: Floats) -> Floats:
        planes = self._memory.planes
        planes[0, self.coordinates] = point
        self._code.call(self._to_natural, self._memory)
        return np.asarray(planes[0, self.cells])
