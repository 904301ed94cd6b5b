"""Sets cells to an expression, which may hold variates."""

from __future__ import annotations

from minibugs.algebra.expr import Expr, ref
from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import Kernel, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame
from minibugs.mcmc.updates.base import Update


class Assignment(Update):
    def __init__(self, store: Store, cells: Ints, value: Expr, title: str) -> None:
        self.cells, self.title = cells, title
        self.program = running(store, [Kernel(len(cells), [Write(ref(cells), value)])])
        self.cost = cost_of_program(self.program)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)
