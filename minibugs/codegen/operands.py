"""The arguments and results of a routine, as its machine code sees them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from minibugs.algebra.expr import PLANES
from minibugs.codegen.unit import Frame
from minibugs.jit.control import loop
from minibugs.jit.values import REAL, Array, Number, Value


@dataclass(frozen=True)
class Operand:
    """One row's array, which is reached through the numbers of its cells."""

    frame: Frame
    cells: Array
    size: int

    @property
    def count(self) -> Value:
        return self.frame.integer(self.size)

    @property
    def side(self) -> Value:
        return self.frame.integer(math.isqrt(self.size))

    def element(self, k: Number, plane: int = 0) -> Array:
        return self.frame.at(self.frame.unit.address(plane, 0)) + self.cells[k]

    def copied(self, plane: int = 0) -> Array:
        copy = self.frame.scratch(self.size)
        with loop(self.count) as k:
            copy[k] = self.element(k, plane)[0]
        return copy

    def set(self, element: Callable[[Value], Value]) -> None:
        with loop(self.count) as k:
            self.element(k)[0] = element(k)

    def add_to_slopes(self, element: Callable[[Value], Value]) -> None:
        with loop(self.count) as k:
            self.element(k, PLANES)[0] += element(k)

    def work(self, kind: str = REAL) -> Array:
        return self.frame.scratch(self.size).viewed_as(kind)
