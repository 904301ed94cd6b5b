"""A joint draw of unknowns that are normal given the rest, by a sparse Cholesky factor."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import const, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, group_rows
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import Clear, Kernel, Program, Write, cost_of_program, running
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Memory
from minibugs.jit import random
from minibugs.jit.control import give, loop, when
from minibugs.jit.linear_algebra import add_multiple
from minibugs.jit.maths import sqrt
from minibugs.jit.values import Var
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.sparse_cholesky import SymbolicCholesky, symbolic_cholesky
from minibugs.structure.gaussian import GaussianBlock, Products

_MOST_WORK = 5e6
_SHORT_RUN = 8
_LEAST_PIVOT = 1e-13
"""Relative to the diagonal entry. Below it, a pivot is rounding error."""


class GaussianDraw(Update):
    title = "joint normal draw"

    def __init__(self, store: Store, block: GaussianBlock, plan: SymbolicCholesky) -> None:
        self.cells, self.plan = block.cells[plan.order], plan
        self.entries = store.variables(len(plan.row), REAL)
        position, (precision, shift) = np.argsort(plan.order), (block.precision, block.shift)
        lower = position[precision.row] >= position[precision.column]
        precision = Products._make(field[lower] for field in precision)
        places = (
            plan.entry(position[precision.row], position[precision.column]),
            plan.column_starts[position[shift.row] + 1] - 1,
        )
        kernels = [
            _adding(store, self.entries[place], products)
            for place, products in zip(places, (precision, shift), strict=True)
            if len(place)
        ]
        self.program: Program = [Clear(0, self.entries), *running(store, kernels)]
        runs = plan.operations[:, 3]
        self.cost = cost_of_program(self.program) + (20 + runs / 2).sum() + 100 * len(self.cells)

    def log_volume(self, memory: Memory) -> float:
        inverse_pivots = memory.words[self.entries[self.plan.column_starts[:-1]]]
        return float(np.log(inverse_pivots).sum() / 2)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)
        plan, size = self.plan, frame.integer(len(self.cells))
        tables = plan.column_starts, plan.row, plan.operation_starts, plan.operations, self.cells
        starts, row, operation_starts, operations, cells = map(frame.integers, tables)
        entries, x = frame.at(int(self.entries[0])), frame.scratch(len(self.cells))
        with loop(size) as j:
            x[j] = _LEAST_PIVOT * entries[starts[j]]
        with loop(size) as j:
            with when(~(entries[starts[j]] > x[j])):
                give()  # the cells stay as they are, and so the chains show that they are stuck
            entries[starts[j]] = inverse = 1 / entries[starts[j]]
            with loop(operation_starts[j], operation_starts[j + 1]) as k:
                target, factor, source, length = (operations[4 * k + field] for field in range(4))
                multiple = -entries[factor] * inverse
                with when(length < _SHORT_RUN), loop(length) as i:
                    entries[target + i] += multiple * entries[source + i]
                with when(length >= _SHORT_RUN):
                    add_multiple(entries + target, multiple, entries + source, length)
        with loop(size - 1, -1, -1) as j:
            last, inverse = starts[j + 1] - 1, entries[starts[j]]
            rest = Var(entries[last])
            with loop(starts[j] + 1, last) as k:
                rest.now -= entries[k] * x[row[k]]
            x[j] = frame.memory[cells[j]] = rest.now * inverse + random.normal(
                frame.generator
            ) * sqrt(inverse)


def _adding(store: Store, targets: Ints, products: Products) -> Kernel:
    first, group = group_rows([targets, products.first, products.second], len(targets))
    amount = store.read(products.first[first]) * store.read(products.second[first])
    amount *= const(np.bincount(group, products.coefficient))
    return Kernel(len(first), [Write(ref(targets[first]), amount, add=True)])


def gaussian_draw(store: Store, block: GaussianBlock) -> GaussianDraw | None:
    """None if the factor would be too dense to be worth it."""
    size, precision = len(block.cells), block.precision
    first, _ = group_rows([precision.row, precision.column], len(precision.row))
    plan = symbolic_cholesky(
        size, precision.row[first], precision.column[first], _MOST_WORK + 50 * size
    )
    return plan and GaussianDraw(store, block, plan)
