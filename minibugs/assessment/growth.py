"""A model whose arrays grow along some axes, while all that it said of the old elements stays.

Loops run on over the new elements. A summary such as mean(x[]) keeps to the old ones, so that new
covariates are centred as the fitted ones were.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from minibugs.algebra.store import Kind
from minibugs.catalog.functions import FUNCTIONS
from minibugs.graph.domains import Axis, Domains
from minibugs.graph.model import Graph
from minibugs.syntax.tree import (
    Call,
    Expression,
    Loop,
    Number,
    Program,
    Range,
    Relation,
    Variable,
    children,
)

Shapes = Mapping[str, tuple[int, ...]]

_SUMMARIES = {name for name, entries in FUNCTIONS.items() if not entries[0].is_elementwise}
_SUMMARIES = (_SUMMARIES | {"length", "dim"}) - {"%*%", "t", "c"}


def _is_summary(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.name in _SUMMARIES


def _outside_summaries(expression: Expression) -> Iterator[Variable]:
    if isinstance(expression, Variable):
        yield expression
    for part in () if _is_summary(expression) else children(expression):
        yield from _outside_summaries(part)


class LinkedAxes(Domains):
    """The domains of a model, in which a statement about whole arrays also links their axes."""

    def __init__(
        self, relations: list[Relation], labelled: Mapping[str, object], shapes: Shapes
    ) -> None:
        super().__init__(relations, labelled)
        self.shapes = shapes
        for relation in (each for each in relations if not each.stochastic):
            for own, extent in self._taken_whole(relation.target)[:1]:
                for operand in _outside_summaries(relation.value):
                    self.unite(
                        [own, *(a for a, n in self._taken_whole(operand)[:1] if n == extent)]
                    )

    def _taken_whole(self, variable: Variable) -> list[tuple[Axis, int]]:
        shape = self.shapes.get(variable.name, ())
        slots = zip(variable.subscripts or [None] * len(shape), shape, strict=False)
        return [
            (Axis(variable.name, k), extent)
            for k, (slot, extent) in enumerate(slots)
            if slot is None or isinstance(slot, Range)
        ]

    def of(self, array: str, slot: int) -> Hashable:
        return self.find(Axis(array, slot))

    def extents(self, domain: Hashable) -> set[int]:
        """Of the arrays along it."""
        pairs = ((name, pair) for name, shape in self.shapes.items() for pair in enumerate(shape))
        return {extent for name, (slot, extent) in pairs if self.of(name, slot) == domain}

    def ranges(self, relations: Iterable[Relation]) -> Iterator[tuple[Hashable, Range]]:
        """Those of loops and of subscripts outside summaries, each with its domain."""
        for relation in relations:
            slots = [(self.find((relation, loop.counter)), loop.over) for loop in relation.loops]
            for variable in (relation.target, *_outside_summaries(relation.value)):
                own = enumerate(variable.subscripts or ())
                slots += [(self.of(variable.name, k), slot) for k, slot in own if slot]
            yield from ((domain, slot) for domain, slot in slots if isinstance(slot, Range))


class Growth:
    """The rewriting of a model's text for data that have new rows appended."""

    def __init__(
        self, program: Program, graph: Graph, axes: LinkedAxes, added: Mapping[Hashable, int]
    ) -> None:
        """`added` is the number of new positions in each domain that grows."""
        self._graph, self._axes, self._added = graph, axes, added
        self._sizes: dict[str, float] = {}
        """The new values, in bounds alone, of the names that hold the extent of such a domain."""
        self._ends: dict[int, float] = {}
        """The same for the upper ends of ranges, by their identity."""
        for domain, span in axes.ranges([*program.relations, *program.data_relations]):
            if domain in added:
                self._note_end(span.last, domain)
        self._kept = {
            axes.of(name, k) for name in graph.given for k in range(len(axes.shapes.get(name, ())))
        } - added.keys()
        """Domains of data that do not grow, though their size may be named as one that does."""
        self._loops: dict[tuple[int, bool], Loop] = {}
        self.program = replace(
            program,
            relations=list(map(self._relation, program.relations)),
            data_relations=list(map(self._relation, program.data_relations)),
            declarations=list(map(self._declaration, program.declarations)),
        )

    def _note_end(self, last: Expression, domain: Hashable) -> None:
        value = None
        if isinstance(last, Call) and not _is_summary(last):  # as in 1:(T - 1)
            for part in (x for x in last.arguments if not isinstance(x, Number)):
                self._note_end(part, domain)
        elif isinstance(last, Number):
            value = last.value
        elif isinstance(last, Variable) and not last.subscripts:
            cells, store = self._graph.names.cells.get(last.name), self._graph.store
            if cells is not None and cells.size == 1 and store.kind[cells.item()] == Kind.FIXED:
                value = float(store.low[cells.item()])
        if value is not None and value in self._axes.extents(domain):
            self._ends[id(last)] = value + self._added[domain]
            if isinstance(last, Variable):
                self._sizes[last.name] = self._ends[id(last)]

    def _is_kept(self, relation: Relation, loop: Loop) -> bool:
        return self._axes.find((relation, loop.counter)) in self._kept

    def _relation(self, relation: Relation) -> Relation:
        for loop in relation.loops:  # statements in one loop go on sharing it
            is_kept = self._is_kept(relation, loop)
            over = loop.over if is_kept else self._bound(loop.over)
            self._loops.setdefault((id(loop), is_kept), loop._replace(over=over))
        target = self._value(relation.target)
        loops = tuple(self._loops[id(x), self._is_kept(relation, x)] for x in relation.loops)
        assert isinstance(target, Variable)
        bounds = tuple(
            each._replace(
                lower=each.lower and self._value(each.lower),
                upper=each.upper and self._value(each.upper),
            )
            for each in relation.bounds
        )
        return replace(
            relation, target=target, value=self._value(relation.value), bounds=bounds, loops=loops
        )

    def _declaration(self, variable: Variable) -> Variable:
        shape = self._axes.shapes.get(variable.name, ())
        if len(shape) != len(variable.subscripts or ()) or not shape:
            return variable
        extents = (
            n + self._added.get(self._axes.of(variable.name, k), 0) for k, n in enumerate(shape)
        )
        return variable._replace(subscripts=tuple(Number(float(n), variable.span) for n in extents))

    def _bound(self, expression: Expression) -> Expression:
        """Of a loop or a range, which takes in the new positions."""
        if id(expression) in self._ends:
            return Number(self._ends[id(expression)], expression.span)
        if isinstance(expression, Variable) and expression.name in self._sizes:
            return Number(self._sizes[expression.name], expression.span)
        if isinstance(expression, Call):
            return expression._replace(arguments=tuple(map(self._bound, expression.arguments)))
        if isinstance(expression, Range):
            tight = expression.tight and self._bound(expression.tight)
            return expression._replace(last=self._bound(expression.last), tight=tight)
        return expression

    def _value(self, expression: Expression, is_summarised: bool = False) -> Expression:
        if isinstance(expression, Call) and expression.name == "cut":  # nothing is fitted here
            return self._value(expression.arguments[0], is_summarised)
        if isinstance(expression, Call):
            inside = is_summarised or _is_summary(expression)
            return expression._replace(
                arguments=tuple(self._value(x, inside) for x in expression.arguments)
            )
        if not isinstance(expression, Variable):
            return expression
        name, span, slots = expression.name, expression.span, []
        shape = self._axes.shapes.get(name, ())
        for k, slot in enumerate(expression.subscripts or [None] * len(shape)):
            grows = k < len(shape) and self._axes.of(name, k) in self._added
            if slot is None and grows and is_summarised:
                slot = Range(Number(1.0, span), Number(float(shape[k]), span), None, span)
            elif isinstance(slot, Range) and grows and not is_summarised:
                slot = self._bound(slot)
            elif slot is not None:
                slot = self._value(slot, is_summarised)
            slots.append(slot)
        return expression._replace(subscripts=tuple(slots)) if any(slots) else expression
