"""Scalar expressions over the rows of a plate.

An expression stands for one number in each row. Its leaves hold either one value for all rows or
a column with a value for each, so its size does not depend on the number of rows. Equal
expressions are the same object, and every expression is simplified as it is built.
"""

from __future__ import annotations

import math
import threading
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from minibugs.algebra.indexing import Ints

TINY = 5e-324
"""As a lower bound, this says "strictly positive"."""

HOLE, ZERO, SINK = 0, 1, 2
"""Reserved cells: one that is never defined, one that holds 0, and one that swallows writes."""


class Plane(IntEnum):
    """Memory holds several numbers for a cell. The logs stay exact where the value rounds off."""

    VALUE = 0
    LOG = 1
    LOG_COMPLEMENT = 2


PLANES = len(Plane)
"""The derivative with respect to plane p accumulates in plane p + PLANES."""


class Facts(NamedTuple):
    """What holds for an expression in every row and at every state of positive probability."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    finite: bool = False
    logs: int = 0
    """How many of the log planes are kept, if the expression reads a cell."""

    @property
    def is_truth(self) -> bool:
        """Whether the value is always 0 or 1."""
        return self.whole and self.low >= 0 and self.high <= 1


UNBOUNDED = Facts()


@dataclass(frozen=True)
class Op:
    """One primitive operation."""

    evaluate: Callable[..., Any]
    facts: Callable[..., Facts]
    partials: Callable[..., Sequence[Expr | float | None]] | None = None
    """Given the result and the arguments, the derivative by each argument (None for zero)."""
    cost: float = 1
    jumps: bool = False
    """Whether the result is discontinuous in a continuous argument."""
    random: bool = False
    """Whether this draws a variate. `evaluate` then takes a generator and a size first."""


OPS: dict[str, Op] = {}
REWRITES: dict[str, Callable[..., Expr | None]] = {}
_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_interning = threading.RLock()
_NO_DATA = np.zeros(())


class Expr:
    """A formula that gives one number in each row of a plate.

    It is a constant, a read of memory ("ref", or "pick" if a random subscript chooses), or an Op.
    """

    __slots__ = ("__weakref__", "args", "data", "depth", "facts", "op", "plane", "varies")
    __array_ufunc__ = None

    def __init__(
        self,
        op: str,
        args: tuple[Expr, ...],
        facts: Facts,
        data: NDArray[Any] = _NO_DATA,
        plane: int = 0,
    ) -> None:
        self.op, self.args, self.facts, self.data, self.plane = op, args, facts, data, plane
        self.varies: bool = data.ndim == 1 or any(arg.varies for arg in args)
        self.depth: int = 1 + max([arg.depth for arg in args], default=0)

    @property
    def is_constant(self) -> bool:
        return self.op == "const"

    @property
    def is_read(self) -> bool:
        return self.op in ("ref", "pick")

    def equals(self, number: float) -> bool:
        """Whether this is that constant in every row."""
        return self.op == "const" and not self.varies and float(self.data) == number

    def column(self, rows: int) -> NDArray[Any]:
        """A constant's values or a ref's cells, one for each row."""
        return np.broadcast_to(self.data, (rows,))

    def in_plane(self, plane: int, facts: Facts = UNBOUNDED) -> Expr:
        """The same read, of another plane."""
        if self.op == "ref":
            return ref(self.data, facts, plane)
        return pick(self.data, self.args[0], self.args[1], facts, plane)

    def __repr__(self) -> str:
        if self.args:
            return f"{self.op}({', '.join(map(repr, self.args))})"
        text = np.array2string(self.data, threshold=4, edgeitems=2, precision=4)
        return text if self.is_constant else f"@{text}" + "'" * self.plane

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value")

    def __add__(self, other: Operand) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return self + -as_expr(other)

    def __rsub__(self, other: Operand) -> Expr:
        return -self + other

    def __mul__(self, other: Operand) -> Expr:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("div", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return apply("pow", self, other)

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Expr:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return apply("le", other, self)

    def __and__(self, other: Operand) -> Expr:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("or", self, other)

    def __invert__(self) -> Expr:
        return apply("eq", self, 0)

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Expr | float


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else _number(float(value))


def const(values: ArrayLike) -> Expr:
    data = np.asarray(values, dtype=np.float64)
    if data.size == 1:
        return _number(data.item())
    low, high = float(data.min()), float(data.max())
    if low == high:
        return _number(low)
    finite = math.isfinite(low) and math.isfinite(high)
    if math.isnan(low):
        low, high = -math.inf, math.inf
    whole = finite and float(data[0]).is_integer() and bool((data == np.floor(data)).all())
    return _with_data("const", (), Facts(low, high, whole, finite), data)


def _number(value: float) -> Expr:
    key = value if value == value else "nan"
    found = _interned.get(key)
    if found is None:
        facts = Facts(value, value, value.is_integer(), math.isfinite(value))
        found = Expr("const", (), facts if value == value else Facts(), np.array(value + 0.0))
        found = _intern(key, found)
    return found


def ref(cells: ArrayLike, facts: Facts = UNBOUNDED, plane: int = 0) -> Expr:
    data = np.asarray(cells, dtype=np.int32)
    if data.ndim and data[0] == data[-1] and (data == data[0]).all():
        data = data[0, ...].copy()
    return _with_data("ref", (), facts, data, plane)


def pick(cell_sets: Ints, which: Expr, choice: Expr, facts: Facts, plane: int = 0) -> Expr:
    """Reads the cell `cell_sets[which, choice]`, for a constant `which` and a random `choice`."""
    return _with_data("pick", (which, choice), facts, np.asarray(cell_sets, np.int32), plane)


def _with_data(
    op: str, args: tuple[Expr, ...], facts: Facts, data: NDArray[Any], plane: int = 0
) -> Expr:
    data = np.ascontiguousarray(data) if data.ndim else data
    key = (op, args, facts, plane, data.shape, zlib.crc32(data.data))
    found = _interned.get(key)
    if found is None:
        found = _intern(key, Expr(op, args, facts, data, plane))
    same = found.data is data or found.data.tobytes() == data.tobytes()
    return found if same else Expr(op, args, facts, data, plane)


def _intern(key: Hashable, fresh: Expr) -> Expr:
    with _interning:
        return _interned.setdefault(key, fresh)


def apply(name: str, *operands: Operand) -> Expr:
    """Applies an operation, folding constants and simplifying."""
    args = tuple(map(as_expr, operands))
    op = OPS[name]
    if op.random:
        variate = Expr(name, args, op.facts(*(arg.facts for arg in args)))
        variate.varies = True
        return variate
    found = _interned.get((name, args))
    if found is not None:
        return found
    if all(arg.op == "const" for arg in args) and name != "subscript":
        with np.errstate(all="ignore"):
            return const(op.evaluate(*(arg.data for arg in args)))
    if name in REWRITES and (simpler := REWRITES[name](*args)) is not None:
        return simpler
    facts = op.facts(*(arg.facts for arg in args))
    if name == "mul" and args[0] is args[1]:
        facts = facts._replace(low=max(facts.low, 0.0))
    if facts.low == facts.high and facts.whole:
        return _number(facts.low)
    return _intern((name, args), Expr(name, args, facts))


def postorder(roots: Iterable[Expr]) -> list[Expr]:
    """Every distinct part of the expressions, each after its arguments."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        part, finished = stack.pop()
        if finished:
            order.append(part)
        elif part not in seen:
            seen.add(part)
            stack.append((part, True))
            stack.extend((arg, False) for arg in reversed(part.args))
    return order


