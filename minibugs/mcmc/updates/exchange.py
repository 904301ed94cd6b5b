"""Slice sampling along directions that keep fixed sums as they are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import Plane
from minibugs.algebra.indexing import Ints, offsets
from minibugs.codegen.unit import Frame, Unit
from minibugs.jit import random
from minibugs.jit.control import give, leave, loop, repeat, when
from minibugs.jit.maths import floor, ilogit, log1p, log_sum_exp, softplus
from minibugs.jit.values import INT, Array, Value, select
from minibugs.mcmc.updates.conditional import Conditional
from minibugs.mcmc.updates.slice import SliceUpdate
from minibugs.structure.lattice import Move

_ONE_MORE_MOVE = 0.15
"""The chance of adding another move to a direction. Any sum of them can then be drawn, so that no
solution is out of reach, whatever lies between."""


class _WithinLines(SliceUpdate):
    """Each element is a line of cells, which gets several moves in a sweep."""

    def __init__(self, conditional: Conditional, lines: Ints, moves_each: int) -> None:
        super().__init__(conditional)
        self.lines, self.cells, self._moves_each = lines, lines.ravel(), moves_each
        self.cost *= moves_each

    def write(self, frame: Frame) -> None:
        with loop(frame.integer(self._moves_each)):
            super().write(frame)

    def _line(self, frame: Frame, element: Value) -> tuple[Array, Array, Array]:
        """Its cells, and their lower and upper bounds."""
        store, first = self.conditional.store, element * frame.integer(self.lines.shape[1])
        low, high = (frame.numbers(bound[self.lines]) + first for bound in (store.low, store.high))
        return frame.integers(self.lines) + first, low, high


class CountExchange(_WithinLines):
    """Moves whole numbers along a random sum of moves, by the floor of a real amount."""

    title, least_width = "slice sampling of counts that keep their sums", 2.0

    def __init__(self, conditional: Conditional, lines: Ints, moves: Sequence[Move]) -> None:
        super().__init__(conditional, lines, lines.shape[1])
        self._starts = offsets(np.array([len(move) for move in moves]))
        self._places = np.array([place for move in moves for place in move])
        self._changes = np.array([change for move in moves for change in move.values()])

    def declare(self, unit: Unit) -> None:
        self._origin, self._direction = (unit.reserve(self.lines.shape[1]) for _ in range(2))
        super().declare(unit)

    def begin(self, frame: Frame, element: Value) -> Value:
        origin, direction = frame.at(self._origin), frame.at(self._direction)
        cells, generator = self._line(frame, element)[0], frame.generator
        with loop(frame.integer(self.lines.shape[1])) as k:
            origin[k], direction[k] = frame.memory[cells[k]], 0.0
        starts, places = frame.integers(self._starts), frame.integers(self._places)
        with repeat():
            move = random.below(generator, frame.integer(len(self._starts) - 1))
            sign = select(random.uniform(generator) < 0.5, -1.0, 1.0)
            with loop(starts[move], starts[move + 1]) as k:
                direction[places[k]] += sign * frame.numbers(self._changes)[k]
            leave(random.uniform(generator) > frame.real(_ONE_MORE_MOVE * (len(self._starts) > 2)))
        return random.uniform(generator)

    def place(self, frame: Frame, element: Value, x: Value) -> None:
        origin, direction = frame.at(self._origin), frame.at(self._direction)
        cells, low, high = self._line(frame, element)
        with loop(frame.integer(self.lines.shape[1])) as k:
            new = origin[k] + floor(x) * direction[k]
            with when(~((new >= low[k]) & (new <= high[k]))):
                give(-math.inf)
            frame.memory[cells[k]] = new


class ShareExchange(_WithinLines):
    """Moves the log of the ratio of two positive parts, and so follows either to any smallness."""

    title = "slice sampling of pairs that keep their sum"

    def __init__(self, conditional: Conditional, lines: Ints) -> None:
        super().__init__(conditional, lines, lines.shape[1] - 1)

    def declare(self, unit: Unit) -> None:
        self._pair, self._sum = unit.reserve(2), unit.reserve(2)  # the sum, and then its log
        super().declare(unit)

    def begin(self, frame: Frame, element: Value) -> Value:
        size, pair = frame.integer(self.lines.shape[1]), frame.at(self._pair).viewed_as(INT)
        first, other = random.below(frame.generator, size), random.below(frame.generator, size - 1)
        pair[0], pair[1] = first, other + (other >= first).to(INT)
        a, b = (self._line(frame, element)[0][pair[k]] for k in range(2))
        values, logs, total = frame.memory, _plane(frame, Plane.LOG), frame.at(self._sum)
        total[0], total[1] = values[a] + values[b], log_sum_exp(logs[a], logs[b])
        return logs[a] - logs[b]

    def place(self, frame: Frame, element: Value, x: Value) -> None:
        pair, total = frame.at(self._pair).viewed_as(INT), frame.at(self._sum)
        cells, low, high = self._line(frame, element)
        for k, logit in ((pair[0], x), (pair[1], -x)):
            part = total[0] * ilogit(logit)
            with when(~((part + math.ulp(0) >= low[k]) & (part <= high[k]))):
                give(-math.inf)
            frame.memory[cells[k]] = part
            _plane(frame, Plane.LOG)[cells[k]] = total[1] - softplus(-logit)
            _plane(frame, Plane.LOG_COMPLEMENT)[cells[k]] = log1p(-part)

    def log_density(self, frame: Frame, element: Value, x: Value) -> Value:
        return super().log_density(frame, element, x) - softplus(x) - softplus(-x)


def _plane(frame: Frame, plane: Plane) -> Array:
    return frame.at(frame.unit.address(plane, 0))
