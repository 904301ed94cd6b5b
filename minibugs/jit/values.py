"""Values and arrays of the program being written. Their operators write instructions."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from minibugs.jit.module import current

REAL, INT, INT32, BOOL, POINTER = "double", "i64", "i32", "i1", "ptr"
_SUFFIX = {REAL: "f64", INT: "i64", INT32: "i32", BOOL: "i1", POINTER: "p0"}
_ALIGN = {REAL: 8, INT: 8, INT32: 4, BOOL: 1, POINTER: 8}


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


def literal(number: float, kind: str) -> str:
    if kind == REAL:
        return f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"
    return str(int(number))


class Value:
    """A number, or a vector of them. Scalars and Python numbers spread to fit a vector."""

    __slots__ = ("kind", "lanes", "name", "negated")

    def __init__(self, name: str, kind: str, lanes: int = 1) -> None:
        self.name, self.kind, self.lanes = name, kind, lanes
        self.negated: Value | None = None
        """The value that this is the negative of."""

    @property
    def type(self) -> str:
        return type_of(self.kind, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("use when() to branch on a staged value")

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(f"splat ({self})", self.kind, lanes)
        vector = type_of(self.kind, lanes)
        first = current.get().pure(f"insertelement {vector} poison, {self}, i32 0")
        shuffle = (
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        )
        return computed(shuffle, self.kind, lanes)

    def to(self, kind: str) -> Value:
        """Converts by value. A real must be in the integer's range."""
        if kind == self.kind:
            return self
        if kind == REAL:
            how = "uitofp" if self.kind == BOOL else "sitofp"
        elif self.kind == REAL:
            how = "fptosi"
        else:
            how = "zext" if self.kind == BOOL else "sext" if kind == INT else "trunc"
        return computed(f"{how} {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def bits_as(self, kind: str) -> Value:
        return computed(f"bitcast {self} to {type_of(kind, self.lanes)}", kind, self.lanes)

    def _binary(self, real: str, whole: str, other: Number, swap: bool = False) -> Value:
        a, b = alike(other, self) if swap else alike(self, other)
        operation = real if a.kind == REAL else whole
        kind = BOOL if "cmp" in operation else a.kind
        return computed(f"{operation} {a}, {b.name}", kind, a.lanes)

    def __add__(self, other: Number) -> Value:
        return self._binary("fadd contract", "add", other)

    def __sub__(self, other: Number) -> Value:
        return self._binary("fsub contract", "sub", other)

    def __rsub__(self, other: Number) -> Value:
        return self._binary("fsub contract", "sub", other, swap=True)

    def __mul__(self, other: Number) -> Value:
        return self._binary("fmul contract", "mul", other)

    def __truediv__(self, other: Number) -> Value:
        return self._binary("fdiv", "sdiv", other)

    def __rtruediv__(self, other: Number) -> Value:
        return self._binary("fdiv", "sdiv", other, swap=True)

    def __neg__(self) -> Value:
        result = computed(f"fneg {self}", REAL, self.lanes) if self.kind == REAL else 0 - self
        result.negated = self
        return result

    def __abs__(self) -> Value:
        """The same value for x and -x, so that all that follows from it is shared."""
        return intrinsic("fabs", self) if self.negated is None else abs(self.negated)

    def __lt__(self, other: Number) -> Value:
        return self._binary("fcmp olt", "icmp slt", other)

    def __le__(self, other: Number) -> Value:
        return self._binary("fcmp ole", "icmp sle", other)

    def __gt__(self, other: Number) -> Value:
        return self._binary("fcmp olt", "icmp slt", other, swap=True)

    def __ge__(self, other: Number) -> Value:
        return self._binary("fcmp ole", "icmp sle", other, swap=True)

    def equals(self, other: Number) -> Value:
        return self._binary("fcmp oeq", "icmp eq", other)

    def __and__(self, other: Number) -> Value:
        return self._binary("", "and", other)

    def __or__(self, other: Number) -> Value:
        return self._binary("", "or", other)

    def __xor__(self, other: Number) -> Value:
        return self._binary("", "xor", other)

    def __invert__(self) -> Value:
        return self ^ (1 if self.kind == BOOL else -1)

    def __lshift__(self, other: Number) -> Value:
        return self._binary("", "shl", other)

    def __rshift__(self, other: Number) -> Value:
        """Shifts zeros in."""
        return self._binary("", "lshr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def sum(self) -> Value:
        """Over the lanes, in any order."""
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.fadd.{_mangled(self)}"
        return call_pure(name, REAL, 1, [value(-0.0), self], "reassoc ")

    def any(self) -> Value:
        return self if self.lanes == 1 else self._reduced("or")

    def max(self) -> Value:
        return self if self.lanes == 1 else self._reduced("fmax")

    def _reduced(self, how: str) -> Value:
        return call_pure(f"llvm.vector.reduce.{how}.{_mangled(self)}", self.kind, 1, [self])


Number = Value | float


def computed(instruction: str, kind: str, lanes: int = 1) -> Value:
    return Value(current.get().pure(instruction), kind, lanes)


def value(number: Number, kind: str | None = None) -> Value:
    if isinstance(number, Value):
        return number
    kind = kind or (BOOL if isinstance(number, bool) else INT if isinstance(number, int) else REAL)
    return Value(literal(number, kind), kind)


def lane_numbers(lanes: int) -> Value:
    return Value(f"<{', '.join(f'i32 {k}' for k in range(lanes))}>", INT32, lanes)


def alike(*numbers: Number) -> list[Value]:
    """The numbers as values of one kind and width."""
    staged = [number for number in numbers if isinstance(number, Value)]
    kind = staged[0].kind if staged else None
    assert all(each.kind == kind for each in staged), "convert with to() first"
    lanes = max((each.lanes for each in staged), default=1)
    return [value(number, kind).spread(lanes) for number in numbers]


def select(test: Value, a: Number, b: Number) -> Value:
    x, y = alike(a, b)
    lanes = max(x.lanes, test.lanes)
    return computed(f"select {test}, {x.spread(lanes)}, {y.spread(lanes)}", x.kind, lanes)


def minimum(a: Value, b: Number) -> Value:
    """NaN in `a` passes through."""
    return select(a > b, b, a)


def maximum(a: Value, b: Number) -> Value:
    return select(a < b, b, a)


def _mangled(of: Value) -> str:
    return f"v{of.lanes}{_SUFFIX[of.kind]}" if of.lanes > 1 else _SUFFIX[of.kind]


def call_pure(name: str, kind: str, lanes: int, args: Sequence[Value], flags: str = "") -> Value:
    """Calls an external function that has no effects."""
    result, types = type_of(kind, lanes), ", ".join(arg.type for arg in args)
    purity = "" if name.startswith("llvm.") else " nounwind willreturn memory(none)"
    current.get().module.pieces[name] = f"declare {result} @{name}({types}){purity}"
    return computed(f"call {flags}{result} @{name}({', '.join(map(str, args))})", kind, lanes)


def intrinsic(name: str, *numbers: Number) -> Value:
    args = alike(*numbers)
    return call_pure(f"llvm.{name}.{_mangled(args[0])}", args[0].kind, args[0].lanes, args)


class Array:
    """A pointer to numbers of one kind. `array + n` points n elements further."""

    def __init__(self, pointer: Value, kind: str, constant: bool = False) -> None:
        self.pointer, self.kind, self.constant = pointer, kind, constant

    def _address(self, index: Number) -> Value:
        if isinstance(index, int) and index == 0:
            return self.pointer
        offset = value(index, INT)
        return computed(
            f"getelementptr {self.kind}, {self.pointer}, {offset}", POINTER, offset.lanes
        )

    def __add__(self, index: Number) -> Array:
        return Array(self._address(index), self.kind, self.constant)

    def viewed_as(self, kind: str) -> Array:
        return Array(self.pointer, kind, self.constant)

    def load(self, index: Number, lanes: int = 1) -> Value:
        """Consecutive elements, from the index on."""
        body, what = current.get(), type_of(self.kind, lanes)
        instruction = f"load {what}, {self._address(index)}, align {_ALIGN[self.kind]}"
        return Value((body.pure if self.constant else body.effect)(instruction), self.kind, lanes)

    def __getitem__(self, index: Number) -> Value:
        """One element, or one for each lane of the index. A lone 32-bit integer is widened."""
        if not isinstance(index, Value) or index.lanes == 1:
            element = self.load(index)
            return element.to(INT) if self.kind == INT32 else element
        result = Value("poison", self.kind, index.lanes)
        addresses, every = self._address(index), value(True).spread(index.lanes)
        name = f"llvm.masked.gather.{_mangled(result)}.{_mangled(addresses)}"
        body = current.get()
        body.module.pieces[name] = (
            f"declare {result.type} @{name}({addresses.type}, i32, {every.type}, {result.type})"
        )
        arguments = f"{addresses}, i32 {_ALIGN[self.kind]}, {every}, {result}"
        return Value(
            body.effect(f"call {result.type} @{name}({arguments})"), self.kind, index.lanes
        )

    def __setitem__(self, index: Number, number: Number) -> None:
        """A vector goes to consecutive elements."""
        stored = value(number, self.kind).to(self.kind)
        current.get().lines.append(
            f"store {stored}, {self._address(index)}, align {_ALIGN[self.kind]}"
        )


class Var:
    """A local variable: read and assign its `now`."""

    def __init__(self, initial: Number) -> None:
        first = value(initial)
        self._lanes = first.lanes
        self._slot = Array(Value(current.get().allocate(first.type), POINTER), first.kind)
        self.now = first

    @property
    def now(self) -> Value:
        return self._slot.load(0, self._lanes)

    @now.setter
    def now(self, number: Number) -> None:
        self._slot[0] = value(number, self._slot.kind).spread(self._lanes)


def local_array(kind: str, size: int) -> Array:
    return Array(Value(current.get().allocate(f"[{size} x {kind}], align 64"), POINTER), kind)


def constant_array(name: str, numbers: Sequence[float]) -> Array:
    pieces = current.get().module.pieces
    if name not in pieces:
        listed = ", ".join(f"double {literal(number, REAL)}" for number in numbers)
        pieces[name] = f"@{name} = private constant [{len(numbers)} x double] [{listed}]"
    return Array(Value(f"@{name}", POINTER), REAL, constant=True)
