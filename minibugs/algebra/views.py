"""Vectors and matrices: for each row of a plate, an array of cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from minibugs.algebra.calculus import combine
from minibugs.algebra.expr import ZERO, Expr, Facts, as_expr, columns_in, const, take
from minibugs.algebra.indexing import Floats, Ints, expand, group_rows, offsets
from minibugs.algebra.nodes import Link, links_of
from minibugs.algebra.ops import equal, maximum, minimum, select
from minibugs.algebra.routines import Routine
from minibugs.algebra.store import Kind, Store
from minibugs.limits import MAX_ELEMENTS, require_room

UNROLL = 32
"""The longest reduction that is written out as one expression."""

_FAN_IN = 8
"""The most terms that one expression combines or chooses among, which keeps its code small."""
_NEUTRAL = {"add": 0, "mul": 1, "times": 1, "and": 1, "min": np.inf}


class Split(Exception):
    """The rows cannot be handled together. Those with equal keys can."""

    def __init__(self, keys: Ints) -> None:
        self.keys = keys


@dataclass(frozen=True, eq=False)
class View:
    """A vector or matrix in each row of a plate, as references to cells.

    A *cell set* lists the arrays that a row may select. Row r sees the cells `cell_sets[which[r],
    choice[r]]`, laid out by row in `shape`. Only random subscripts make a `choice`.

    Rows that see the same cells share a set, so work on a view is done once for each set. Vectors
    of unequal `lengths` are padded with zeros."""

    store: Store
    cell_sets: Ints
    which: Ints
    shape: tuple[int, ...]
    choice: Expr | None = None
    lengths: Ints | None = None

    @staticmethod
    def of(store: Store, cells: Ints, rows: int | None = None) -> View:
        """A view of cells[r] in row r or, given a number of rows, of all the cells in each."""
        if rows is not None:
            return View(store, cells.reshape(1, 1, -1), np.broadcast_to(0, (rows,)), cells.shape)
        flat = cells.reshape(len(cells), 1, -1)
        return View(store, flat, np.arange(len(cells)), cells.shape[1:])

    @property
    def rows(self) -> int:
        return len(self.which)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def length(self) -> Expr:
        return const(self.size if self.lengths is None else self.lengths[self.which])

    @property
    def is_fixed(self) -> bool:
        return self.choice is None and bool((self.store.kind[self.cell_sets] == Kind.FIXED).all())

    def numbers(self) -> Floats:
        """The elements of a fixed view. Rows in which they differ must be split."""
        view = self if len(self.cell_sets) == 1 else self.shared()
        if len(view.cell_sets) > 1:
            raise Split(view.which)
        return np.asarray(self.store.low[view.cell_sets[0, 0]])

    @property
    def links(self) -> list[Link]:
        own = Link(self.cell_sets.reshape(len(self.cell_sets), -1), self.which)
        return [own, *links_of([] if self.choice is None else [self.choice], self.rows)]

    def cells(self) -> Ints:
        """The cells that each row sees, with one line for each row."""
        view = self.static()
        return np.asarray(view.cell_sets[view.which, 0])

    def item(self, position: int) -> Expr:
        if self.choice is None:
            return self.store.read(self.cell_sets[self.which, 0, position])
        return self.store.pick(self.cell_sets[:, :, position], const(self.which), self.choice)

    def items(self) -> list[Expr]:
        return [self.item(position) for position in range(self.size)]

    def at(self, position: Expr) -> Expr:
        """The element at a position from 0, which may be random. The caller checks its range."""
        computed = (self.store.kind[self.cell_sets] == Kind.COMPUTED).any()
        if computed and self.size <= _FAN_IN and (position.varies or not position.is_constant):
            # Unlike a pick, this lets the elements be inlined.
            *others, result = self.items()
            for k, item in enumerate(others):
                result = select(equal(position, k), item, result)
            return result
        position = minimum(maximum(position, 0), self.size - 1)
        choice = position if self.choice is None else self.choice * self.size + position
        return self.store.pick(
            self.cell_sets.reshape(len(self.cell_sets), -1), const(self.which), choice
        )

    def take(self, rows: Ints) -> View:
        first, which = group_rows([self.which[rows]], len(rows))
        used = self.which[rows[first]]
        choice = None if self.choice is None else take([self.choice], rows)[0]
        lengths = None if self.lengths is None else self.lengths[used]
        return View(self.store, self.cell_sets[used], which, self.shape, choice, lengths).settled()

    def settled(self) -> View:
        """The same view, without a choice if that is now known."""
        if self.choice is None:
            return self
        (choice,) = self.store.refresh([self.choice])
        if not choice.is_constant:
            return replace(self, choice=choice)
        chosen = choice.column(self.rows).astype(np.int64)
        first, which = group_rows([self.which, chosen], self.rows)
        lengths = None if self.lengths is None else self.lengths[self.which[first]]
        cell_sets = self.cell_sets[self.which[first], chosen[first]][:, None]
        return View(self.store, cell_sets, which, self.shape, None, lengths)

    def shared(self) -> View:
        """The same view, in which rows that see equal values share one cell set."""
        if self.lengths is not None:
            return self
        cell_sets, place = self.store.distinct_cell_sets(self.cell_sets)
        return replace(self, cell_sets=cell_sets, which=place[self.which])

    def counting(self) -> View:
        """A view of this shape that holds 1, 2, 3 and so on."""
        numbers = self.store.constant(np.arange(1, self.size + 1).reshape(self.shape))
        return View.of(self.store, numbers, self.rows)

    def select(self, positions: ArrayLike) -> View:
        """The elements at these positions, in their shape."""
        index = np.asarray(positions, np.int64)
        return replace(
            self, cell_sets=self.cell_sets[..., index.ravel()], shape=index.shape, lengths=None
        )

    def transposed(self) -> View:
        return self.select(np.arange(self.size).reshape(self.shape).T)

    def by_column(self) -> View:
        """The elements as one vector, with the first subscript running fastest as in R."""
        if len(self.shape) < 2:
            return self
        return self.select(np.arange(self.size).reshape(self.shape).ravel(order="F"))

    def static(self) -> View:
        return self if self.choice is None else elementwise(lambda x: x, self)

    def _with_results(self, cells: Ints, shape: tuple[int, ...]) -> View:
        """A view of results that were computed for every cell set and choice."""
        cell_sets = cells.reshape(*self.cell_sets.shape[:2], -1)
        return View(self.store, cell_sets, self.which, shape, self.choice)

    def reduce(self, op: str) -> Expr:
        lengths = np.full(len(self.cell_sets), self.size) if self.lengths is None else self.lengths
        flat = self.cell_sets.reshape(-1, self.size)
        lengths = np.repeat(lengths, self.cell_sets.shape[1])
        members = flat[np.arange(self.size) < lengths[:, None]]
        return self._with_results(reduce_groups(self.store, op, members, lengths), ()).item(0)

    def apply(self, routine: Routine, shape: tuple[int, ...], *others: View | Expr) -> View:
        """A routine's results for this view and any further arguments."""
        if others:
            views = [as_view(self.store, x, self.rows).static() for x in (self, *others)]
            links = [view.links[0] for view in views]
            cells = self.store.call(routine, links, self.rows, math.prod(shape))
            return View.of(self.store, cells.reshape(self.rows, *shape))
        flat = self.cell_sets.reshape(-1, self.size)
        cells = self.store.call(routine, [Link(flat)], len(flat), math.prod(shape))
        return self._with_results(cells, shape)

    def entries(self, rows: Ints, positions: Ints) -> Expr:
        if self.choice is None:
            return self.store.read(self.cell_sets[self.which[rows], 0, positions])
        cell_sets = self.cell_sets.transpose(0, 2, 1).reshape(-1, self.cell_sets.shape[1])
        which = const(self.which[rows] * self.size + positions)
        return self.store.pick(cell_sets, which, take([self.choice], rows)[0])


