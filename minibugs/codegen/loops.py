"""Writes programs as vectorised loops."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from minibugs.algebra.expr import HOLE, SINK, Expr, postorder
from minibugs.algebra.indexing import Ints, offsets
from minibugs.algebra.ops import WHOLE_TOLERANCE
from minibugs.codegen import operations
from minibugs.codegen.kernels import Block, CallKernel, Clear, Kernel, Program, Write
from minibugs.codegen.operations import number
from minibugs.codegen.routines import write_call
from minibugs.codegen.tiling import Access, tiling_of
from minibugs.codegen.unit import Frame, Header
from minibugs.jit.control import function, lanes, loop, per_lane, when
from minibugs.jit.maths import floor
from minibugs.jit.values import INT32, Array, Number, Value, Var, lane_numbers, select, value

UNDEFINED_ELEMENT = -1
"""The fault site for a random subscript that chose an element with no definition."""

_WIDE_GAP = 64
"""Cells. Clearing a narrower gap along with its neighbours is cheaper than another loop."""


def write_program(frame: Frame, program: Program, element: Value | None = None) -> None:
    scalars: dict[tuple[int, int], Value] = {}
    for step in program:
        if isinstance(step, Clear):
            _clear(frame, step)
            scalars.clear()
        elif step.kernels and step.kernels[0].segment is None:
            for kernel in step.kernels:
                _writer(frame, kernel, 1, scalars).write(0, 1)
        else:
            _write_segments(frame, step, element)
            scalars.clear()


def _write_segments(frame: Frame, block: Block, element: Value | None) -> None:
    first: Number = 0
    stop: Number = frame.integer(block.segments)
    if block.of_element is not None:
        assert element is not None
        table = frame.integers(block.of_element)
        first, stop = table[element], table[element + 1]
    writers = [_writer(frame, kernel, block.segments, {}) for kernel in block.kernels]
    if len(writers) == 1 and writers[0].finishes_each_tile:
        writers[0].write(first, stop)
        return
    with loop(first, stop) as segment:
        for writer in writers:
            writer.write(segment, segment + 1)


def _clear(frame: Frame, clear: Clear) -> None:
    gaps = np.flatnonzero(np.diff(clear.cells) > _WIDE_GAP)
    ends = np.column_stack(
        [clear.cells[np.append(0, gaps + 1)], clear.cells[np.append(gaps, -1)] + 1]
    )
    _zero(
        frame.memory,
        frame.integers(frame.unit.address(clear.plane, ends)),
        frame.integer(ends.size),
    )


@function
def _zero(memory: Array, ends: Array, count: Value) -> None:
    with loop(0, count, 2) as k:
        first, stop = ends[k], ends[k + 1]
        with when(stop - first < lanes()), loop(first, stop) as i:
            memory[i] = 0.0
        with when(stop - first >= lanes()):
            with loop(first, stop - lanes(), lanes()) as i:
                memory[i] = value(0.0).spread(lanes())
            memory[stop - lanes()] = value(0.0).spread(lanes())


@function
def _scatter_add(memory: Array, addresses: Array, values: Array, first: Value, stop: Value) -> None:
    with loop(first, stop, lanes()) as k:
        for lane in range(lanes()):
            memory[addresses[k + lane]] += values[k + lane]


@function
def _scatter(memory: Array, addresses: Array, values: Array, first: Value, stop: Value) -> None:
    with loop(first, stop, lanes()) as k:
        for lane in range(lanes()):
            memory[addresses[k + lane]] = values[k + lane]


class _Writer(Protocol):
    finishes_each_tile: bool

    def write(self, first: Number, stop: Number) -> None:
        """Runs the segments from `first` to `stop`."""


def _writer(
    frame: Frame, kernel: Kernel | CallKernel, segments: int, scalars: dict[tuple[int, int], Value]
) -> _Writer:
    if isinstance(kernel, CallKernel):
        scalars.clear()
        if kernel.call.routine.name == "solve_equations":
            from minibugs.codegen.solvers.equations import EquationsWriter

            return EquationsWriter(frame, kernel, segments)
        return _CallWriter(frame, kernel, segments)
    return _KernelWriter(frame, kernel, segments, scalars)


class _CallWriter:
    finishes_each_tile = True

    def __init__(self, frame: Frame, kernel: CallKernel, segments: int) -> None:
        segment = (
            np.zeros(len(kernel.call.targets), int) if kernel.segment is None else kernel.segment
        )
        self.frame, self.kernel = frame, kernel.take(np.argsort(segment, kind="stable"))
        self.starts = frame.integers(offsets(np.bincount(segment, minlength=segments)))

    def write(self, first: Number, stop: Number) -> None:
        write_call(self.frame, self.kernel, self.starts[first], self.starts[stop])


class _KernelWriter:
    """The writer of one kernel's loop. What is the same in all rows is computed before it."""

    def __init__(
        self, frame: Frame, kernel: Kernel, segments: int, scalars: dict[tuple[int, int], Value]
    ) -> None:
        self.frame, self.kernel, self.scalars = frame, kernel, scalars
        self.parts = postorder(kernel.exprs)
        targets = [write.target for write in kernel.writes]
        self.tiling = tiling_of(kernel, segments, lanes())
        self.lanes = self.tiling.lanes
        self.finishes_each_tile = not any(self._is_deferred(target) for target in targets)
        self.values: dict[Expr, Value] = {}
        self.tile: Value = value(0)
        self.used: Number = self.lanes
        self.mask: Value | None = None

    def _is_deferred(self, target: Expr) -> bool:
        """Scattered writes are buffered, which keeps the vector loop small and free of calls."""
        if self.lanes == 1 or not target.varies:
            return False
        return target.op == "pick" or self.tiling.access(target.data) is Access.SCATTERED

    def write(self, first: Number, stop: Number) -> None:
        if self.kernel.segment is not None:
            starts = self.frame.integers(self.tiling.starts)
            with when(starts[first] < starts[stop]):
                self._write_tiles(starts[first], starts[stop])
        elif len(self.tiling.used) > 1:
            self._write_tiles(0, self.frame.integer(len(self.tiling.used)))
        else:
            self._write_tiles(0, None)

    def _write_tiles(self, first: Number, stop: Value | None) -> None:
        for part in self.parts:
            if not part.varies:
                self.values[part] = self._evaluated(part)
        for part in self.parts:
            for arg in part.args if part.varies else ():
                if not arg.varies:
                    self.values[arg].spread(self.lanes)
        stores = [self._prepared(write) for write in self.kernel.writes]
        if stop is None:
            self._write_body(value(0), stores)
        else:
            with loop(first, stop) as index:
                self._write_body(index, stores)
        for write in self.kernel.writes:
            self._forget(write.target)
        for _, finish in stores:
            finish(value(first), value(1) if stop is None else stop)

    def _write_body(self, index: Value, stores: list[_Store]) -> None:
        self.tile = index
        if self.tiling.used.min() < self.lanes:
            used = self.frame.integers(self.tiling.used)
            self.used, self.mask = used[index], lane_numbers(self.lanes) < used.load(index)
        for part in self.parts:
            if part.varies:
                self.values[part] = self._evaluated(part)
        for write, (store, _) in zip(self.kernel.writes, stores, strict=True):
            store(number(self.values[write.value]).spread(self.lanes))

    def _masked(self, x: Value, otherwise: Number) -> Value:
        return x if self.mask is None else select(self.mask, x, otherwise)

    def _evaluated(self, part: Expr) -> Value:
        args = [self.values[arg] for arg in part.args]
        width = self.lanes if part.varies else 1
        if part.op == "const":
            return self._constant(part)
        if part.op == "ref":
            return self._load(part)
        if part.op == "pick":
            return self.frame.memory[self._chosen_address(part)]
        if part.op == "subscript":
            return self._subscript(*map(number, args))
        if part.op in operations.VARIATES:
            draw = partial(operations.VARIATES[part.op], self.frame.generator)
            return per_lane(draw, width, self.used, *map(number, args))
        return operations.applied(part, args, width, self.used)

    def _constant(self, part: Expr) -> Value:
        if part.varies:
            return self.frame.numbers(part.data[self.tiling.rows]).load(
                self.tile * self.lanes, self.lanes
            )
        return operations.constant(self.frame, float(part.data))

    def _first_addresses(self, read: Expr) -> Value:
        firsts = self.frame.unit.address(read.plane, read.data[self.tiling.rows[:, 0]])
        return self.frame.integers(firsts)[self.tile]

    def _load(self, read: Expr) -> Value:
        frame = self.frame
        if not read.varies:
            key = read.plane, int(read.data)
            if key not in self.scalars:
                self.scalars[key] = frame.at(frame.unit.address(*key))[0]
            return self.scalars[key]
        access = self.tiling.access(read.data)
        if access is Access.SCATTERED:
            table = frame.integers(frame.unit.address(read.plane, read.data[self.tiling.rows]))
            return frame.memory[table.load(self.tile * self.lanes, self.lanes)]
        width = self.lanes if access is Access.RUN else 1
        return frame.memory.load(self._first_addresses(read), width).spread(self.lanes)

    def _chosen_address(self, pick: Expr) -> Value:
        """Any choice gives a safe address: an invalid one gives that of the hole, which is NaN."""
        which, choice = (number(self.values[arg]) for arg in pick.args)
        count = self.frame.real(pick.data.shape[1])
        valid = (choice >= 0.0) & (choice < count)
        place = select(valid, which * count + choice + 1, 0.0).to(INT32)
        cells = self.frame.integers(np.append(np.int64(HOLE), pick.data))[place].to(INT32)
        if (pick.data == HOLE).any():
            self._report(valid & cells.equals(HOLE), value(float(UNDEFINED_ELEMENT)), choice)
        return cells + self.frame.integer(self.frame.unit.address(pick.plane, 0)).to(INT32)

    def _subscript(self, index: Value, extent: Value, site: Value) -> Value:
        nearest = floor(index + 0.5)
        valid = (abs(index - nearest) <= WHOLE_TOLERANCE) & (nearest >= 1.0) & (nearest <= extent)
        self._report(~valid & index.equals(index), site, index)
        return select(valid, nearest, math.nan)

    def _report(self, faulty: Value, site: Value, culprit: Value) -> None:
        faulty = faulty & self.mask if self.mask is not None and faulty.lanes > 1 else faulty
        with when(faulty.any()):
            self.frame.memory[Header.FAULT_SITE] = select(faulty, site, -math.inf).max()
            self.frame.memory[Header.FAULT_VALUE] = select(faulty, culprit, -math.inf).max()

    def _forget(self, target: Expr) -> None:
        """Drops the remembered scalars that a store by rows may have changed."""
        for plane, cell in list(self.scalars) if target.varies else ():
            if plane == target.plane and (target.data == cell).any():
                del self.scalars[plane, cell]

    def _prepared(self, write: Write) -> _Store:
        """How to store a tile's values, and what to do after the tiles."""
        target, frame = write.target, self.frame
        if not target.varies:
            return self._prepared_scalar(write)

        if not self._is_deferred(target):
            return partial(self._store_directly, write), lambda *_: None
        size = self.tiling.rows.size
        buffer = frame.scratch(size)
        if target.op == "pick":
            addresses = frame.scratch(size // 2).viewed_as(INT32)
        else:
            cells: Ints = frame.unit.address(target.plane, target.data[self.tiling.rows])
            addresses = frame.integers(np.where(self.tiling.mask, cells, SINK))

        def store(x: Value) -> None:
            buffer[self.tile * self.lanes] = x
            if target.op == "pick":
                addresses[self.tile * self.lanes] = self._masked(self._safe_target(target), SINK)

        def finish(first: Value, stop: Value) -> None:
            scatter = _scatter_add if write.add else _scatter
            scatter(frame.memory, addresses, buffer, first * self.lanes, stop * self.lanes)
            self._forget(target)

        return store, finish

    def _safe_target(self, pick: Expr) -> Value:
        address = self._chosen_address(pick)
        return select(address.equals(HOLE), SINK, address)

    def _store_directly(self, write: Write, x: Value) -> None:
        memory, target = self.frame.memory, write.target
        address = (
            self._safe_target(target) if target.op == "pick" else self._first_addresses(target)
        )
        if self.lanes == 1 or self.tiling.access(target.data) is Access.RUN:
            old = memory.load(address, self.lanes)
            memory[address] = self._masked(old + x if write.add else x, old)
        elif write.add:
            memory[address] += self._masked(x, 0.0).sum()
        else:
            memory[address] = self._masked(x, -math.inf).max()

    def _prepared_scalar(self, write: Write) -> _Store:
        target, frame = write.target, self.frame
        total = Var(value(0.0).spread(self.lanes))

        def store(x: Value) -> None:
            total.now = total.now + self._masked(x, 0.0) if write.add else x

        def finish(*_: Value) -> None:
            result = total.now.sum() if write.add else total.now.max()
            if target.op == "pick":
                address = self._safe_target(target)
                frame.memory[address] = frame.memory[address] + result if write.add else result
                self.scalars.clear()
                return
            result = self._load(target) + result if write.add else result
            frame.at(frame.unit.address(target.plane, int(target.data)))[0] = result
            self.scalars[target.plane, int(target.data)] = result

        return store, finish


_Store = tuple[Callable[[Value], None], Callable[[Value, Value], None]]
