"""Slice sampling (Neal 2003) of one element at a time. It takes any unknown."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Memory, Table, Unit
from minibugs.jit import random
from minibugs.jit.control import call, function, give, leave, loop, repeat, when
from minibugs.jit.maths import floor, log, log1p
from minibugs.jit.values import Array, Value, Var, maximum, select
from minibugs.mcmc.updates.base import Update, Window
from minibugs.mcmc.updates.conditional import Conditional

_MOST_STEPS = 32
"""Neal's m: the limit on stepping out, which only matters while the width is far too small."""
_MOST_SHRINKS = 200
"""Enough to shrink any interval to rounding error."""
_WIDE, _WIDE_CHANCE = 60.0, 0.05
"""Now and then a far wider interval lets the chain jump to another mode, for a few more shrinks."""
_EVALUATIONS, _OVERHEAD = 6, 150
"""Of the density, and further instructions, in a typical move with a tuned width."""


@function
def _slice(
    memory: Array,
    ints: Array,
    reals: Array,
    generator: Array,
    density: Value,
    element: Value,
    point: Array,
    width: Value,
) -> None:
    """Moves point[0], which `density` reads. Its last evaluation is at the new point."""

    def at(x: Value) -> Value:
        point[0] = x
        return call(density, memory, ints, reals, element)

    width = select(
        random.uniform(generator) < _WIDE_CHANCE, maximum(_WIDE * width, _WIDE / 3), width
    )
    start = point[0]
    level = at(start) + log(random.uniform(generator))
    left = Var(start - width * random.uniform(generator))
    right = Var(left.now + width)
    leftward = floor(_MOST_STEPS * random.uniform(generator))
    for end, step, budget in ((left, -width, leftward), (right, width, _MOST_STEPS - 1 - leftward)):
        steps = Var(budget)
        with repeat():
            leave(steps.now <= 0.0)
            leave(~(at(end.now) > level))
            end.now += step
            steps.now -= 1
    with loop(_MOST_SHRINKS):
        x = left.now + (right.now - left.now) * random.uniform(generator)
        with when(at(x) > level):
            give()
        left.now, right.now = select(x < start, x, left.now), select(x < start, right.now, x)
    at(start)


def store_natural(frame: Frame, cell: Value, x: Value, logs: int) -> None:
    frame.memory[cell] = x
    for plane in range(1, logs + 1):
        frame.at(frame.unit.address(plane, 0))[cell] = log(x) if plane == 1 else log1p(-x)


class SliceUpdate(Update):
    """Moves each element along a line, with a width that it learns in the burn-in."""

    sampler, least_width = "slice", 0.0

    def __init__(self, conditional: Conditional) -> None:
        self.conditional, self.count = conditional, conditional.count
        self.cost = _EVALUATIONS * conditional.cost + _OVERHEAD * self.count

    @abstractmethod
    def begin(self, frame: Frame, element: Value) -> Value:
        """The element's position on its line."""

    @abstractmethod
    def place(self, frame: Frame, element: Value, x: Value) -> None:
        """Sets the cells for a position, or gives minus infinity if that is out of bounds."""

    def log_density(self, frame: Frame, element: Value, x: Value) -> Value:
        """Of a position that has been placed."""
        return self.conditional.write(frame, element)

    def declare(self, unit: Unit) -> None:
        self._point, self._rate, self._widths = (
            unit.reserve(1),
            unit.reserve(1),
            unit.reserve(self.count),
        )
        self.widths = self._widths + np.arange(self.count)
        self.tuning = np.append(self.widths, self._rate)

        def density(frame: Frame, element: Value) -> Value:
            x = frame.at(self._point)[0]
            self.place(frame, element, x)
            return self.log_density(frame, element, x)

        self._density = unit.define(density)

    def at(self, frame: Frame, element: Value, x: Value) -> Value:
        """Places the element, and gives the log density there."""
        frame.at(self._point)[0] = x
        return frame.call(self._density, element)

    def write(self, frame: Frame) -> None:
        write_program(frame, self.conditional.setup)
        with loop(frame.integer(self.count)) as element:
            self.move(frame, element)
        rate = frame.at(self._rate)
        rate[0] = rate[0] / (1 + rate[0] / 4)

    def move(self, frame: Frame, element: Value) -> None:
        point, widths = frame.at(self._point), frame.at(self._widths)
        point[0] = start = self.begin(frame, element)
        _slice(*frame.pointers, frame.generator, self._density, element, point, widths[element])
        ideal = maximum(3 * abs(point[0] - start), max(self.least_width, 1e-300))
        widths[element] += frame.at(self._rate)[0] * (ideal - widths[element])

    def start(self, memory: Memory) -> None:
        memory.words[self.widths] = max(1.0, self.least_width)

    def begin_window(self, memory: Memory, window: Window) -> None:
        memory.words[self._rate] = 0.5

    def end_window(
        self, memories: Sequence[Memory], draws: Sequence[Table], window: Window
    ) -> None:
        widths = np.mean([memory.words[self.widths] for memory in memories], axis=0)
        for memory in memories:
            memory.words[self._rate], memory.words[self.widths] = 0, widths


class RealSlice(SliceUpdate):
    """Moves the unconstrained coordinates of some cells."""

    title = "slice sampling"

    def __init__(self, conditional: Conditional, coordinates: Ints, cells: Ints) -> None:
        super().__init__(conditional)
        self.coordinates, self.cells = coordinates, cells

    def begin(self, frame: Frame, element: Value) -> Value:
        return frame.memory[frame.integers(self.coordinates)[element]]

    def place(self, frame: Frame, element: Value, x: Value) -> None:
        frame.memory[frame.integers(self.coordinates)[element]] = x


class WholeSlice(SliceUpdate):
    """A whole number is the floor of a real one whose density is a staircase."""

    title, least_width = "discrete slice sampling", 2.0

    def __init__(self, conditional: Conditional, cells: Ints) -> None:
        super().__init__(conditional)
        self.cells = cells

    def begin(self, frame: Frame, element: Value) -> Value:
        return frame.memory[frame.integers(self.cells)[element]] + random.uniform(frame.generator)

    def place(self, frame: Frame, element: Value, x: Value) -> None:
        store = self.conditional.store
        low, high = (frame.numbers(bound[self.cells])[element] for bound in (store.low, store.high))
        with when(~((floor(x) >= low) & (floor(x) <= high))):
            give(-math.inf)
        frame.memory[frame.integers(self.cells)[element]] = floor(x)