Value = Expr | View


def as_view(store: Store, value: Value, rows: int) -> View:
    if isinstance(value, View):
        return value
    if not value.varies:
        return View.of(store, store.define(value, 1), rows)
    return View.of(store, store.define(value, rows)[:, None])


def _spread(operands: Sequence[Value], rows: Ints, positions: Ints) -> list[Expr]:
    """The operands as expressions over pairs of a row and a position."""
    return [
        x.entries(rows, positions) if isinstance(x, View) else take([x], rows)[0] for x in operands
    ]


def elementwise(
    function: Callable[..., Expr], *operands: Value, logs: int = 0, each_row: bool = False
) -> View:
    """Applies a scalar function to views of one shape, and to scalars.

    Rows with equal operands share the result, unless `each_row` says that it is random.
    """
    views = [operand for operand in operands if isinstance(operand, View)]
    lead, store = views[0], views[0].store
    scalars = [x if isinstance(x, Expr) else x.choice for x in operands]
    keys = [view.which for view in views] + columns_in(x for x in scalars if x is not None)
    first, which = group_rows([np.arange(lead.rows)] if each_row else keys, lead.rows)
    require_room(MAX_ELEMENTS, len(first) * lead.size, "this has {} terms")
    lengths = lead.length.column(lead.rows)[first].astype(np.int64)
    positions, cell_set = np.nonzero(np.arange(lead.size)[:, None] < lengths)
    rows = first[cell_set]
    cell_sets = np.full((len(first), 1, lead.size), ZERO, np.int32)
    if len(rows):
        value = function(*_spread(operands, rows, positions))
        cell_sets[cell_set, 0, positions] = store.define(value, len(rows), logs)
    return View(
        store, cell_sets, which, lead.shape, None, None if lead.lengths is None else lengths
    )


