"""Draws a finite discrete unknown from the weights of all its values."""

from __future__ import annotations

import math

from minibugs.algebra.indexing import Ints
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Unit
from minibugs.jit import random
from minibugs.jit.control import loop, when
from minibugs.jit.maths import exp
from minibugs.jit.values import REAL, Var, maximum
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.conditional import Conditional


class Enumeration(Update):
    """Single-site Gibbs sampling of unknowns with few values."""

    title = "enumeration of its values"

    def __init__(self, conditional: Conditional, cells: Ints) -> None:
        self.conditional, self.cells = conditional, cells
        self.low = conditional.store.low[cells]
        self.states = conditional.store.states(cells).astype(int)
        self.cost = float(self.states.mean()) * (conditional.cost + 40 * len(cells))

    def declare(self, unit: Unit) -> None:
        self._density = unit.define(self.conditional.write)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.conditional.setup)
        weights = frame.scratch(int(self.states.max()))
        with loop(frame.integer(len(self.cells))) as element:
            cell = frame.memory + frame.integers(self.cells)[element]
            low, states = frame.numbers(self.low)[element], frame.integers(self.states)[element]
            chosen, top = Var(cell[0]), Var(-math.inf)
            with loop(states) as k:
                cell[0] = low + k.to(REAL)
                weights[k] = frame.call(self._density, element)
                top.now = maximum(top.now, weights[k])
            with when(top.now > -math.inf):
                with loop(states) as k:
                    weights[k] = exp(weights[k] - top.now)
                chosen.now = low + random.choose(frame.generator, weights, states).to(REAL)
            cell[0] = chosen.now
            write_program(frame, self.conditional.recompute, element)
