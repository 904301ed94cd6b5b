"""The graph IR: named arrays of cells, the nodes that compute some, and plates of random ones."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from minibugs.algebra.expr import SINK, ZERO, Expr, Operand, as_expr, const
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, Mask, join, split_rows
from minibugs.algebra.nodes import Computed, Link
from minibugs.algebra.schedule import current
from minibugs.algebra.store import Kind, Store, set_values
from minibugs.algebra.views import Value, View
from minibugs.catalog.continuous import NORMAL
from minibugs.catalog.distribution import Distribution, Space, real
from minibugs.catalog.law import Law
from minibugs.errors import Span, UsageError, did_you_mean, first_few
from minibugs.syntax.tree import Definition, Relation

CUT = Distribution(
    ("cut",), (real("x"),), "", lambda x, value: 0 * x, draw=lambda value: value, proper=False
)
"""The result of cut(x) is a node that copies x, and whose density tells x nothing."""


@dataclass(frozen=True, eq=False)
class Plate:
    """Rows of one `~` statement. They are all observed, or all have an unknown element."""

    cells: Ints
    """One line for each row, padded with ZERO if the lengths differ."""
    shape: tuple[int, ...]
    law: Law
    relation: Relation
    observed: bool
    weight: Floats | None = None
    """How many equal observations each row stands for, if not one."""
    absorbed: bool = False
    """Whether its density has become part of a sum, so that it only names its unknowns."""
    censored: bool = False
    """Whether its rows are observations of which only the bounds are known."""

    @property
    def rows(self) -> int:
        return len(self.cells)

    @cached_property
    def targets(self) -> Ints:
        return np.where(self.cells == ZERO, SINK, self.cells) if self.shape else self.cells

    @property
    def links(self) -> list[Link]:
        """What the law reads."""
        return [] if self.absorbed else self.law.links

    @property
    def all_links(self) -> list[Link]:
        """What the density reads."""
        return [Link(self.cells), *self.links]

    @property
    def distribution(self) -> Distribution:
        return self.law.distribution

    @property
    def is_evidence(self) -> bool:
        """Whether it tells about its parents even if it has no children."""
        improper = not self.distribution.proper and self.distribution is not CUT
        return self.observed or self.law.censoring is not None or improper or self.is_partly_given

    @property
    def is_partly_given(self) -> bool:
        if self.law.space not in (Space.VECTOR, Space.COUNTS):
            return False
        return bool((self.law.store.kind[self.cells[self.cells != ZERO]] != Kind.UNKNOWN).any())

    @property
    def is_standard_normal(self) -> bool:
        """As are the effects of a model in non-centred form."""
        law = self.law
        return self.distribution is NORMAL and law.scalar(0).equals(0) and law.scalar(1).equals(1)

    def weighted(self, value: Operand) -> Expr:
        return as_expr(value) if self.weight is None else value * const(self.weight)

    def value(self) -> Value:
        if not self.shape:
            return self.law.store.read(self.cells[:, 0])
        view = View.of(self.law.store, self.cells.reshape(self.rows, *self.shape))
        lengths = (self.cells != ZERO).sum(axis=1)
        return view if (lengths == view.size).all() else replace(view, lengths=lengths)

    def log_density(self) -> Expr:
        if self.absorbed:
            return as_expr(0)
        by_construction = not self.observed and self.law.space in (Space.SIMPLEX, Space.MATRIX)
        return self.law.log_density(self.value(), by_construction)

    def take(self, rows: Ints) -> Plate:
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, cells=self.cells[rows], law=self.law.take(rows), weight=weight)

    def where(self, wanted: Mask | np.bool_) -> list[Plate]:
        """The plate of the wanted rows, if there are any."""
        if wanted.all():
            return [self]
        return [self.take(np.flatnonzero(wanted))] if wanted.any() else []

    def on(self, store: Store) -> Plate:
        return replace(self, law=self.law.on(store))


class Site(NamedTuple):
    """A random subscript, for the error if it leaves its range."""

    span: Span
    array: str
    extent: int


class Language(NamedTuple):
    """How a model's text was read, and so how to read any expression that is asked of it."""

    dialect: str = "bugs"
    has_signs_of_nimble: bool = False
    definitions: Sequence[Definition] = ()