def fold(op: str, function: Callable[..., Expr], *operands: Value) -> Expr:
    """Reduces, with an operation, the results of a function over the elements."""
    views = [operand for operand in operands if isinstance(operand, View)]
    shared = all(len(view.cell_sets) < view.rows and view.choice is None for view in views)
    if shared or views[0].size > UNROLL or views[0].lengths is not None:
        return elementwise(function, *operands).reduce(op)
    terms = [
        function(*(x.item(k) if isinstance(x, View) else x for x in operands))
        for k in range(views[0].size)
    ]
    return combine(op, terms)


def total(function: Callable[..., Expr], *operands: Value) -> Expr:
    return fold("add", function, *operands)


def scan(function: Callable[..., Expr], start: Expr, *operands: Value) -> View:
    """Element k of the result is function(element k - 1, the operands' elements k)."""
    lead = next(operand for operand in operands if isinstance(operand, View))
    store, count = lead.store, lead.rows
    cells = store.variables(count * lead.size, Facts())
    previous = np.concatenate([store.define(start, count), cells[:-count]])
    positions, rows = np.divmod(np.arange(len(cells)), count)
    step = function(store.read(previous), *_spread(operands, rows, positions))
    store.assign(cells, step, stored=True)
    return View.of(store, cells.reshape(lead.size, count).T)


def reduce_groups(store: Store, op: str, members: Ints, lengths: Ints) -> Ints:
    """Cells that hold the reduction of each run of members. Long runs become shallow trees."""
    neutral = store.constant(_NEUTRAL.get(op, -np.inf))
    longest = int(lengths.max())
    flat = longest <= _FAN_IN or (longest <= UNROLL and 2 * len(members) > longest * len(lengths))
    while True:
        chunks = np.ones_like(lengths) if flat else np.maximum(-(-lengths // _FAN_IN), 1)
        group, position = expand(lengths)
        slot, chunk = np.divmod(position, chunks[group])
        table = np.full((int(slot.max(initial=0)) + 1, int(chunks.sum())), neutral, np.int32)
        table[slot, offsets(chunks)[group] + chunk] = members
        value = combine(op, [store.read(cells) for cells in table])
        members, lengths = store.define(value, table.shape[1], stored=not flat), chunks
        if lengths.max() == 1:
            return members


def concatenate(views: Sequence[View]) -> View:
    """One vector of all the elements, which may be none."""
    views = [view.static() for view in views]
    first, which = group_rows([view.which for view in views], views[0].rows)
    cell_sets = np.concatenate([view.cell_sets[view.which[first]] for view in views], axis=2)
    if all(view.lengths is None for view in views):
        return View(views[0].store, cell_sets, which, (cell_sets.shape[2],))
    used = np.hstack([np.arange(v.size) < v.length.column(v.rows)[first, None] for v in views])
    lengths = used.sum(axis=1)
    size = max(int(lengths.max()), 1)
    packed = np.full((len(first), size), ZERO, np.int32)
    packed[np.arange(size) < lengths[:, None]] = cell_sets[:, 0][used]
    is_even = lengths.min() == size
    return View(views[0].store, packed[:, None], which, (size,), None, None if is_even else lengths)


def matrix_product(a: View, b: View) -> View:
    """The product of two matrices."""
    (height, inner), width = a.shape, b.shape[1]
    require_room(MAX_ELEMENTS, height * width * inner, "this matrix product has {} terms")
    i, j, k = np.indices((height, width, inner))
    terms = elementwise(lambda x, y: x * y, a.select(i * inner + k), b.select(k * width + j))
    lengths = np.full(len(terms.cell_sets) * height * width, inner)
    sums = reduce_groups(a.store, "add", terms.cell_sets.ravel(), lengths)
    return terms._with_results(sums, (height, width))


def nonzero_positions(view: View) -> Ints:
    """The positions that are not fixed at zero in every row."""
    zero = (view.store.kind[view.cell_sets] == Kind.FIXED) & (view.store.low[view.cell_sets] == 0)
    return np.flatnonzero(~zero.all(axis=(0, 1)))


def quadratic_form(vector: View, matrix: View) -> Expr:
    entries = nonzero_positions(matrix)
    if len(entries) == 0:
        return as_expr(0)
    left, right = np.divmod(entries, vector.size)
    parts = vector.select(left), matrix.select(entries), vector.select(right)
    return total(lambda x, m, y: x * y * m, *parts)


def trace_of_product(a: View, b: View) -> Expr:
    return total(lambda x, y: x * y, a, b.transposed())
