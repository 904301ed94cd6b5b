"""Runs computed nodes by NumPy or, for a long recursion or a solver, as machine code."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.nodes import RoutineCall
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Store
from minibugs.codegen.kernels import block_of, merged
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Memory, compile_function

_MOST_INTERPRETED_STEPS = 150
"""Up to here, running the steps in NumPy is quicker than compiling them."""


class Runner:
    """Brings some computed cells up to date, in memory that NumPy holds."""

    def __init__(self, store: Store, wanted: Ints) -> None:
        self.flow, self._compiled = schedule(store, wanted), None
        stages = self.flow.stages
        steps = sum((each.levels.max() + 1) * len(each.nodes) for each in stages if each.recursive)
        calls = [node for stage in stages for node in stage.nodes if isinstance(node, RoutineCall)]
        if steps > _MOST_INTERPRETED_STEPS or any(call.routine.is_solver for call in calls):
            program = merged(store, [block_of(stage) for stage in stages])
            self._compiled = compile_function(
                store.size, lambda frame, _: write_program(frame, program)
            )

    def run(self, memory: Floats, rng: np.random.Generator) -> None:
        if self._compiled is None:
            interpret(self.flow, memory, rng)
            return
        code, function = self._compiled
        own = Memory(code, memory, int(rng.integers(2**63)))
        own.call(function)
        memory[:] = own.planes[:PLANES, : memory.shape[1]]
