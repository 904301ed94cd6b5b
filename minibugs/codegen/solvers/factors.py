"""The LU factors of the matrix of a stiff step.

There is no pivoting, so that all lanes take the same path. Shortening the step brings the matrix as
near to the identity as is needed (Sandu et al. 1997).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Mask
from minibugs.codegen.solvers.vectors import Vector
from minibugs.codegen.unit import Frame
from minibugs.jit.control import loop, when
from minibugs.jit.linear_algebra import fill
from minibugs.jit.values import Number, Value, Var, value

_MOST_WRITTEN_OUT = 250
"""Entries of the factors. So few are written without loops, and their zeros are skipped."""


class Factors:
    """An LU factorisation in machine code, with one matrix in each lane."""

    def __init__(self, frame: Frame, pattern: Mask, lanes: int) -> None:
        """The pattern has the entries that may differ from 0, and the diagonal."""
        self._size, self._lanes, self._pattern = len(pattern), lanes, pattern.copy()
        for k, rest in enumerate(self._pattern[j:, j:] for j in range(1, self._size)):
            rest |= np.outer(self._pattern[k + 1 :, k], self._pattern[k, k + 1 :])
        self._has_loops = self._pattern.sum() > _MOST_WRITTEN_OUT
        self._entries = frame.scratch(pattern.size * lanes)
        self._work = frame.scratch(self._size * lanes)

    def _range(self, first: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        """Each index in turn, or one that stands for them all in a loop."""
        if self._has_loops:
            with loop(first, stop, step) as index:
                yield index
        else:
            yield from range(first, stop, step)

    def _has(self, i: Any, j: Any) -> bool:
        return bool(self._has_loops or self._pattern[i, j])

    def __getitem__(self, place: tuple[Number, Number]) -> Value:
        return self._entries.load((place[0] * self._size + place[1]) * self._lanes, self._lanes)

    def __setitem__(self, place: tuple[Number, Number], entry: Value) -> None:
        self._entries[(place[0] * self._size + place[1]) * self._lanes] = entry.spread(self._lanes)

    def factorise(self, entries: Mapping[tuple[int, int], Value]) -> None:
        """The diagonal is left with the reciprocals of U's."""
        size = self._size
        if self._has_loops:
            fill(self._entries, 0.0, value(size * size * self._lanes))
        else:
            places = np.argwhere(self._pattern).tolist()
            entries = {(i, j): entries.get((i, j), value(0.0)) for i, j in places}
        for place, entry in entries.items():
            self[place] = entry
        for k in self._range(0, size):
            self[k, k] = reciprocal = 1 / self[k, k]
            for i in self._range(k + 1, size):
                if self._has(i, k):
                    self[i, k] = factor = self[i, k] * reciprocal
                    self._eliminate(i, k, factor)

    def _eliminate(self, i: Any, k: Any, factor: Value) -> None:
        with when((~factor.equals(0.0)).any()) if self._has_loops else nullcontext():
            for j in self._range(k + 1, self._size):
                if self._has(k, j):
                    self[i, j] -= factor * self[k, j]

    def solved(self, vector: Vector, transposed: bool = False) -> Vector:
        size, lanes, x = self._size, self._lanes, self._work

        def substitute(i: Any, first: Any, stop: Any, has_diagonal: bool) -> None:
            rest = Var(x.load(i * lanes, lanes))
            for j in self._range(first, stop):
                place = (j, i) if transposed else (i, j)
                if self._has(*place):
                    rest.now -= self[place] * x.load(j * lanes, lanes)
            x[i * lanes] = rest.now * self[i, i] if has_diagonal else rest.now

        for k, each in enumerate(vector):
            x[k * lanes] = each
        for i in self._range(0, size):
            substitute(i, 0, i, transposed)
        for i in self._range(size - 1, -1, -1):
            substitute(i, i + 1, size, not transposed)
        return [x.load(k * lanes, lanes) for k in range(size)]
