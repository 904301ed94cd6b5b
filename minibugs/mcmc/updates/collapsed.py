"""A conjugate draw, after updates on the marginal that has its cells integrated out."""

from __future__ import annotations

from collections.abc import Sequence

from minibugs.algebra.indexing import Ints
from minibugs.codegen.kernels import Program, cost_of_program
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Header
from minibugs.mcmc.updates.base import Update, write_each


class PartlyCollapsed(Update):
    """A step of a partially collapsed Gibbs sampler (van Dyk and Park 2008).

    A hyperparameter is pinned by the effects below it, even by those that no data inform, such as
    the empty components of a mixture. It moves freely given only the sums of their children. That
    is valid because the last part draws the effects afresh, before anything else reads them.
    """

    title = sampler = ""

    def __init__(self, cells: Ints, sums: Program, parts: Sequence[Update]) -> None:
        self.cells, self.sums, self.parts = cells, sums, parts
        self.cost = cost_of_program(sums) + sum(part.cost for part in parts)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.sums)
        write_each(frame, self.parts)
        frame.memory[Header.IS_CURRENT] = 0.0
