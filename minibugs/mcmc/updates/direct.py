"""Draws from a known distribution: conjugate updates, and whatever was integrated out."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import SINK, pick, ref
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Ints, join
from minibugs.catalog.law import Law
from minibugs.codegen.kernels import (
    Clear,
    Kernel,
    Program,
    Write,
    cost_of_program,
    kernel_of,
    running,
)
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame
from minibugs.graph.forward import assignment
from minibugs.mcmc.updates.base import Update
from minibugs.structure.conjugate import Conjugate, Totals


class DirectDraw(Update):
    def __init__(self, cells: Ints, law: Law, title: str, first: Program | None = None) -> None:
        """`first` computes whatever the law reads that no node defines."""
        node = assignment(law.store, cells, law.draw())
        kernel = kernel_of(node)
        assert isinstance(kernel, Kernel)
        self.cells, self.law, self.title = node.cells, law, title
        self.preparation = first or []
        self.program = [*self.preparation, *running(law.store, [kernel])]
        self.cost = cost_of_program(self.program)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.program)


def summing_children(found: Conjugate) -> tuple[Program, Totals]:
    """One pass over the children sums their contributions, for all the plate's rows at once."""
    store, cells, place = found.store, found.owners, found.places()
    varying = [contribution for contribution in found.contributions if not contribution.is_fixed]
    totals: list[Ints | None] = [None] * len(found.family.statistics)
    for k in {contribution.hyperparameter for contribution in varying}:
        signed = any(c.amount.facts.low < 0 for c in varying if c.hyperparameter == k)
        facts = REAL if signed else REAL._replace(low=0.0)
        totals[k] = store.variables(cells.size, facts).reshape(cells.shape)
    writes: dict[tuple[int, object], list[Write]] = {}
    for k, rows, owner, amount in varying:
        slots = np.append(np.asarray(totals[k]), np.int64(SINK))[place[owner.data]]
        target = (
            ref(slots) if owner.op == "ref" else pick(slots, owner.args[0], owner.args[1], REAL)
        )
        writes.setdefault((rows, owner), []).append(Write(target, amount, add=True))
    kernels = [Kernel(rows, group) for (rows, _), group in writes.items()]
    if not kernels:
        return [], totals
    used = np.sort(join(total for total in totals if total is not None))
    return [Clear(0, used), *running(store, kernels)], totals


def conjugate_draw(found: Conjugate, totals: Totals | None = None) -> DirectDraw:
    """It sums the children's contributions itself, unless it is given their totals."""
    first, totals = summing_children(found) if totals is None else ([], totals)
    title = f"conjugate {found.family.title} draw"
    return DirectDraw(found.prior.cells, found.posterior(totals), title, first)
