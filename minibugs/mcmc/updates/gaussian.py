"""A joint draw of unknowns that are normal given the rest."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import ref
from minibugs.algebra.indexing import split_rows
from minibugs.algebra.ops import equal, select
from minibugs.algebra.store import planes_of
from minibugs.catalog.distribution import normal
from minibugs.codegen.kernels import Kernel, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Memory
from minibugs.mcmc.updates.base import Update
from minibugs.structure.marginal import Normals
from minibugs.structure.normal_solvers import Solver


class GaussianDraw(Update):
    """By a Cholesky factor of their precision matrix (Rue 2001).

    Where that is singular they stay as they are, and so the chains show that they are stuck.
    """

    def __init__(self, normals: Normals, solver: Solver, title: str = "joint normal draw") -> None:
        store, self.cells, self.title = normals.target.store, normals.cells, title
        self.normals = normals
        x, self.pivots = solver.solve(store.define(normal(), len(self.cells)))
        values, kernels = normals.values_at(x), []
        for rows in split_rows(logs := store.logs(self.cells)):
            cells, writes = self.cells[rows], []
            for plane, new in enumerate(planes_of(store.read(values[rows]), logs[rows[0]])):
                old = ref(cells, plane=plane)
                writes.append(Write(old, select(equal(new, new), new, old)))
            kernels.append(Kernel(len(rows), writes))
        self.program = running(store, kernels)
        self.cost = cost_of_program(self.program)

    def log_volume(self, memory: Memory) -> float | None:
        is_plain = np.array_equal(self.cells, self.normals.block.cells)
        if not is_plain or self.normals.target.store.logs(self.cells).any():
            return None
        return float(-np.log(memory.words[self.pivots]).sum() / 2)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)
