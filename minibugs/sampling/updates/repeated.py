"""Runs the updates below a cut many times, so that they settle before the cut moves again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from minibugs.algebra.indexing import join
from minibugs.codegen.unit import Frame
from minibugs.jit.control import loop
from minibugs.jit.values import Value
from minibugs.sampling.updates.base import Update

TIMES = 30


class Repeated(Update):
    title = f"{TIMES} rounds for each value of the cut"

    def __init__(self, updates: Sequence[Update]) -> None:
        self.parts = updates
        self.cells = join(update.cells for update in updates)
        self.cost = TIMES * sum(update.cost for update in updates)

    def write(self, frame: Frame) -> None:
        written = [frame.unit.define(partial(_write, update)) for update in self.parts]
        with loop(TIMES):
            for function in written:
                frame.call(function)


def _write(update: Update, frame: Frame, _: Value) -> None:
    update.write(frame)
