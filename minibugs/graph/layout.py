"""Gives each array its shape and cells, and each statement the cells that it defines."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, Facts
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Split, View
from minibugs.catalog.distribution import describe_shape, squeezed
from minibugs.catalog.distributions import BY_NAME
from minibugs.errors import ModelError
from minibugs.graph.context import Context, located
from minibugs.graph.lookup import NotLaidOut
from minibugs.graph.lowering import Lowering
from minibugs.graph.scope import Scope, VectorSubscript, numbers_of
from minibugs.limits import MAX_ELEMENTS, MAX_ROUNDS, require_room
from minibugs.syntax.builder import is_free_variable
from minibugs.syntax.tree import Call, Expression, Loop, Relation, Variable, walk

T = TypeVar("T")


def in_parts(work: Callable[[Scope], T], scope: Scope) -> list[T]:
    """Does the work on all the rows or, if they cannot go together, on groups of them."""
    try:
        return [work(scope)] if scope.rows else []
    except Split as split:
        groups = split_rows(split.keys)
    return [done for rows in groups for done in in_parts(work, scope.take(rows))]


@dataclass
class LeftSide:
    """The cells that some rows of a statement define."""

    cells: Ints
    shape: tuple[int, ...]
    lengths: Ints


class Layout:
    """The shapes and cells of a model's arrays, from its data, declarations and left sides."""

    def __init__(
        self,
        context: Context,
        declarations: Mapping[str, Variable],
        data: Mapping[str, Floats],
        inputs: Collection[str],
        flat_fills_by_row: bool = True,
    ) -> None:
        self.context, self.graph = context, context.graph
        self.declarations, self.data, self.inputs = declarations, data, inputs
        self._flat_fills_by_row = flat_fills_by_row
        self.assumes_scalars = False
        """Whether a node whose size depends on itself is taken to be a single number."""
        self.claimed: set[Relation] = set()
        self._scopes: dict[tuple[int, ...], Scope] = {(): Scope()}

    def scope(self, loops: tuple[Loop, ...]) -> Scope:
        key = tuple(map(id, loops))
        if key not in self._scopes:
            outer = self.scope(loops[:-1])
            inner = Lowering(self.context, outer).inside(loops[-1]) if outer.rows else outer
            self._scopes[key] = inner
        return self._scopes[key]

    def each_part(self, work: Callable[[Relation, Scope], T], relation: Relation) -> list[T]:
        with located(relation.span, relation.target.name):
            return in_parts(partial(work, relation), self.scope(relation.loops))

    def has_given_shape(self, name: str) -> bool:
        return name in self.data or name in self.declarations

    def allocate(self, name: str, relations: list[Relation]) -> None:
        """The shape comes from a declaration, else from the data, else from the left sides."""
        values = self.data.get(name)
        if name in self.declarations:
            shape = self.declared_shape(self.declarations[name])
            values = None if values is None else self._reshaped(name, values, shape)
        elif values is not None:
            shape = values.shape
        elif (inferred := self._shape_defined(relations)) is not None:
            shape = inferred
        else:
            return
        store = self.graph.store
        cells = self.graph.names.add(name, store.allocate(math.prod(shape)), shape)
        if values is not None:
            given = ~np.isnan(values)
            if name in self.inputs:
                self.graph.inputs[name] = values
                store.declare(cells[given], Kind.INPUT, REAL)
            else:
                store.fix(cells[given], values[given])

    def declared_shape(self, declaration: Variable) -> tuple[int, ...]:
        lowering, extents = Lowering(self.context, Scope()), []
        for extent in declaration.subscripts or ():
            if extent is None or (size := lowering.fixed(extent, "a declared size")[0]) < 0:
                raise ModelError(
                    "a declaration needs a size of 0 or more in each slot", declaration.span
                )
            extents.append(size)
        limit = MAX_ELEMENTS if declaration.name in self.data else MAX_ROUNDS
        count = math.prod(max(extent, 1) for extent in extents)
        require_room(limit, count, f"{declaration.name} has {{}} elements", declaration.span)
        return tuple(map(int, extents))

    def _reshaped(self, name: str, values: Floats, shape: tuple[int, ...]) -> Floats:
        """Classic BUGS fills a declared matrix by row from a flat list."""
        is_flat = values.ndim == 1 and values.size == math.prod(shape) and self._flat_fills_by_row
        if is_flat or squeezed(values.shape) == squeezed(shape):
            return values.reshape(shape)
        raise ModelError(
            f"{name} is declared as {describe_shape(shape)}, but is {describe_shape(values.shape)} "
            f"in {self.context.origins[name]}",
            self.declarations[name].span,
            "correct the declaration or the data",
        )

    def _shape_defined(self, relations: list[Relation]) -> tuple[int, ...] | None:
        shapes = [(r, shape) for r in relations for shape in self.each_part(self._extents, r)]
        if not shapes:
            return None
        for relation, shape in shapes:
            if len(shape) != len(shapes[0][1]):
                noun = "subscript" if len(shape) == 1 else "subscripts"
                raise ModelError(
                    f"{relation.target.name} has {len(shape)} {noun} "
                    f"here, but {len(shapes[0][1])} on line {shapes[0][0].span.line}",
                    relation.target.span,
                    "use the same number everywhere, or another name",
                )
        extents = [max(sizes) for sizes in zip(*(shape for _, shape in shapes), strict=True)]
        target = max(shapes, key=lambda pair: math.prod(pair[1]))[0].target
        require_room(
            MAX_ROUNDS, math.prod(extents), f"{target.name} has {{}} elements", target.span
        )
        return tuple(map(int, extents))

    def _extents(self, relation: Relation, scope: Scope) -> tuple[float, ...]:
        """The largest subscripts on the left. An empty slot takes its extent from the right."""
        lowering, target = Lowering(self.context, scope), relation.target
        if target.subscripts is None:
            return self._shape_of_value(relation, lowering)
        extents: list[float | None] = []
        for subscript in target.subscripts:
            slot = subscript and self._fixed_slot(lowering, target, subscript)
            if subscript is None or slot is None:
                extents.append(None)
            else:
                lowering.require_in_range(slot, target, subscript, math.inf)
                extents.append(numbers_of(slot).max(initial=1))
        if None not in extents:
            return tuple(extent or 0 for extent in extents)
        sizes = list(squeezed(self._shape_of_value(relation, lowering)))
        if sizes and len(sizes) != extents.count(None):
            raise ModelError(
                f"the size of {target.name} is not known",
                target.span,
                f"write the ranges out, as in {target.name}[1:3]",
            )
        return tuple(extent or (sizes.pop(0) if sizes else 1) for extent in extents)

    def _fixed_slot(
        self, lowering: Lowering, target: Variable, subscript: Expression
    ) -> Floats | VectorSubscript:
        slot = lowering.subscript(subscript)
        if isinstance(slot, Expr | View):
            raise ModelError(
                "a subscript on the left must be fixed by the data",
                target.span,
                "a random subscript can only stand on the right",
            )
        return slot

    def _shape_of_value(self, relation: Relation, lowering: Lowering) -> tuple[int, ...]:
        if not needs_value_for_shape(relation):
            return ()
        if not relation.stochastic:
            try:
                value = lowering.value(relation.value)
            except NotLaidOut:
                if self.assumes_scalars:
                    return ()
                raise
            return value.shape if isinstance(value, View) else ()
        assert isinstance(relation.value, Call)
        if relation.value.name == "dsum":  # elementwise, if it can be
            shapes = [lowering.array(argument).shape for argument in relation.value.arguments]
            return squeezed(shapes[0]) if len(shapes) > 1 and len(set(shapes)) == 1 else ()
        with located(relation.value.span, relation.value.name):
            return lowering.law(relation.value).shape()

    def target(self, relation: Relation, scope: Scope) -> LeftSide:
        lowering, variable = Lowering(self.context, scope), relation.target
        slots = [s and self._fixed_slot(lowering, variable, s) for s in variable.subscripts or ()]
        cell_sets, which, shape, _, lengths = lowering.selection(variable, slots)
        require_room(MAX_ELEMENTS, scope.rows * cell_sets.shape[2], "this defines {} elements")
        sizes = (
            np.broadcast_to(cell_sets.shape[2], which.shape) if lengths is None else lengths[which]
        )
        return LeftSide(cell_sets[which, 0], shape, sizes)

    def claim(self, relations: list[Relation], ignore_observations: bool) -> None:
        """Marks the cells that an array's statements define, and refuses any defined twice."""
        claims: list[tuple[Relation, Ints]] = []
        for relation in relations:
            targets = self.each_part(self.target, relation)
            cells = join(target.cells[target.cells != ZERO] for target in targets)
            if is_free_variable(relation):  # each equation of a system names the same time
                named = join(own for other, own in claims if is_free_variable(other))
                cells = np.setdiff1d(cells, named)
            claims += [(relation, cells.astype(np.int32))] if targets else []
        for stochastic in (True, False):
            self._require_once([claim for claim in claims if claim[0].stochastic == stochastic])
        store = self.graph.store
        for relation, cells in sorted(claims, key=lambda claim: claim[0].stochastic):
            given = np.isin(store.kind[cells], (Kind.FIXED, Kind.INPUT))
            if not relation.stochastic and given.any():
                raise self._given_and_computed(relation, int(cells[given][0]))
            if not relation.stochastic:
                store.declare(cells, Kind.COMPUTED, Facts())
            else:
                free = ignore_observations | (store.kind[cells] == Kind.UNDEFINED)
                store.declare(cells[free], Kind.UNKNOWN, Facts(whole=_is_discrete(relation)))
        self.graph.definitions += claims
        self.claimed.update(relations)

    def _given_and_computed(self, relation: Relation, cell: int) -> ModelError:
        origin = self.context.origins[relation.target.name]
        if is_free_variable(relation):
            return ModelError(
                f"{relation.target.name} is this formula's variable, but {origin} gives it a value",
                relation.target.span,
                "use another name for one of the two",
            )
        return ModelError(
            f"{self.graph.names.element(cell)} is computed here, but {origin} gives it a value too",
            relation.target.span,
            "remove it from the data (or put NA there), or write ~ if it is an observation",
        )

    def _require_once(self, claims: list[tuple[Relation, Ints]]) -> None:
        cells = join(cells for _, cells in claims)
        if not len(cells) or (counts := np.bincount(cells - cells.min())).max() == 1:
            return
        cell = int(cells.min() + (counts > 1).argmax())
        first, *others = [relation for relation, own in claims if (own == cell).any()]
        element, target = self.graph.names.element(cell), first.target
        if others:
            raise ModelError(
                f"{element} is defined twice, here and on line {first.span.line}",
                others[0].target.span,
                "a node has one distribution; remove one of the two"
                if first.stochastic
                else "statements are not run in order, so nothing can be updated; use a new name",
            )
        used = {part.name for part in walk(target) if isinstance(part, Variable)}
        counters = [loop.counter for loop in first.loops if loop.counter]
        slots = [slot.span.text if slot else "" for slot in target.subscripts or ()]
        hint = "the subscripts on the left must differ in every round"
        if len(set(counters)) < len(counters):
            hint = "two of the loops around it have the same counter; rename one"
        elif missing := [counter for counter in counters if counter not in used]:
            hint = (
                f"write {target.name}[{', '.join(slots + missing)}], or move this out of the loop"
            )
        times = counts[cell - cells.min()]
        raise ModelError(
            f"{element} is defined {times} times, as the loop goes round", target.span, hint
        )


def _is_discrete(relation: Relation) -> bool:
    assert isinstance(relation.value, Call)
    return any(entry.space.discrete for entry in BY_NAME.get(relation.value.name, []))


def needs_value_for_shape(relation: Relation) -> bool:
    """Whether the left side alone leaves the size open."""
    subscripts = relation.target.subscripts
    if subscripts is not None and all(slot is not None for slot in subscripts):
        return False
    if not relation.stochastic:
        return not is_free_variable(relation)
    assert isinstance(relation.value, Call)
    name = relation.value.name
    return name == "dsum" or any(entry.space.rank for entry in BY_NAME.get(name, []))
