"""Which arrays hold values of one kind, as the text shows: their labels need one coding.

In `skill[home[i]] - skill[away[i]]`, the values of `home`, those of `away` and the positions of
`skill` all number the teams. Such a set is a domain.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from minibugs.catalog.functions import FUNCTIONS
from minibugs.syntax.builder import GROUP
from minibugs.syntax.tree import Call, Expression, Number, Range, Relation, Variable

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "equals")
_SELECTIONS = (GROUP, "c", "max", "min", "sort", "cut")
"""Functions whose results are among their arguments' values."""


class Axis(NamedTuple):
    """The positions along one subscript of an array."""

    array: str
    slot: int
    others: tuple[float | None, ...] | None = None
    """The numbers that are written in the other subscripts, if this is only of that slice."""


class Partition:
    """Disjoint sets, by union-find."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def find(self, item: Hashable) -> Hashable:
        while (parent := self._parent.setdefault(item, item)) != item:
            self._parent[item] = self._parent[parent]
            item = parent
        return item

    def unite(self, items: Iterable[Hashable]) -> None:
        roots = [self.find(item) for item in items]
        for root in roots[1:]:
            self._parent[root] = roots[0]

    def members(self, item: Hashable) -> list[Hashable]:
        root = self.find(item)
        return [each for each in list(self._parent) if self.find(each) == root]


class Domains(Partition):
    """Its items are the names of arrays, for their values; axes; and the counters of statements."""

    def __init__(self, relations: Iterable[Relation], labelled: Iterable[str]) -> None:
        super().__init__()
        self._slices: set[Axis] = set()
        for relation in relations:
            self._add(relation)
        self._join_slices({self.find(name) for name in labelled})

    def axes(self, name: str) -> list[Axis]:
        """Those whose positions an array's values number."""
        return [each for each in self.members(name) if isinstance(each, Axis)]

    def _add(self, relation: Relation) -> None:
        target, value = relation.target, relation.value
        for loop in relation.loops:
            self.unite([(relation, loop.counter), *self._sources(loop.over, relation)])
        for part in (target, *relation.expressions()):
            if isinstance(part, Variable):
                for slot, subscript in enumerate(part.subscripts or ()):
                    if subscript and not isinstance(subscript, Number):
                        self.unite([self._axis(part, slot), *self._sources(subscript, relation)])
            elif isinstance(part, Call) and part.name in _COMPARISONS:
                self.unite(s for x in part.arguments for s in self._sources(x, relation))
        if not relation.stochastic and not relation.link:
            self.unite([target.name, *self._sources(value, relation)])
        if isinstance(value, Call) and value.name == "dcat" and value.arguments:
            self.unite([target.name, *self._open_axes(value.arguments[0])[-1:]])
        if not relation.stochastic:  # in e[] <- 2 * d[], the positions of e are those of d
            own = self._open_axes(target)
            for operand in elementwise_operands(value):
                # A bare name may be a single number, which goes with any array.
                if operand.subscripts and len(theirs := self._open_axes(operand)) == len(own):
                    for pair in zip(own, theirs, strict=True):
                        self.unite(pair)

    def _axis(self, variable: Variable, slot: int) -> Axis:
        numbers = written_numbers(variable)
        if not any(numbers):
            return Axis(variable.name, slot)
        self._slices.add(axis := Axis(variable.name, slot, numbers))
        return axis

    def _open_axes(self, array: Expression) -> list[Axis]:
        """Those that it takes whole."""
        if not isinstance(array, Variable):
            return []
        slots = enumerate(array.subscripts or (None,))
        return [self._axis(array, k) for k, x in slots if x is None or _starts_at_one(x)]

    def _sources(self, expression: Expression, relation: Relation) -> Iterator[Hashable]:
        """The arrays and counters whose values an expression passes on as they are."""
        if isinstance(expression, Variable):
            counters = (loop.counter for loop in relation.loops if not expression.subscripts)
            yield (relation, expression.name) if expression.name in counters else expression.name
        elif isinstance(expression, Call) and expression.name in (*_SELECTIONS, "ifelse"):
            for argument in expression.arguments[1 if expression.name == "ifelse" else 0 :]:
                yield from self._sources(argument, relation)

    def _join_slices(self, labelled: set[Hashable]) -> None:
        """All slices share an axis, unless labels subscript several: b[1, site] + b[2, year]."""
        whole: dict[Axis, list[Axis]] = {}
        for axis in self._slices:
            whole.setdefault(axis._replace(others=None), []).append(axis)
        shared = [a for a, own in whole.items() if len(labelled & set(map(self.find, own))) < 2]
        for axis in shared:
            self.unite([axis, *whole[axis]])


def written_numbers(variable: Variable) -> tuple[float | None, ...]:
    """For each subscript, its number if it is a plain one. They tell b[1] from b[2]."""
    return tuple(x.value if isinstance(x, Number) else None for x in variable.subscripts or ())


def _starts_at_one(slot: Expression) -> bool:
    return isinstance(slot, Range) and isinstance(slot.first, Number) and slot.first.value == 1


def _is_elementwise(name: str) -> bool:
    return name == GROUP or (name in FUNCTIONS and FUNCTIONS[name][0].is_elementwise)


def elementwise_operands(expression: Expression) -> Iterator[Variable]:
    """The arrays to which a formula applies element by element."""
    if isinstance(expression, Variable):
        yield expression
    elif isinstance(expression, Call) and _is_elementwise(expression.name):
        for argument in expression.arguments:
            yield from elementwise_operands(argument)
