"""A unit of machine code: its functions, its tables of data, and the memory that they work on."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import NO_CELLS, Floats, Ints
from minibugs.jit.control import call, define, leave, loop
from minibugs.jit.engine import MachineCode, compile_module, new_module
from minibugs.jit.values import INT, INT32, POINTER, REAL, Array, Number, Value, Var, value

ALIGNMENT = 8
"""In doubles. Every area starts on such a boundary, and has that much slack after it."""


class Header(IntEnum):
    """The words just before a memory's cells."""

    JOB = -24
    """What `Memory.map` asks for: eight words."""
    FAILED_SOLVES = -13
    """How many differential equations, integrals and roots could not be solved."""
    RESULT = -12
    """What the mapped function gave for the present row."""
    WORK = -11
    """Instructions spent beyond the fixed cost of the sweeps, as on trajectories."""
    DIVERGED = -10
    """How many sweeps of the present row had a divergent trajectory."""
    IS_CURRENT = -9
    """Whether only sweeps have changed the memory, so that what the last one left still holds."""
    GENERATOR = -8
    """Four words."""
    FAULT_SITE = -4
    FAULT_VALUE = -3
    STOP = -2
    SWEEPS = -1


def padded(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_zeros(size: int, dtype: type = np.float64) -> NDArray[Any]:
    raw: NDArray[Any] = np.zeros(size + 16, dtype)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + size]


@dataclass
class _Table:
    """Single numbers come first, so that their places do not depend on the sizes of the data."""

    dtype: type
    singles: list[float] = field(default_factory=list)
    arrays: list[NDArray[Any]] = field(default_factory=list)
    size: int = 0

    def add(self, values: ArrayLike) -> int:
        flat = np.ravel(values)
        self.arrays.append(flat)
        self.size += padded(len(flat))
        return self.size - padded(len(flat))

    def packed(self) -> tuple[NDArray[Any], int]:
        """The buffer, and the address from which arrays run up and singles run down."""
        front = 2 * padded(len(self.singles))
        buffer = aligned_zeros(front + self.size + ALIGNMENT, self.dtype)
        buffer[front - len(self.singles) : front] = self.singles[::-1]
        position = front
        for array in self.arrays:
            buffer[position : position + len(array)] = array
            position += padded(len(array))
        return buffer, buffer[front:].ctypes.data


class Unit:
    """Collects functions and tables for one store, whose size must be final."""

    def __init__(self, cells: int) -> None:
        self.module = new_module()
        self.stride = padded(cells) + 2 * ALIGNMENT
        self.size = 2 * PLANES * self.stride
        self.ints, self.reals = _Table(np.int32), _Table(np.float64)
        self.functions: dict[object, Value] = {}
        """For writers that want to find again what they have defined."""
        self._count = 0
        self._kept: dict[object, int] = {}

    def reserve(self, size: int) -> int:
        """The address of new working memory, which starts as zeros."""
        self.size += padded(size) + ALIGNMENT
        return self.size - padded(size) - ALIGNMENT

    def kept(self, owner: object, size: int) -> int:
        """Working memory that is the same whenever this owner asks."""
        if owner not in self._kept:
            self._kept[owner] = self.reserve(size)
        return self._kept[owner]

    def address(self, plane: int, cells: Any) -> Any:
        return cells + plane * self.stride

    def export(self, write: Callable[[Frame, Value], Number | None]) -> Value:
        """Writes a function that Python, too, can call."""
        return self.define(write, public=True)

    def define(self, write: Callable[[Frame, Value], Number | None], public: bool = False) -> Value:
        """Writes a function of a frame and one integer."""
        self._count += 1
        name = f"f{self._count}"
        pointer = Value("null", POINTER)
        like: list[Value | Array] = [
            Array(pointer, REAL),
            Array(pointer, INT32, True),
            Array(pointer, REAL, True),
            value(0),
        ]

        def body(memory: Array, ints: Array, reals: Array, argument: Value) -> Number | None:
            return write(Frame(self, memory, ints, reals), argument)

        return define(self.module, name, like, body, "noinline", public)

    def compile(self) -> Compiled:
        mapper = self.export(_write_map)
        return Compiled(compile_module(self.module), self, mapper)


class Frame(NamedTuple):
    """What a function being written can reach."""

    unit: Unit
    memory: Array
    ints: Array
    reals: Array

    @property
    def generator(self) -> Array:
        return (self.memory + Header.GENERATOR).viewed_as(INT)

    @property
    def pointers(self) -> tuple[Array, Array, Array]:
        return self.memory, self.ints, self.reals

    def integer(self, number: int) -> Value:
        self.unit.ints.singles.append(int(number))
        return self.ints[-len(self.unit.ints.singles)]

    def real(self, number: float) -> Value:
        self.unit.reals.singles.append(number)
        return self.reals[-len(self.unit.reals.singles)]

    def integers(self, numbers: ArrayLike) -> Array:
        return self.ints + self.integer(self.unit.ints.add(numbers))

    def numbers(self, numbers: ArrayLike) -> Array:
        return self.reals + self.integer(self.unit.reals.add(numbers))

    def at(self, address: int) -> Array:
        return self.memory + self.integer(address)

    def scratch(self, size: int) -> Array:
        return self.at(self.unit.reserve(size))

    def call(self, function: Value, argument: Number = 0) -> Value:
        return call(function, *self.pointers, argument)


