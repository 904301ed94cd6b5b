"""Lowers the body of a user's definition, for the arguments of one call.

The body sees only its arguments and its own nodes. Its formulas become part of the caller's
expression, so they cost what they would if they were written out there.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from minibugs.algebra.expr import ZERO, Facts, take
from minibugs.algebra.flow import Flow, strong_components
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.schedule import current
from minibugs.algebra.store import Kind, Store
from minibugs.algebra.views import Value, View, as_view
from minibugs.catalog.arrays import lifted
from minibugs.catalog.functions import FUNCTIONS, LINKS
from minibugs.errors import ModelError
from minibugs.graph.context import Context, located
from minibugs.graph.layout import LeftSide, in_parts
from minibugs.graph.lowering import Lowering
from minibugs.graph.model import Graph
from minibugs.graph.scope import CALLER, Scope, VectorSubscript, numbers_of
from minibugs.graph.slicing import selection_in, sliced
from minibugs.graph.statements import bounded, require_same_shape
from minibugs.limits import MAX_ROUNDS, require_room
from minibugs.syntax.builder import GROUP
from minibugs.syntax.tree import Call, Definition, Expression, Relation, Variable, names_in


class DefinitionBody:
    """The nodes of a definition in one call, each lowered when it is first needed."""

    def __init__(
        self,
        definition: Definition,
        context: Context,
        store: Store,
        rows: int,
        arguments: Mapping[str, Value],
        keeps_variates: bool = False,
    ) -> None:
        """If it `keeps_variates`, a draw stays an expression, and takes no cells."""
        self.definition, self.rows, self.values = definition, rows, dict(arguments)
        self._keeps_variates = keeps_variates
        self._relations: dict[str, list[Relation]] = {}
        for relation in definition.body:
            self._relations.setdefault(relation.target.name, []).append(relation)
        self._begun: set[str] = set()
        own = Context(Graph(store), replace(context.dialect, marks=set()))
        own.distributions, own.functions = context.distributions, context.functions
        own.defined = {*self._relations, *(parameter.name for parameter in definition.parameters)}
        self._lowering = _InBody(own, Scope(rows, {CALLER: np.arange(rows, dtype=float)}), self)

    def value(self, expression: Expression) -> Value:
        store, first_node = self._lowering.store, len(self._lowering.store.nodes)
        for names in strong_components(self._needs(names_in([expression]))):
            for name in names:
                self.node(name, Variable(name, None, expression.span))
        value = self._lowering.value(expression)
        if any(relation.target.subscripts for relation in self.definition.body):
            self._keep_recursions(range(first_node, len(store.nodes)))
        return value

    def _keep_recursions(self, numbers: range) -> None:
        """Elements that read one another stay in cells, and must have an order."""
        store = self._lowering.store
        for stage in Flow([node for k in numbers for node in current(store, k)], store.size).stages:
            if stage.levels.min() < 0:
                raise self._cycle("an element", self.definition)
            for node in stage.nodes if stage.recursive else ():
                if isinstance(node, Map):
                    store.replace(replace(node, stored=True))

    def _needs(self, wanted: Iterable[str]) -> dict[str, list[str]]:
        """The nodes that these need in any case, each with those that it reads."""
        needs: dict[str, list[str]] = {}
        pending = sorted(self._relations.keys() & set(wanted))
        for name in pending:
            if name not in needs:
                plain = [relation for relation in self._relations[name] if not relation.loops]
                read = {each for relation in plain for each in relation.names_read()}
                needs[name] = sorted(read & self._relations.keys())
                pending += needs[name]
        return needs

    def _cycle(self, what: str, place: Definition | Variable) -> ModelError:
        hint = "statements are not run in order, so nothing can be updated; use a new name"
        return ModelError(f"{what} depends on itself", place.span, hint)

    def node(self, name: str, use: Variable) -> Value:
        if name not in self.values:
            if name in self._begun:
                raise self._cycle(name, use)
            self._begun.add(name)
            first, *others = relations = self._relations[name]
            if others or first.loops or first.target.subscripts:
                self._lay_out(name, relations, use)
            else:
                self.values[name] = self._right_side(first, self._lowering)
        return self.values[name]

    def _right_side(self, relation: Relation, lowering: _InBody) -> Value:
        if not relation.stochastic:
            value = lowering.value(relation.value)
            inverse = relation.link and FUNCTIONS[LINKS[relation.link.name]][0].build
            return lifted(inverse, [value]) if inverse else value
        assert isinstance(relation.value, Call)
        law = lowering.law(relation.value)
        for bounds in relation.bounds:
            law = bounded(law, bounds._replace(kind="T"), lowering)
        if not (law.can_draw and law.distribution.proper):
            raise ModelError("this cannot be drawn from", relation.value.span)
        with located(relation.value.span, relation.value.name):
            law.shape()
            value = law.draw()
        if isinstance(value, View) or self._keeps_variates:
            return value
        return law.store.read(law.store.define(value, law.rows))

    def _inside_loops(self, relation: Relation) -> _InBody:
        lowering = self._lowering
        for loop in relation.loops:
            if lowering.scope.rows:
                lowering = replace(lowering, scope=lowering.inside(loop))
        return lowering

    def _lay_out(self, name: str, relations: list[Relation], use: Variable) -> None:
        """An array gets cells for each call. Its elements may read one another."""
        parts = [(r, inner) for r in relations if (inner := self._inside_loops(r)).scope.rows]
        shapes = [self._extents(*part) for part in parts]
        if len(set(map(len, shapes))) != 1:
            fault = "has different numbers of subscripts" if parts else "is never defined"
            raise ModelError(f"{name} {fault}", use.span)
        store, shape = self._lowering.store, tuple(map(int, np.max(shapes, axis=0)))
        require_room(
            MAX_ROUNDS, self.rows * math.prod(shape), f"{name} has {{}} elements", use.span
        )
        cells = store.allocate(self.rows * math.prod(shape)).reshape(self.rows, *(shape or (1,)))
        view = self.values[name] = View.of(store, cells)
        for relation, inner in parts:
            in_parts(partial(self._claim, view, relation), inner.scope)
        for relation, inner in parts:
            in_parts(partial(self._assign, view, relation), inner.scope)

    def _extents(self, relation: Relation, lowering: _InBody) -> tuple[float, ...]:
        if relation.target.subscripts is None:
            value = self._right_side(relation, lowering)
            return value.shape if isinstance(value, View) else ()
        extents = []
        for subscript in relation.target.subscripts:
            slot = subscript and lowering.subscript(subscript)
            if not isinstance(slot, VectorSubscript | np.ndarray):
                raise ModelError(
                    "here each subscript on the left must be written out, and fixed by the data",
                    relation.target.span,
                )
            extents.append(numbers_of(slot).max(initial=1))
        return tuple(extents)

    def _target(self, view: View, relation: Relation, scope: Scope) -> LeftSide:
        lowering = replace(self._lowering, scope=scope)
        view, variable = view.take(lowering.callers), relation.target
        if variable.subscripts is None:
            variable = variable._replace(subscripts=(None,) * len(view.shape))
        part = View(view.store, *selection_in(lowering, view, variable)[0])
        return LeftSide(part.cells(), part.shape, part.length.column(scope.rows).astype(int))

    def _claim(self, view: View, relation: Relation, scope: Scope) -> None:
        cells = join([self._target(view, relation, scope).cells])
        cells = cells[cells != ZERO]
        if view.store.kind[cells].any() or len(np.unique(cells)) < len(cells):
            raise ModelError(
                f"{relation.target.span.text} is defined more than once",
                relation.target.span,
                "statements are not run in order, so nothing can be updated; use a new name",
            )
        view.store.declare(cells, Kind.COMPUTED, Facts())

    def _assign(self, view: View, relation: Relation, scope: Scope) -> None:
        target = self._target(view, relation, scope)
        value = self._right_side(relation, replace(self._lowering, scope=scope))
        value = as_view(view.store, value, scope.rows)
        require_same_shape(relation, target, value.shape, value.length.column(scope.rows))
        rows, positions = np.nonzero(target.cells != ZERO)
        if len(rows):
            view.store.assign(target.cells[rows, positions], value.entries(rows, positions))


@dataclass(frozen=True)
class _InBody(Lowering):
    """The lowering of one statement of a definition, whose names are arguments or its own nodes."""

    body: DefinitionBody

    @property
    def callers(self) -> Ints:
        """For each row here, the row of the call."""
        return self.scope.counters[CALLER].astype(np.int64)

    def _call(self, call: Call) -> Value:
        if call.name in ("length", "dim") and len(call.arguments) == 1:
            call = call._replace(arguments=(Call(GROUP, call.arguments, call.span),))
        return super()._call(call)

    def element_named(self, variable: Variable) -> str | None:
        return None

    def variable(self, variable: Variable) -> Value:
        if variable.name in self.scope.counters:
            raise ModelError(
                f"{variable.name} counts a loop, so it has no subscripts", variable.span
            )
        value, rows = self.body.node(variable.name, variable), self.scope.rows
        if not np.array_equal(callers := self.callers, np.arange(self.body.rows)):
            value = value.take(callers) if isinstance(value, View) else take([value], callers)[0]
        if variable.subscripts is not None and (
            isinstance(value, View) or any(variable.subscripts)
        ):
            definition = self.body.definition
            free = None if definition.result else definition.parameters[0].name
            value = sliced(self, as_view(self.store, value, rows), variable, free)
        self._require_defined(value, variable)
        return value

    def _require_defined(self, value: Value, variable: Variable) -> None:
        if isinstance(value, View):
            kinds = self.store.kind[value.cell_sets]
        elif value.op == "ref":
            kinds = self.store.kind[value.data]
        else:
            return
        if (kinds == Kind.UNDEFINED).any():
            raise ModelError(f"some of {variable.span.text} is never defined", variable.span)
