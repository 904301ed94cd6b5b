"""Runs updates that move unconstrained coordinates, and not the unknowns themselves."""

from __future__ import annotations

from collections.abc import Sequence

from minibugs.algebra.indexing import join
from minibugs.codegen.unit import Frame, Header, Memory, Unit
from minibugs.density.log_density import LogDensity
from minibugs.density.transforms import Transforms
from minibugs.jit.control import when
from minibugs.mcmc.updates.base import Update, write_each


class Unconstrained(Update):
    """Transforms the unknowns to their coordinates, runs its parts, and transforms back."""

    title = sampler = ""

    def __init__(self, code: Transforms | LogDensity, parts: Sequence[Update]) -> None:
        self._code, self.parts = code, parts
        self.transforms = code.transforms if isinstance(code, LogDensity) else code
        self.cells = self.transforms.cells
        self.cost = 2 * self.transforms.cost + sum(part.cost for part in parts)
        self.tuning = join([self.transforms.weights, self.transforms.pulls])
        self.carried = self.transforms.coordinates

    def declare(self, unit: Unit) -> None:
        self._code.declare(unit)
        super().declare(unit)

    def write(self, frame: Frame) -> None:
        with when(frame.memory[Header.IS_CURRENT].equals(0.0)):
            frame.call(self.transforms.unconstrain)
        write_each(frame, self.parts)
        frame.call(self.transforms.constrain)
        frame.memory[Header.IS_CURRENT] = float(len(self.parts) == 1)

    def start(self, memory: Memory) -> None:
        self.transforms.reset(memory)
        memory.call(self.transforms.unconstrain)
        super().start(memory)