def _write_map(frame: Frame, rows: Value) -> Value:
    """The loop of `Memory.map`. Gives the number of rows that it finished."""
    memory, finished = frame.memory, Var(0.0)
    numbers, pointers = ((memory + Header.JOB).viewed_as(kind) for kind in (INT, POINTER))
    function, argument, input_count, output_count = pointers[0], numbers[1], numbers[2], numbers[3]
    input_addresses, output_addresses = Array(pointers[4], INT), Array(pointers[5], INT)
    inputs, outputs = Array(pointers[6], REAL), Array(pointers[7], REAL)
    with loop(rows) as row:
        with loop(input_count) as k:
            memory[input_addresses[k]] = inputs[row * input_count + k]
        memory[Header.RESULT] = frame.call(function, argument)
        leave(~memory[Header.STOP].equals(0.0))
        with loop(output_count) as k:
            outputs[row * output_count + k] = memory[output_addresses[k]]
        finished.now += 1
    return finished.now


class Compiled:
    """A unit's machine code, with its tables. Any number of memories may share it."""

    def __init__(self, code: MachineCode, unit: Unit, mapper: Value) -> None:
        self.code, self.stride, self.size, self.mapper = code, unit.stride, unit.size, mapper
        self.tables = unit.ints.packed(), unit.reals.packed()
        self._functions: dict[str, Callable[..., float]] = {}

    def function(self, function: Value) -> Callable[..., float]:
        name = function.name[1:]
        if name not in self._functions:
            self._functions[name] = self.code.function(name, *[ctypes.c_void_p] * 3, ctypes.c_int64)
        return self._functions[name]


class Table(NamedTuple):
    """Rows of numbers, and the address in memory of each column."""

    addresses: Ints
    rows: Floats


class Memory:
    """What a unit's functions work on: a header, six planes of cells, and reserved words.

    Python calls machine code only through `call` and `map`, which both release the GIL.
    """

    def __init__(
        self, code: Compiled, cells: Floats, seed: np.random.SeedSequence | int = 0
    ) -> None:
        buffer = aligned_zeros(code.size - Header.JOB)
        self.code = code
        self.header: Floats = buffer[: -Header.JOB]
        """Index it with `Header`."""
        self.words: Floats = buffer[-Header.JOB :]
        self.planes: Floats = self.words[: 2 * PLANES * code.stride].reshape(2 * PLANES, -1)
        self.planes[: len(cells), : cells.shape[1]] = cells
        self._pointers = self.words.ctypes.data, code.tables[0][1], code.tables[1][1]
        self.generator = self.header.view(np.uint64)[Header.GENERATOR : Header.FAULT_SITE]
        self.generator[:] = generator_state(seed)

    def call(self, function: Value, argument: int = 0) -> float:
        return self.code.function(function)(*self._pointers, argument)

    def map(
        self, function: Value, inputs: Table | int, outputs: Ints = NO_CELLS, argument: int = 0
    ) -> Floats:
        """For each row, or so many times: sets the inputs, calls the function, reads the outputs.

        The outputs are addresses, such as `Header.RESULT`. The stop flag ends it early.
        """
        if isinstance(inputs, int):
            inputs = Table(NO_CELLS, np.empty((inputs, 0)))
        else:
            self.header[Header.IS_CURRENT] = 0
        arrays: list[NDArray[Any]] = [
            np.ascontiguousarray(inputs.addresses, np.int64),
            np.ascontiguousarray(outputs, np.int64),
            np.ascontiguousarray(inputs.rows, np.float64),
            np.empty((len(inputs.rows), len(outputs))),
        ]
        address = ctypes.cast(self.code.function(function), ctypes.c_void_p).value  # type: ignore[arg-type]
        job: tuple[Any, ...] = address, argument, len(inputs.addresses), len(outputs)
        self.header.view(np.uint64)[:8] = *job, *(array.ctypes.data for array in arrays)
        return arrays[-1][: int(self.call(self.code.mapper, len(inputs.rows)))]


def generator_state(seed: np.random.SeedSequence | int) -> NDArray[np.uint64]:
    return np.asarray(np.random.SFC64(seed).state["state"]["state"])


def compile_function(
    cells: int, write: Callable[[Frame, Value], Number | None]
) -> tuple[Compiled, Value]:
    """A unit of one function, for a store of so many cells."""
    unit = Unit(cells)
    function = unit.export(write)
    return unit.compile(), function