def reads_in(roots: Iterable[Expr]) -> list[Expr]:
    return [part for part in postorder(roots) if part.is_read]


def columns_in(roots: Iterable[Expr]) -> list[NDArray[Any]]:
    """All that tells one row from another."""
    return [part.data for part in postorder(roots) if part.data.ndim == 1]


def cost_of(roots: Iterable[Expr]) -> float:
    """Roughly the machine instructions for one row."""
    return sum(OPS[part.op].cost if part.op in OPS else 1 for part in postorder(roots))


def rebuild(
    roots: Sequence[Expr], replace: Callable[[Expr, tuple[Expr, ...]], Expr | None]
) -> list[Expr]:
    """Rebuilds from the leaves up. `replace` sees each part with its rebuilt arguments."""
    new: dict[Expr, Expr] = {}
    for part in postorder(roots):
        args = tuple(new[arg] for arg in part.args)
        replacement = replace(part, args)
        if replacement is not None:
            new[part] = replacement
        elif args == part.args:
            new[part] = part
        elif part.op == "pick":
            new[part] = pick(part.data, args[0], args[1], part.facts, part.plane)
        else:
            new[part] = apply(part.op, *args)
    return [new[root] for root in roots]


def take(roots: Sequence[Expr], rows: Ints) -> list[Expr]:
    """The expressions over a selection of their rows, in which a row may repeat."""

    def select(part: Expr, _: tuple[Expr, ...]) -> Expr | None:
        if part.data.ndim != 1:
            return None
        if part.is_constant:
            return const(part.data[rows])
        return ref(part.data[rows], part.facts, part.plane)

    return rebuild(roots, select) if any(root.varies for root in roots) else list(roots)


def substitute(roots: Sequence[Expr], replacements: dict[Expr, Expr]) -> list[Expr]:
    return rebuild(roots, lambda part, _: replacements.get(part))
