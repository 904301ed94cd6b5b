"""A log likelihood as a compiled function of unbounded coordinates, with its gradient."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Floats
from minibugs.density.log_density import LogDensity
from minibugs.graph.model import Graph, Plate
from minibugs.structure.target import Target


class Objective:
    """A log density at one point at a time."""

    def __init__(self, graph: Graph, target: Target, priors: Sequence[Plate]) -> None:
        """A maximum does not move with the coordinates, so no Jacobian is added."""
        self.density = LogDensity(target, priors, jacobian=False)
        self.cells, self._memory = self.density.cells, self.density.compile(graph)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """The value, up to a constant, and the gradient."""
        values, slopes = self.density.value_and_gradient(self._memory, np.array([point]))
        return float(values[0]), slopes[0]

    def point_of(self, state: Floats) -> Floats:
        """The coordinates for memory of the graph's cells."""
        return np.asarray(
            self.density.unconstrain(self._memory, self.density.slots.read(state)[None])[0]
        )

    def values(self, point: Floats) -> Floats:
        return self.density.constrain(self._memory, np.array([point]))[0, : len(self.cells)]
