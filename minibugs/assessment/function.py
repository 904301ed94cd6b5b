"""Computed cells as a compiled function of the unknowns, for a table of draws at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind
from minibugs.batching import CALL_BATCH, slices
from minibugs.codegen.gradient import summing
from minibugs.codegen.kernels import cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.slots import Slots
from minibugs.codegen.unit import Frame, Memory, Table, compile_function
from minibugs.graph.model import Graph
from minibugs.mcmc.sampler import require_no_fault


class CellFunction:
    """Maps a row of values of its `inputs` to the values of some cells, and then to some sums."""

    def __init__(
        self,
        graph: Graph,
        cells: Ints = NO_CELLS,
        sums: Sequence[Sequence[Term]] = (),
        last_inputs: Ints = NO_CELLS,
        seed: int = 0,
    ) -> None:
        """It adds to the graph. The `last_inputs` are real unknowns, which `inputs` leaves out."""
        store = graph.store
        read = join([cells, *(cells_read([term.value]) for terms in sums for term in terms)])
        needed = schedule(store, read).upstream(store.mask(read)) & store.of_kind(Kind.UNKNOWN)
        needed[last_inputs] = False
        self.inputs = np.flatnonzero(needed)
        self._slots = Slots.of(store, self.inputs)
        totals = store.variables(len(sums), REAL)
        kernels = [k for at, terms in zip(totals, sums, strict=True) for k in summing(at, terms)]
        program = running(store, kernels, also=cells)
        self.cost = cost_of_program(program)

        def write(frame: Frame) -> None:
            for total in totals:
                frame.at(int(total))[0] = 0.0
            write_program(frame, program)

        code, self._function = compile_function(store.size, lambda frame, _: write(frame))
        self._memory, self._outputs = Memory(code, graph.memory(store), seed), join([cells, totals])
        self._graph = graph
        self._addresses = join([self._slots.addresses(code.stride), last_inputs])

    def __call__(self, values: Floats, last: Floats | None = None) -> Floats:
        """`last` has shape (point, draw, input), and then the result has points first too."""
        rows = self._slots.with_logs(values)
        if last is None:
            return self._memory.map(self._function, Table(self._addresses, rows), self._outputs)
        table = np.empty((*last.shape[:2], len(self._addresses)))
        table[:, :, : rows.shape[1]], table[:, :, rows.shape[1] :] = rows, last
        inputs = Table(self._addresses, table.reshape(-1, table.shape[2]))
        return self._memory.map(self._function, inputs, self._outputs).reshape(*last.shape[:2], -1)

    def batches(self, inputs: Iterable[Floats]) -> Iterator[Floats]:
        """The results in batches of bounded size. A subscript out of range is an error here."""
        for values in inputs:
            for part in slices(len(values), 1 + len(self._outputs), CALL_BATCH):
                rows = self(values[part])
                require_no_fault(self._graph, self._memory)
                yield rows
