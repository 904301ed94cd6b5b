"""Runs computed nodes by NumPy or, where a long recursion would make that slow, as machine code."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import block_of, merged
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, Unit

_MOST_INTERPRETED_STEPS = 150


class Runner:
    def __init__(self, store: Store, wanted: Ints) -> None:
        self.flow, self.code = schedule(store, wanted), None
        stages = self.flow.stages
        if (
            sum((stage.levels.max() + 1) * len(stage.nodes) for stage in stages if stage.recursive)
            > _MOST_INTERPRETED_STEPS
        ):
            program, unit = merged(store, [block_of(stage) for stage in stages]), Unit(store.size)
            self._name = unit.export(lambda frame, _: write_program(frame, program))
            self.code = unit.compile()

    def run(self, memory: Floats, rng: np.random.Generator) -> None:
        if self.code is None:
            interpret(self.flow, memory, rng)
            return
        own = Memory(self.code, memory, np.random.SeedSequence(int(rng.integers(2**63))))
        self.code.call(self._name, own)
        memory[:] = own.planes[:PLANES, : memory.shape[1]]
