"""A compiled unit: its functions, its tables of data, and the memory that each chain gives it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Floats
from minibugs.jit.control import call, define
from minibugs.jit.engine import MachineCode, compile_module, new_module
from minibugs.jit.values import INT, INT32, POINTER, REAL, Array, Number, Value, value

ALIGNMENT = 8
"""In doubles. Every area starts on such a boundary, and has that much slack after it."""


class Header(IntEnum):
    """The words just before a chain's cells."""

    SPARE_GENERATOR = -12
    """For draws that must not disturb the others."""
    GENERATOR = -8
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
        self._count = 0

    def reserve(self, size: int) -> int:
        """The address of new working memory, which starts as zeros."""
        self.size += padded(size) + ALIGNMENT
        return self.size - padded(size) - ALIGNMENT

    def address(self, plane: int, cells: Any) -> Any:
        return cells + plane * self.stride

    def export(self, write: Callable[[Frame, Value], Number | None]) -> str:
        """Writes a function that Python can call by the name that this gives."""
        return self.define(write, public=True).name[1:]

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
        return Compiled(compile_module(self.module), self)


class Frame(NamedTuple):
    """What a function being written can reach."""

    unit: Unit
    memory: Array
    ints: Array
    reals: Array
    stream: int = Header.GENERATOR

    @property
    def generator(self) -> Array:
        return (self.memory + self.stream).viewed_as(INT)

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


class Compiled:
    def __init__(self, code: MachineCode, unit: Unit) -> None:
        self.code, self.stride, self.size = code, unit.stride, unit.size
        self._tables = unit.ints.packed(), unit.reals.packed()
        self._functions: dict[str, Callable[..., float]] = {}

    def call(self, name: str, memory: Memory, argument: int = 0) -> float:
        if name not in self._functions:
            self._functions[name] = self.code.function(name, *[ctypes.c_void_p] * 3, ctypes.c_int64)
        return self._functions[name](
            memory.address, self._tables[0][1], self._tables[1][1], argument
        )


class Memory:
    """One chain's state."""

    def __init__(self, compiled: Compiled, cells: Floats, seed: np.random.SeedSequence) -> None:
        buffer = aligned_zeros(2 * ALIGNMENT + compiled.size)
        self.header: Floats = buffer[: 2 * ALIGNMENT]
        """Index it with `Header`."""
        self.words: Floats = buffer[2 * ALIGNMENT :]
        self.address = self.words.ctypes.data
        self.planes: Floats = self.words[: 2 * PLANES * compiled.stride].reshape(2 * PLANES, -1)
        self.planes[: len(cells), : cells.shape[1]] = cells
        self.reseed(seed)

    def reseed(self, seed: np.random.SeedSequence) -> None:
        generator, words = np.random.SFC64(seed), self.header.view(np.uint64)
        words[Header.SPARE_GENERATOR : Header.GENERATOR] = generator.random_raw(4)
        words[Header.GENERATOR : Header.FAULT_SITE] = generator.state["state"]["state"]
