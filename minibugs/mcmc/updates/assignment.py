"""Sets cells to an expression, which may hold variates."""

from __future__ import annotations

from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Store
from minibugs.algebra.views import Value
from minibugs.codegen.kernels import Kernel, cost_of_program, kernel_of, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame
from minibugs.graph.forward import assignment
from minibugs.mcmc.updates.base import Update


class Assignment(Update):
    needs_no_start = True

    def __init__(self, store: Store, cells: Ints, value: Value, title: str) -> None:
        kernel = kernel_of(assignment(store, cells[:, None], value))
        assert isinstance(kernel, Kernel)
        self.cells, self.title, self.program = cells, title, running(store, [kernel])
        self.cost = cost_of_program(self.program)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)
