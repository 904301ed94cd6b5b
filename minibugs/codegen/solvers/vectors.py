"""Vectors of the program being written, as lists of values. Each lane is a system of its own."""

from __future__ import annotations

from collections.abc import Sequence

from minibugs.codegen.unit import Frame
from minibugs.jit.values import Array, Number, Value, Var, select, value

Vector = list[Value]


def plus(x: Sequence[Value], y: Sequence[Value], factor: Number | None = None) -> Vector:
    """x + factor y."""
    return [a + (b if factor is None else factor * b) for a, b in zip(x, y, strict=True)]


def dot(x: Sequence[Value], y: Sequence[Value]) -> Value:
    first, *others = (a * b for a, b in zip(x, y, strict=True))
    return sum(others, first)


def where(test: Value, x: Sequence[Value], y: Sequence[Value]) -> Vector:
    return [select(test, a, b) for a, b in zip(x, y, strict=True)]


def zeros(size: int, lanes: int) -> Vector:
    return [value(0.0).spread(lanes)] * size


class VectorVar:
    """A local variable that holds a vector."""

    def __init__(self, initial: Sequence[Value]) -> None:
        self._parts = [Var(each) for each in initial]

    @property
    def now(self) -> Vector:
        return [part.now for part in self._parts]

    @now.setter
    def now(self, vector: Sequence[Value]) -> None:
        for part, each in zip(self._parts, vector, strict=True):
            part.now = each


class Rows:
    """Vectors of one size, in memory."""

    def __init__(self, array: Array, size: int, lanes: int) -> None:
        self.array, self.size, self.lanes = array, size, lanes

    @staticmethod
    def scratch(frame: Frame, count: int, size: int, lanes: int) -> Rows:
        return Rows(frame.scratch(count * size * lanes), size, lanes)

    def __getitem__(self, row: Number) -> Vector:
        start = self.array + row * (self.size * self.lanes)
        return [start.load(k * self.lanes, self.lanes) for k in range(self.size)]

    def __setitem__(self, row: Number, vector: Sequence[Value]) -> None:
        start = self.array + row * (self.size * self.lanes)
        for k, each in enumerate(vector):
            start[k * self.lanes] = each.spread(self.lanes)
