"""Gives each array its shape and cells, and each statement the cells that it defines."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, Facts
from minibugs.algebra.facts import REAL
from minibugs.algebra.indexing import Floats, Ints, join, split_rows
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.catalog.distribution import describe_shape
from minibugs.catalog.distributions import BY_NAME
from minibugs.errors import ModelError
from minibugs.graph.lowering import Context, Lowering, located
from minibugs.graph.scope import Run, Scope, Split, require_within_limit
from minibugs.syntax.tree import Call, Expression, Loop, Relation, Variable, walk

T = TypeVar("T")


def in_parts(work: Callable[[Scope], T], scope: Scope) -> list[T]:
    """Does the work on all the rows or, if they cannot go together, on groups of them."""
    try:
        return [work(scope)] if scope.rows else []
    except Split as split:
        return [
            done for rows in split_rows(split.keys) for done in in_parts(work, scope.take(rows))
        ]


@dataclass
class Target:
    """The cells that some rows of a statement define."""

    cells: Ints
    shape: tuple[int, ...]
    lengths: Ints


class Layout:
    def __init__(
        self,
        context: Context,
        declarations: Mapping[str, Variable],
        data: Mapping[str, Floats],
        inputs: Collection[str],
    ) -> None:
        self.context, self.graph = context, context.graph
        self.declarations, self.data, self.inputs = declarations, data, inputs
        self.claimed: set[Relation] = set()
        self._scopes: dict[tuple[int, ...], Scope] = {(): Scope()}

    def scope(self, loops: tuple[Loop, ...]) -> Scope:
        key = tuple(map(id, loops))
        if key not in self._scopes:
            outer = self.scope(loops[:-1])
            self._scopes[key] = (
                Lowering(self.context, outer).inside(loops[-1]) if outer.rows else outer
            )
        return self._scopes[key]

    def has_given_shape(self, name: str) -> bool:
        return name in self.data or name in self.declarations

    def allocate(self, name: str, relations: list[Relation]) -> None:
        """The shape comes from a declaration, else from the data, else from the left sides."""
        values = self.data.get(name)
        if name in self.declarations:
            shape = self._declared_shape(self.declarations[name])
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

    def _declared_shape(self, declaration: Variable) -> tuple[int, ...]:
        lowering, extents = Lowering(self.context, Scope()), []
        for extent in declaration.subscripts or ():
            if extent is None or (size := lowering.fixed(extent, "a declared size")[0]) < 0:
                raise ModelError(
                    "a declaration needs a size of 0 or more in each slot", declaration.span
                )
            extents.append(size)
        require_within_limit(math.prod(extents), declaration.name, declaration.span)
        return tuple(map(int, extents))

    def _reshaped(self, name: str, values: Floats, shape: tuple[int, ...]) -> Floats:
        """Classic BUGS fills a declared matrix by row from a flat list."""
        squeezed = [tuple(n for n in each if n != 1) for each in (values.shape, shape)]
        if squeezed[0] == squeezed[1] or (values.ndim == 1 and values.size == math.prod(shape)):
            return values.reshape(shape)
        raise ModelError(
            f"{name} is declared as {describe_shape(shape)}, but is {describe_shape(values.shape)} "
            f"in {self.context.origins[name]}",
            self.declarations[name].span,
            "correct the declaration or the data",
        )

    def _shape_defined(self, relations: list[Relation]) -> tuple[int, ...] | None:
        shapes = [
            (relation, shape)
            for relation in relations
            for shape in in_parts(
                lambda rows: self._extents(relation, rows), self.scope(relation.loops)
            )  # noqa: B023
        ]
        if not shapes:
            return None
        for relation, shape in shapes:
            if len(shape) != len(shapes[0][1]):
                raise ModelError(
                    f"{relation.target.name} has {len(shape)} subscripts here, but "
                    f"{len(shapes[0][1])} on line {shapes[0][0].span.line}",
                    relation.target.span,
                    "use the same number everywhere, or another name",
                )
        extents = [max(sizes) for sizes in zip(*(shape for _, shape in shapes), strict=True)]
        require_within_limit(math.prod(extents), relations[0].target.name, relations[0].target.span)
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
                extents.append(
                    (slot.values[slot.used] if isinstance(slot, Run) else slot).max(initial=1)
                )
        if None not in extents:
            return tuple(extent or 0 for extent in extents)
        sizes = [n for n in self._shape_of_value(relation, lowering) if n != 1]
        if sizes and len(sizes) != extents.count(None):
            raise ModelError(
                f"the size of {target.name} is not known",
                target.span,
                f"write the ranges out, as in {target.name}[1:3]",
            )
        return tuple(extent or (sizes.pop(0) if sizes else 1) for extent in extents)

    def _fixed_slot(
        self, lowering: Lowering, target: Variable, subscript: Expression
    ) -> Floats | Run:
        slot = lowering.slot(subscript)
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
            value = lowering.value(relation.value)
            return value.shape if isinstance(value, View) else ()
        assert isinstance(relation.value, Call)
        law = lowering.law(relation.value)
        with located(relation.value.span, relation.value.name):
            return law.distribution.shape(*law.parameters) if law.distribution.shape else ()

    def target(self, relation: Relation, scope: Scope) -> Target:
        lowering, variable = Lowering(self.context, scope), relation.target
        slots = [s and self._fixed_slot(lowering, variable, s) for s in variable.subscripts or ()]
        menus, which, shape, _, lengths = lowering.selection(variable, slots)
        sizes = np.broadcast_to(menus.shape[2], which.shape) if lengths is None else lengths[which]
        return Target(menus[which, 0], shape, sizes)

    def claim(self, relations: list[Relation], ignore_observations: bool) -> None:
        """Marks the cells that an array's statements define, and refuses any defined twice."""
        claims = []
        for relation in relations:
            targets = in_parts(lambda rows: self.target(relation, rows), self.scope(relation.loops))  # noqa: B023
            cells = join(target.cells[target.cells != ZERO] for target in targets).astype(np.int32)
            claims.append((relation, cells))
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
                store.declare(cells[free], Kind.UNKNOWN, Facts())
        self.graph.definitions += claims
        self.claimed.update(relations)

    def _given_and_computed(self, relation: Relation, cell: int) -> ModelError:
        origin = self.context.origins[relation.target.name]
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
                "statements are not run in order, so each element has one definition; use a new name",
            )
        used = {part.name for part in walk(target) if isinstance(part, Variable)}
        missing = [
            loop.counter for loop in first.loops if loop.counter and loop.counter not in used
        ]
        slots = [slot.span.text if slot else "" for slot in target.subscripts or ()]
        raise ModelError(
            f"{element} is defined {counts[cell - cells.min()]} times, as the loop goes round",
            target.span,
            f"write {target.name}[{', '.join([*slots, *missing])}], or move this out of the loop"
            if missing
            else "the subscripts on the left must differ in every round",
        )


def needs_value_for_shape(relation: Relation) -> bool:
    """Whether the left side alone leaves the size open."""
    subscripts = relation.target.subscripts
    if subscripts is not None and all(slot is not None for slot in subscripts):
        return False
    if not relation.stochastic:
        return True
    assert isinstance(relation.value, Call)
    return any(entry.shape for entry in BY_NAME.get(relation.value.name, []))
