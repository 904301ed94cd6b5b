"""The rows of a statement: its loops unrolled into columns, and its subscripts into cells."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import ZERO, Expr
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows
from minibugs.algebra.views import Split
from minibugs.errors import Span
from minibugs.limits import MAX_ELEMENTS, MAX_ROUNDS, require_room, require_within

CALLER = ""
"""In the body of a definition, the counter that holds the row of the call."""


@dataclass(frozen=True)
class Scope:
    """The rounds of the loops around a statement: a row for each, with its counters' values."""

    rows: int = 1
    counters: dict[str, Floats] = field(default_factory=dict)

    def take(self, rows: Ints) -> Scope:
        return Scope(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def at(self, row: int) -> str:
        """Words such as " when i = 3", or nothing outside loops."""
        named = {name: column for name, column in self.counters.items() if name != CALLER}
        values = ", ".join(f"{name} = {column[row]:.10g}" for name, column in named.items())
        return f" when {values}" if values else ""


class VectorSubscript(NamedTuple):
    """A vector subscript: in row r, the first `lengths[k]` of `values[k]`, where k = which[r]."""

    values: Floats
    which: Ints
    lengths: Ints

    @staticmethod
    def whole(extent: int, rows: int) -> VectorSubscript:
        values = np.arange(1.0, extent + 1)[None]
        return VectorSubscript(values, np.broadcast_to(0, (rows,)), np.array([extent]))

    @property
    def used(self) -> Mask:
        return np.asarray(np.arange(self.values.shape[1]) < self.lengths[:, None])


def numbers_of(slot: Floats | VectorSubscript) -> Floats:
    """All that a fixed subscript takes, in any row."""
    return slot.values[slot.used] if isinstance(slot, VectorSubscript) else slot


class Random(NamedTuple):
    """A subscript that depends on unknowns."""

    value: Expr
    extent: int


Slot = Floats | VectorSubscript | Random
"""A fixed scalar subscript is a column with a value for each row."""


class SelectedCells(NamedTuple):
    """What subscripts select, in the terms of a View."""

    cell_sets: Ints
    which: Ints
    shape: tuple[int, ...]
    choice: Expr | None
    lengths: Ints | None


def run_between(first: Floats, last: Floats, span: Span) -> VectorSubscript:
    """The runs first:last, which never count down."""
    rows, which = group_rows([first, last], len(first))
    lengths = np.maximum(last[rows] - first[rows] + 1, 0)
    require_within(MAX_ROUNDS, lengths.max(), "this range has {} elements", span)
    require_room(MAX_ELEMENTS, lengths.sum(), "this range has {} elements in all", span)
    if lengths.max() * len(rows) > 4 * lengths.sum() + 10_000:
        raise Split(np.log2(lengths + 1).astype(int)[which] // 2)
    values = first[rows, None] + np.arange(max(lengths.max(), 1))
    return VectorSubscript(values, which, lengths.astype(np.int64))


def _nothing(rows: int) -> SelectedCells:
    padding = np.full((1, 1, 1), ZERO, np.int32)
    return SelectedCells(padding, np.zeros(rows, np.int64), (1,), None, np.zeros(1, np.int64))


def select_cells(array: Ints, slots: Sequence[Slot], rows: int, span: Span) -> SelectedCells:
    """The cells of an array that valid subscripts select."""
    strides = [math.prod(array.shape[:axis]) for axis in range(len(slots))]
    base = np.full(rows, array.flat[0], np.int32)
    runs, choice, choices = [], None, np.zeros(1, np.int32)
    for slot, stride in zip(slots, strides, strict=True):
        if isinstance(slot, VectorSubscript):
            runs.append((slot, stride))
        elif isinstance(slot, Random):
            choice = slot.value - 1 if choice is None else choice * slot.extent + (slot.value - 1)
            choices = np.add.outer(choices, np.arange(slot.extent, dtype=np.int32) * stride).ravel()
        else:
            base += (slot.astype(np.int32) - 1) * stride
    if not runs and choice is None:
        return SelectedCells(base[:, None, None], np.arange(rows), (), None, None)
    ragged = [run for run, _ in runs if run.lengths.min() < run.values.shape[1]]
    axes = [run for run, _ in runs if run.values.shape[1] > 1 or not run.lengths.all()]
    shape = tuple(run.values.shape[1] for run in axes)
    if ragged and len(axes) > 1:
        distinct_lengths, keys = group_rows([run.lengths[run.which] for run in ragged], rows)
        if len(distinct_lengths) > 1:
            raise Split(keys)
        return _nothing(rows)
    first, which = group_rows([base, *(run.which for run, _ in runs)], rows)
    count = len(first) * len(choices) * math.prod(shape)
    require_room(MAX_ELEMENTS, count, "this selects {} elements in all", span)
    cell_sets = (base[first, None] + choices)[:, :, None]
    for run, stride in runs:
        steps = (np.where(run.used, run.values, 1).astype(np.int32) - 1) * stride
        cell_sets = cell_sets[..., None] + steps[run.which[first]][:, None, None, :]
        cell_sets = cell_sets.reshape(len(first), len(choices), -1)
    if not ragged:
        return SelectedCells(cell_sets, which, shape, choice, None)
    used = ragged[0].used[ragged[0].which[first]]
    return SelectedCells(
        np.where(used[:, None], cell_sets, ZERO), which, shape, choice, used.sum(axis=1)
    )