class Names:
    """The model's arrays. Each takes consecutive cells, with the first subscript fastest."""

    def __init__(self) -> None:
        self.cells: dict[str, Ints] = {}
        self._starts: list[int] = []
        self._names: list[str] = []

    def copy(self) -> Names:
        other = Names()
        other.cells, other._starts, other._names = dict(self.cells), self._starts[:], self._names[:]
        return other

    def add(self, name: str, cells: Ints, shape: tuple[int, ...]) -> Ints:
        self.cells[name] = cells.reshape(shape, order="F")
        if len(cells):
            self._starts.append(int(cells[0]))
            self._names.append(name)
        return self.cells[name]

    def require(self, name: str) -> Ints:
        """The cells of an array that the user has named."""
        if name not in self.cells:
            hint = did_you_mean(name, self.cells) or f"it has {first_few([*self.cells], 12)}"
            raise UsageError(f"the model has no node {name}", hint=hint)
        return self.cells[name]

    def array_of(self, cell: int) -> str | None:
        place = bisect_right(self._starts, cell) - 1
        if place < 0 or cell - self._starts[place] >= self.cells[self._names[place]].size:
            return None
        return self._names[place]

    def array_numbers(self, cells: Ints) -> Ints:
        """Numbers that are equal for cells of one array."""
        return np.searchsorted(self._starts, cells, "right")

    def by_array(self, cells: Ints) -> Iterator[tuple[str, Ints]]:
        """Each array that has some of the cells, with their places among the cells."""
        for places in split_rows(self.array_numbers(cells)):
            yield self.array_of(int(cells[places[0]])) or "", places

    def element(self, cell: int) -> str:
        """A name such as `theta[1,2]`."""
        if self.array_of(cell) is None:
            return "an intermediate value"
        return self.elements(np.array([cell]))[0]

    def elements(self, cells: Ints) -> list[str]:
        """The names of many cells of the model's arrays."""
        names = np.empty(len(cells), object)
        for name, places in self.by_array(cells):
            array = self.cells[name]
            index = np.unravel_index(cells[places] - array.flat[0], array.shape or (1,), order="F")
            subscripts = (
                ",".join(map(str, each)) for each in (np.column_stack(index) + 1).tolist()
            )
            names[places] = [f"{name}[{each}]" for each in subscripts] if array.ndim else name
        return list(names)

    def block(self, cells: Ints) -> str:
        """A name such as `p[2,1:3]` for the cells of one node."""
        cells = cells[cells > SINK]
        first, last = self.element(int(cells.min())), self.element(int(cells.max()))
        if first == last or "[" not in first:
            return first
        name, _, lows = first[:-1].partition("[")
        ends = zip(lows.split(","), last[:-1].partition("[")[2].split(","), strict=True)
        return f"{name}[{','.join(a if a == b else f'{a}:{b}' for a, b in ends)}]"

    def listing(self, cells: Ints, most: int = 6) -> str:
        """The arrays that the cells belong to, with subscripts where only a part is meant."""
        cells = np.sort(cells, axis=None)
        parts = []
        for group in np.split(cells, np.flatnonzero(np.diff(self.array_numbers(cells))) + 1):
            name = self.array_of(int(group[0])) if len(group) else None
            if name is not None:
                parts += self._part(name, np.unique(group))
        return first_few(parts, most)

    def _part(self, name: str, cells: Ints) -> list[str]:
        array = self.cells[name]
        if len(cells) == array.size:
            return [name]
        if len(cells) <= 3:
            return self.elements(cells)
        index = np.unravel_index(cells - array.flat[0], array.shape, order="F")
        is_block = math.prod(int(np.ptp(axis)) + 1 for axis in index) == len(cells)
        return [self.block(cells) if is_block else f"{len(cells):,} elements of {name}"]


