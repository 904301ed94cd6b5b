"""Plain R values in the binary form of R's `serialize` (R Internals, 1.8; version 2).

Only vectors and lists are read, with their attributes. Nothing in a message can be code.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from minibugs.errors import UsageError


class Type(IntEnum):
    SYMBOL = 1
    PAIR = 2
    TEXT = 9
    LOGICAL = 10
    INTEGER = 13
    DOUBLE = 14
    CHARACTER = 16
    LIST = 19
    RAW = 24
    NULL = 254
    REFERENCE = 255


NA_INTEGER = -(2**31)
NA_DOUBLE = np.uint64(0x7FF80000000007A2).view(np.float64)
_DTYPES = {Type.LOGICAL: "i4", Type.INTEGER: "i4", Type.DOUBLE: "f8", Type.RAW: "u1"}
_IS_OBJECT, _HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
_HEADER = b"B\n" + struct.pack("3i", 2, 0x040000, 0x020300)
"""The format's version, R's, and the least R that can read it."""


@dataclass
class RVector:
    """An R vector. Its items are a flat array, a list of texts or None, or a list of vectors."""

    type: Type
    items: Any = ()
    attributes: dict[str, RVector] = field(default_factory=dict)

    def attribute(self, name: str) -> Any:
        return self.attributes[name].items if name in self.attributes else ()


def read(message: bytes) -> RVector:
    return _Reader(message).vector()


class _Reader:
    """A cursor in a serialised message, which reads one R value after another."""

    def __init__(self, message: bytes) -> None:
        self._message, self._place = message, len(_HEADER)
        self._symbols: list[str] = []

    def _integer(self) -> int:
        self._place += 4
        return int(struct.unpack_from("i", self._message, self._place - 4)[0])

    def _text(self) -> str | None:
        _, length = self._integer(), self._integer()
        if length < 0:
            return None
        self._place += length
        return self._message[self._place - length : self._place].decode(errors="surrogateescape")

    def _symbol(self) -> str:
        if (flags := self._integer()) & 255 == Type.REFERENCE:
            return self._symbols[(flags >> 8) - 1]
        self._symbols.append(self._text() or "")
        return self._symbols[-1]

    def vector(self) -> RVector:
        flags = self._integer()
        if flags & 255 not in (*_DTYPES, Type.CHARACTER, Type.LIST, Type.NULL):
            raise UsageError("only vectors, arrays, factors and lists can be passed from R")
        vector = RVector(Type(flags & 255))
        if vector.type is Type.NULL:
            return vector
        length = self._integer()
        if vector.type in _DTYPES:
            vector.items = np.frombuffer(self._message, _DTYPES[vector.type], length, self._place)
            self._place += vector.items.nbytes
        else:
            item = self.vector if vector.type is Type.LIST else self._text
            vector.items = [item() for _ in range(length)]
        while flags & _HAS_ATTRIBUTES and self._integer() != Type.NULL:
            name = self._symbol()
            vector.attributes[name] = self.vector()
        return vector


def written(vector: RVector) -> bytes:
    return b"".join([_HEADER, *_pieces(vector)])


def _integers(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}i", *numbers)


def _text(text: str | None) -> bytes:
    if text is None:
        return _integers(Type.TEXT, -1)
    encoded = text.replace("\0", " ").encode(errors="replace")
    return _integers(Type.TEXT | _IS_UTF8, len(encoded)) + encoded


def _pieces(vector: RVector) -> Iterator[bytes | memoryview]:
    if vector.type is Type.NULL:
        yield _integers(Type.NULL)
        return
    flags = _HAS_ATTRIBUTES if vector.attributes else 0
    flags |= _IS_OBJECT if "class" in vector.attributes else 0
    yield _integers(vector.type | flags, len(vector.items))
    if vector.type in _DTYPES:
        yield np.ascontiguousarray(vector.items, _DTYPES[vector.type]).data
    elif vector.type is Type.CHARACTER:
        yield from map(_text, vector.items)
    else:
        for item in vector.items:
            yield from _pieces(item)
    for name, value in vector.attributes.items():
        yield _integers(Type.PAIR | _HAS_TAG, Type.SYMBOL) + _text(name)
        yield from _pieces(value)
    if vector.attributes:
        yield _integers(Type.NULL)
