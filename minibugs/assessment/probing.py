"""The likelihood of one parameter far from its prior, with the others at some draws."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import memory_with
from minibugs.algebra.store import Kind, set_values
from minibugs.codegen.runner import Runner
from minibugs.graph.model import CUT, Graph
from minibugs.structure.target import Target, informed, target_of

_DISTANCES = 2.0 ** np.arange(2, 24)
"""In prior sds."""


class Probe:
    """The log likelihood as a function of one unknown, averaged over some draws of the others."""

    def __init__(self, graph: Graph, cells: Ints, values_of: Callable[[Ints], Floats]) -> None:
        graph = graph.copy()
        self.store = store = graph.store
        near, is_own = target_of(graph, informed(graph)).split(cells)[0], store.mask(cells)
        plates = [part for p in near.plates for part in p.where(~is_own[p.cells[:, 0]])]
        terms = Target(store, [p for p in plates if p.distribution is not CUT]).all_terms()
        self._logs = join(store.define(term.value, term.rows) for term in terms)
        self._runner = Runner(store, self._logs)
        read = self._runner.flow.upstream(store.mask(join([self._logs, cells])))
        inputs = np.flatnonzero(read & store.of_kind(Kind.UNKNOWN))
        self._memories = [memory_with(store, inputs, values) for values in values_of(inputs)]
        for memory in self._memories:
            graph.write_inputs(memory)

    def _at(self, cell: int, value: float) -> float:
        total, cells = 0.0, np.array([cell])
        for memory in self._memories:
            before = memory[0, cells]
            set_values(memory, cells, np.array([value]))
            self._runner.run(memory, np.random.default_rng(0))
            total += float(memory[0, self._logs].sum())
            set_values(memory, cells, before)
        return total / len(self._memories)

    def best(self, cell: int, mean: float, sd: float) -> tuple[float, float]:
        """How many sds from the prior's mean it is highest, and by how much more than a sd away."""
        found, low, high = (0.0, 0.0), self.store.low[cell], self.store.high[cell]
        for side in (side for side in (sd, -sd) if low < mean + side < high):
            start = height = self._at(cell, mean + side)
            for distance in _DISTANCES:
                point = mean + side * distance
                if not (low < point < high and (further := self._at(cell, point)) > height):
                    break
                height, found = further, max(found, (distance, further - start), key=lambda x: x[1])
        return found