@dataclass(eq=False)
class Graph:
    """A model with its data: the store of its cells, their names, and its `~` statements.

    A built graph is frozen, and shared by all who ask about it. Each works on a `copy`.
    """

    store: Store = field(default_factory=Store)
    names: Names = field(default_factory=Names)
    plates: list[Plate] = field(default_factory=list)
    definitions: list[tuple[Relation, Ints]] = field(default_factory=list)
    """Each statement with the cells that it defines."""
    sites: list[Site] = field(default_factory=list)
    sinks: list[str] = field(default_factory=list)
    """The arrays with deterministic elements that no statement reads."""
    mutual: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Pairs of unknowns that are each other's parents, in both orders."""
    indicators: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    """Pairs of an unknown and the observed dinterval or dround node that became its bounds."""
    given: set[str] = field(default_factory=set)
    """The arrays that are in the data."""
    inputs: dict[str, Floats] = field(default_factory=dict)
    """The present values of the data that may be replaced."""
    non_finite: dict[Span, str] = field(default_factory=dict)
    """The calls at which finite data give NaN or infinity, each with words that say so."""
    notes: list[str] = field(default_factory=list)
    unused_count: int = 0
    """How many values the data give of random arrays that no statement defines or reads."""
    dialect: str | None = None
    """How it was read, if the dialects could differ on it."""
    language: Language = field(default_factory=Language)
    named_monitors: Mapping[str, str] = field(default_factory=dict)
    """Each name that a monitor such as `d = a - b` has added, with that text less its spaces."""

    def note(self, span: Span, words: str) -> None:
        if (note := f"{span}: {words}") not in self.notes:
            self.notes.append(note)

    def copy(self) -> Graph:
        """One to which cells and names can be added. It shares the values of any inputs."""
        store = self.store.copy()
        plates = [replace(plate, law=plate.law.moved_to(store)) for plate in self.plates]
        lists = {"sites": list(self.sites), "notes": list(self.notes)}
        return replace(self, store=store, names=self.names.copy(), plates=plates, **lists)  # type: ignore[arg-type]

    @property
    def unknown_plates(self) -> list[Plate]:
        return [plate for plate in self.plates if not plate.observed]

    def computed_nodes(self) -> list[Computed]:
        return [node for k in range(1, len(self.store.nodes)) for node in current(self.store, k)]

    def flow(self) -> Flow[Computed | Plate]:
        """Observed nodes are left out: they are sources, whatever their own parents are."""
        return Flow([*self.computed_nodes(), *self.unknown_plates], self.store.size)

    def unknowns(self, plates: Sequence[Plate] | None = None) -> Ints:
        cells = join(plate.cells for plate in (self.unknown_plates if plates is None else plates))
        return self.unknown_among(cells)

    def unknown_among(self, cells: Ints) -> Ints:
        return np.asarray(cells[self.store.kind[cells] == Kind.UNKNOWN])

    def defined_arrays(self) -> dict[str, Ints]:
        """The arrays that statements define, in the order of their first statements."""
        ordered = sorted((relation for relation, _ in self.definitions), key=lambda r: r.span.start)
        return {r.target.name: self.names.cells[r.target.name] for r in ordered}

    def in_model_order(self, cells: Ints) -> Ints:
        """Sorted by their arrays' first statements, and with the last subscript fastest."""
        everything = join(self.defined_arrays().values())
        return everything[self.store.mask(cells)[everything]]

    def definition(self, cell: int) -> Relation | None:
        found = [relation for relation, cells in self.definitions if (cells == cell).any()]
        return max(found, key=lambda relation: relation.stochastic, default=None)

    def span(self, cell: int) -> Span | None:
        relation = self.definition(cell)
        return relation.span if relation else None

    def memory(self, store: Store, planes: int = 3) -> Floats:
        """Memory for this graph's store, or for one that grew from it, holding all the data."""
        memory = store.memory(planes)
        self.write_inputs(memory)
        return memory

    def data_at(self, cells: Ints) -> Floats:
        """The values that the data give to these cells, and NaN for the others."""
        values = self.memory(self.store)[0, cells] if self.inputs else self.store.low[cells]
        return np.where(np.isin(self.store.kind[cells], (Kind.FIXED, Kind.INPUT)), values, np.nan)

    def write_inputs(self, memory: Floats) -> None:
        for name, values in self.inputs.items():
            given = ~np.isnan(values)
            set_values(memory, self.names.cells[name][given], values[given])


def show(number: float, nan: str = "NA") -> str:
    return nan if number != number else f"{number:.10g}"
