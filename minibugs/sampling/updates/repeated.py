"""Runs the updates below a cut many times, so that they settle before the cut moves again."""

from __future__ import annotations

from collections.abc import Sequence

from minibugs.algebra.indexing import join
from minibugs.codegen.unit import Frame
from minibugs.jit.control import loop
from minibugs.sampling.updates.base import Update

TIMES = 30


class Repeated(Update):
    title = f"{TIMES} rounds for each value of the cut"

    def __init__(self, updates: Sequence[Update]) -> None:
        self.parts = updates
        self.cells = join(update.cells for update in updates)
        self.cost = TIMES * sum(update.cost for update in updates)

    def write(self, frame: Frame) -> None:
        with loop(TIMES):
            for update in self.parts:
                update.write(frame)
