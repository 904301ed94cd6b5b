"""The cells of a model: one flat address space, and what is known about each cell."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minibugs.algebra.evaluate import chosen_cells, evaluate_known
from minibugs.algebra.expr import (
    HOLE,
    PLANES,
    ZERO,
    Expr,
    Facts,
    Plane,
    const,
    pick,
    postorder,
    rebuild,
    ref,
)
from minibugs.algebra.indexing import Floats, Ints, Mask, group_rows
from minibugs.algebra.nodes import Computed, Link, Map, RoutineCall
from minibugs.algebra.ops import log
from minibugs.algebra.routines import Routine
from minibugs.limits import MAX_ELEMENTS, require_room

_WHOLE, _FINITE, _LOG, _LOG_COMPLEMENT = 1, 2, 4, 8
_COLUMNS = {
    "kind": "i1",
    "flags": "i1",
    "node": "i4",
    "row": "i4",
    "twin": "i4",
    "low": "f8",
    "high": "f8",
}


class Kind(IntEnum):
    UNDEFINED = 0
    FIXED = 1
    INPUT = 2
    """Data that may be replaced between runs, and so is not folded into the program."""
    UNKNOWN = 3
    COMPUTED = 4


def planes_of(value: Expr, logs: int) -> tuple[Expr, ...]:
    """A value with its first `logs` log planes."""
    return (value, *(log(1 - value if k else value) for k in range(logs)))


class Store:
    """The table of a model's cells: for each scalar, its kind, its bounds and what computes it.

    It only grows. A built graph's store is frozen, and whoever needs more cells takes a copy.
    """

    kind: NDArray[np.int8]
    flags: NDArray[np.int8]
    node: NDArray[np.int32]
    """For a computed cell, its place in `nodes`; 0 for any other."""
    row: NDArray[np.int32]
    twin: NDArray[np.int32]
    """A cell that always has the same value, and is read in this one's place; 0 for none."""
    low: Floats
    """A lower bound, which for a fixed cell is its value."""
    high: Floats

    def __init__(self) -> None:
        self.size = 0
        self.nodes: list[Computed] = [Map(np.zeros(0, np.int32), (), stored=True)]
        for name, dtype in _COLUMNS.items():
            setattr(self, name, np.zeros(1024, dtype))
        self.allocate(3)
        self.fix(np.array([ZERO]), 0.0)

    def copy(self) -> Store:
        other = copy.copy(self)
        other.nodes = list(self.nodes)
        other._make_room(self.size)
        return other

    def freeze(self) -> None:
        """Makes any change an error."""
        for name in _COLUMNS:
            getattr(self, name).flags.writeable = False

    def _make_room(self, size: int) -> None:
        for name, dtype in _COLUMNS.items():
            column = np.zeros(size + size // 16 + 4096, dtype)
            column[: self.size] = getattr(self, name)[: self.size]
            setattr(self, name, column)

    def allocate(self, count: int) -> Ints:
        assert self.kind.flags.writeable, "the store is frozen; work on a copy"
        if self.size + count > len(self.kind):
            require_room(MAX_ELEMENTS, self.size + count, "the model needs {} elements or more")
            self._make_room(self.size + count)
        self.size += count
        return np.arange(self.size - count, self.size, dtype=np.int32)

    def mask(self, cells: Ints | None = None) -> Mask:
        """One flag for each cell, set for these."""
        marked = np.zeros(self.size, bool)
        if cells is not None:
            marked[cells] = True
        return marked

    def of_kind(self, kind: Kind) -> Mask:
        return np.asarray(self.kind[: self.size] == kind)

    def fix(self, cells: Ints, values: ArrayLike) -> None:
        values = np.asarray(values, np.float64)
        finite = np.isfinite(values)
        self.kind[cells], self.low[cells], self.high[cells] = Kind.FIXED, values, values
        self.node[cells] = 0
        whole = (finite & (values == np.floor(values))).view(np.int8)
        self.flags[cells] = whole + finite.view(np.int8) * _FINITE + (_LOG + _LOG_COMPLEMENT)

    def constant(self, values: ArrayLike) -> Ints:
        cells = self.allocate(np.size(values)).reshape(np.shape(values))
        self.fix(cells, values)
        return cells

    def declare(self, cells: Ints, kind: Kind, facts: Facts) -> None:
        self.kind[cells], self.low[cells], self.high[cells] = kind, facts.low, facts.high
        self.node[cells] = 0
        logs = (0, _LOG, _LOG + _LOG_COMPLEMENT)[facts.logs]
        self.flags[cells] = facts.whole * _WHOLE + facts.finite * _FINITE + logs

    def variables(self, count: int, facts: Facts) -> Ints:
        """New cells that the machine code sets."""
        cells = self.allocate(count)
        self.declare(cells, Kind.UNKNOWN, facts)
        return cells

    def like(self, cells: Ints) -> Ints:
        """New cells of the same kinds, with the same bounds."""
        new = self.allocate(len(cells))
        for column in (self.kind, self.flags, self.low, self.high):
            column[new] = column[cells]
        return new

    def is_whole(self, cells: Ints) -> Mask:
        return np.asarray(self.flags[cells] & _WHOLE > 0)

    def logs(self, cells: Ints) -> Ints:
        """How many of its log planes each cell keeps."""
        flags = self.flags[cells]
        return np.asarray((flags & _LOG > 0).astype(np.int64) + (flags & _LOG_COMPLEMENT > 0))

    def states(self, cells: Ints) -> Floats:
        """How many values each whole-numbered cell can take."""
        return self.high[cells] - self.low[cells] + 1

    def facts(self, cells: Ints) -> Facts:
        flags = int(np.bitwise_and.reduce(self.flags[cells], axis=None))
        low, high = float(self.low[cells].min()), float(self.high[cells].max())
        if not low <= high:
            return Facts()
        logs = (bool(flags & _LOG) + bool(flags & _LOG_COMPLEMENT)) if low >= 0 else 0
        return Facts(low, high, bool(flags & _WHOLE), bool(flags & _FINITE), logs)

    def read(self, cells: Ints) -> Expr:
        """The expression that reads one of these cells in each row."""
        if (self.kind[cells] == Kind.FIXED).all():
            return const(self.low[cells])
        if (twins := self.twin[cells]).any():
            cells = np.where(twins, twins, cells)
        return ref(cells, self.facts(cells))

    def canonical(self, cells: Ints) -> Ints:
        """The cells, renamed so that those which always hold equal values are the same."""
        twins = self.twin[cells]
        cells = np.where(twins, twins, cells)
        fixed = self.kind[cells] == Kind.FIXED
        if fixed.any():
            first, group = group_rows([self.low[cells[fixed]]], int(fixed.sum()))
            cells[fixed] = cells[fixed][first][group]
        return cells

    def group_equal_rows(self, exprs: Sequence[Expr], rows: int) -> tuple[Ints, Ints]:
        """Groups the rows in which the expressions are the same, like `group_rows`."""
        leaves = [part for part in postorder(exprs) if part.data.ndim == 1]
        keys = [leaf.data if leaf.is_constant else self.canonical(leaf.data) for leaf in leaves]
        return group_rows(keys, rows)

    def distinct_cell_sets(self, cell_sets: Ints) -> tuple[Ints, Ints]:
        """The cell sets that differ, and the place of each given cell set among them."""
        cell_sets = self.canonical(cell_sets)
        first, place = group_rows(cell_sets.reshape(len(cell_sets), -1).T, len(cell_sets))
        return cell_sets[first], place

    def pick(self, cell_sets: Ints, which: Expr, choice: Expr) -> Expr:
        if choice.is_constant:
            return self.read(chosen_cells(cell_sets, which.data, choice.data))
        used, place = group_rows([which.data], which.data.size)
        cell_sets, merged = self.distinct_cell_sets(
            cell_sets[np.atleast_1d(which.data)[used].astype(int)]
        )
        which, defined = const(merged[place]), cell_sets[cell_sets != HOLE]
        return pick(cell_sets, which, choice, self.facts(defined) if len(defined) else Facts())

    def refresh(self, exprs: Sequence[Expr]) -> list[Expr]:
        """Rebuilds the expressions with all that is now known about the cells they read."""

        def reread(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
            if not part.is_read:
                return None
            value = self.read(part.data) if part.op == "ref" else self.pick(part.data, *args)
            return planes_of(value, part.plane)[-1]

        return rebuild(exprs, reread)

    def known(
        self, exprs: Sequence[Expr], rows: Ints | int, given: dict[Expr, Floats] | None = None
    ) -> list[Floats]:
        """The values that the fixed cells and any given parts decide, with NaN for the rest."""

        def load(plane: int, cells: Any) -> Any:
            value = np.where(self.kind[cells] == Kind.FIXED, self.low[cells], np.nan)
            return (value, np.log(value), np.log1p(-value))[plane] if plane else value

        return evaluate_known(exprs, load, rows, given or {})

    def add(self, node: Computed, facts: Facts | None = None) -> None:
        """Makes the node the definition of its cells."""
        if facts is None:
            facts = node.exprs[0].facts if isinstance(node, Map) else node.routine.facts
        logs = len(node.exprs) - 1 if isinstance(node, Map) else 0
        self.declare(node.targets, Kind.COMPUTED, facts._replace(logs=logs))
        self.replace(node)

    def replace(self, node: Computed) -> None:
        """Puts an equivalent node in place of its cells' present definition."""
        self.node[node.targets] = len(self.nodes)
        self.row[node.targets] = np.arange(len(node.targets))[:, None]
        self.nodes.append(node)

    def assign(self, cells: Ints, value: Expr, logs: int = 0, stored: bool = False) -> None:
        """Defines the cells. Those whose value is already certain become fixed."""
        if value.is_constant:
            self.fix(cells, value.data)
            return
        node = Map(cells, planes_of(value, logs), stored)
        (known,) = self.known([value], len(cells))
        unsure = np.isnan(known)
        if not unsure.all():
            self.fix(cells[~unsure], known[~unsure])
            if not unsure.any():
                return
            node = node.take(np.flatnonzero(unsure))
        self.add(node)

    def define(self, value: Expr, rows: int, logs: int = 0, stored: bool = False) -> Ints:
        """Cells that hold the expression, one for each row."""
        if value.op == "ref" and value.plane == Plane.VALUE:
            return value.column(rows)
        cells = self.allocate(rows if value.varies else 1)
        self.assign(cells, value, logs, stored)
        return np.broadcast_to(cells, (rows,))

    def call(self, routine: Routine, links: list[Link], rows: int, outputs: int) -> Ints:
        """Cells that hold a routine's results, with one line for each row."""
        if all((self.kind[link.cell_sets] == Kind.FIXED).all() for link in links):
            return self.constant(apply_routine(routine, links, self.low))
        cells = self.allocate(rows * outputs).reshape(outputs, rows).T
        self.add(RoutineCall(routine, links, cells))
        return cells

    def definers(self, cells: Ints) -> list[Computed]:
        """The nodes that compute any of the cells."""
        return [self.nodes[index] for index in np.unique(self.node[cells]) if index]

    def memory(self, planes: int = PLANES) -> Floats:
        """Fresh memory of shape (planes, cells), holding the fixed values."""
        memory = np.zeros((planes, self.size))
        memory[Plane.VALUE] = np.nan
        fixed, (value, logs, complements) = self.of_kind(Kind.FIXED), memory[:PLANES]
        np.copyto(value, self.low[: self.size], where=fixed)
        with np.errstate(all="ignore"):  # in place, since these may be most of the memory in use
            np.log(value, out=logs)
            np.log1p(np.negative(value, out=complements), out=complements)
        return memory


def apply_routine(routine: Routine, links: Sequence[Link], values: Floats) -> Floats:
    arguments = [
        values[link.cell_sets][link.which if link.which is not None else ...] for link in links
    ]
    with np.errstate(all="ignore"):
        return np.asarray(routine.evaluate(*arguments))


def set_values(memory: Floats, cells: Ints | slice, values: Floats) -> None:
    """Writes values together with their log planes."""
    with np.errstate(all="ignore"):
        memory[:PLANES, cells] = values, np.log(values), np.log1p(-values)
