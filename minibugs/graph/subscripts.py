"""Lowers ranges, loop headers and subscripted variables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import HOLE, ZERO, Expr, apply, const
from minibugs.algebra.indexing import Floats, Ints, Mask, expand, split_rows
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Split, Value, View, elementwise
from minibugs.catalog.distribution import describe_shape, squeezed
from minibugs.errors import ModelError
from minibugs.graph.lookup import unknown_name
from minibugs.graph.model import Site, show
from minibugs.graph.operands import Operands
from minibugs.graph.scope import (
    Random,
    Scope,
    SelectedCells,
    Slot,
    VectorSubscript,
    run_between,
    select_cells,
)
from minibugs.limits import MAX_ROUNDS, require_room
from minibugs.syntax.builder import GROUP
from minibugs.syntax.tree import Call, Expression, Loop, Range, Variable

Subscript = Floats | VectorSubscript | Value
"""Fixed numbers or, if it is random, the value as it stands."""


class Subscripts(Operands):
    """The second layer of `Lowering`: ranges, loop headers, and the cells that subscripts
    select."""

    def as_plain_range(self, expression: Expression) -> Range | None:
        """The range, if a subscript or loop header is just `first:last` in this dialect."""
        if isinstance(expression, Range) and expression.tight:
            return None if self.context.dialect.is_jags(expression.span) else expression
        while isinstance(expression, Call) and expression.name == GROUP:
            (expression,) = expression.arguments
        return expression if isinstance(expression, Range) and not expression.tight else None

    def ends(self, expression: Range, what: str) -> tuple[Floats, Floats]:
        first, last = self.fixed(expression.first, what), self.fixed(expression.last, what)
        if expression.tight:
            self.context.dialect.record(expression.span, first, last)
        return first, last

    def _run(self, expression: Range) -> VectorSubscript:
        return run_between(*self.ends(expression, "the end of a range"), expression.span)

    def range_view(self, expression: Range) -> View:
        run = self._run(expression)
        cells = np.where(run.used, self.store.constant(run.values), ZERO)[:, None]
        lengths = None if run.used.all() else run.lengths
        return View(self.store, cells, run.which, cells.shape[2:], None, lengths)

    def _run_of(self, view: View, expression: Expression, what: str) -> VectorSubscript:
        self.require_fixed(view, expression, what)
        view = view.by_column()
        lengths = np.full(len(view.cell_sets), view.size) if view.lengths is None else view.lengths
        row_of_cell_set = np.zeros(len(view.cell_sets), np.int64)
        row_of_cell_set[view.which] = np.arange(view.rows)
        values = view.store.low[view.cell_sets[:, 0]]
        whole = self.whole(values.ravel(), expression, what, row_of_cell_set.repeat(view.size))
        run = VectorSubscript(whole.reshape(values.shape), view.which, lengths)
        if isinstance(expression, Range):
            last = run.values[np.arange(len(lengths)), lengths - 1]
            self.context.dialect.record(expression.span, run.values[run.which, 0], last[run.which])
        return run

    def inside(self, loop: Loop) -> Scope:
        """The scope within one more loop, or within an `if`."""
        parent, values = self._rounds(loop)
        counters = self.scope.take(parent).counters
        return Scope(len(parent), {**counters, loop.counter: values} if loop.counter else counters)

    def _rounds(self, loop: Loop) -> tuple[Ints, Floats]:
        """For each round of the loop, its row in this scope and the counter's value."""
        try:
            return self._rounds_together(loop)
        except Split as split:
            parts = [(rows, *self.in_rows(rows)._rounds(loop)) for rows in split_rows(split.keys)]
        parent = np.concatenate([rows[inner] for rows, inner, _ in parts])
        require_room(MAX_ROUNDS, len(parent), "this loop has {} rounds", loop.span)
        order = np.argsort(parent, kind="stable")
        return parent[order], np.concatenate([values for *_, values in parts])[order]

    def _rounds_together(self, loop: Loop) -> tuple[Ints, Floats]:
        def expanded(lengths: Floats | Ints) -> tuple[Ints, Ints]:
            what = "these loops have" if self.scope.counters else "this loop has"
            require_room(MAX_ROUNDS, float(lengths.sum()), what + " {} rounds", loop.span)
            return expand(lengths.astype(np.int64))

        over, graph = loop.over, self.context.graph
        if loop.counter is None:
            test = self.scalar(over, "the test of an if")
            self.require_fixed(test, over, "the test of an if", "write ifelse(test, a, b)")
            passing = np.flatnonzero(test.column(self.scope.rows))
            return passing, np.zeros(len(passing))
        if plain := self.as_plain_range(over):
            first, last = self.ends(plain, "a loop bound")
            if (first > last + 1).all() and not self.scope.counters:
                graph.note(loop.span, "this loop never runs, since ranges do not count down")
            parent, position = expanded(np.maximum(last - first + 1, 0))
            return parent, first[parent] + position
        run = self._run_of(self.array(over, ragged=True), over, "a loop's range")
        if isinstance(over, Variable) and not over.subscripts and run.values.shape == (1, 1):
            graph.note(loop.span, f"this loop runs only once; 1:{over.name} may be meant")
        parent, position = expanded(run.lengths[run.which])
        return parent, run.values[run.which[parent], position]

    def subscript(self, expression: Expression) -> Subscript:
        if plain := self.as_plain_range(expression):
            return self._run(plain)
        value = self.value(expression)
        if isinstance(value, View):
            return self._run_of(value, expression, "a subscript") if value.is_fixed else value
        return self.whole_column(value, expression, "a subscript") if value.is_constant else value

    def cells_of(self, variable: Variable) -> Ints:
        """The whole array, with as many axes as the variable has subscripts."""
        name, names = variable.name, self.context.graph.names
        if name not in names.cells:
            raise unknown_name(variable, self.context, self.scope.counters)
        array = names.cells[name]
        rank = array.ndim if variable.subscripts is None else len(variable.subscripts)
        if rank == array.ndim:
            return array
        extents = squeezed(array.shape)
        if len(extents) <= rank and (array.size == 1 or rank < array.ndim):
            return array.reshape([*extents, *[1] * (rank - len(extents))], order="F")
        origin = self.context.origins.get(name)
        flat_data = origin and array.ndim == 1
        raise ModelError(
            f"{name} is {describe_shape(array.shape)} in {origin or 'the model'}, so it takes "
            f"{array.ndim} subscript{'' if array.ndim == 1 else 's'}, not {rank}",
            variable.span,
            f"give {name} its dimensions in the data" if flat_data else "",
        )

    def selection(
        self, variable: Variable, given: Sequence[Subscript | None] = ()
    ) -> SelectedCells:
        """`given` are the variable's subscripts, if they have been lowered already."""
        array, rows = self.cells_of(variable), self.scope.rows
        subscripts = variable.subscripts or (None,) * array.ndim
        if array.size == 0:
            raise ModelError(f"{variable.name} is empty", variable.span)
        given = given or [subscript and self.subscript(subscript) for subscript in subscripts]
        slots: list[Slot] = []
        for slot, subscript, extent in zip(given, subscripts, array.shape, strict=True):
            if slot is None or subscript is None:
                slots.append(VectorSubscript.whole(extent, rows))
            elif isinstance(slot, View):
                raise ModelError(
                    "a random vector can only subscript a vector",
                    subscript.span,
                    "pick the elements one at a time, in a loop",
                )
            elif isinstance(slot, Expr):
                slots.append(Random(self._guarded(slot, variable, subscript, extent), extent))
            else:
                self.require_in_range(slot, variable, subscript, extent)
                slots.append(slot)
        return select_cells(array, slots, rows, variable.span)

    def element_named(self, variable: Variable) -> str | None:
        cell_sets = self.selection(variable).cell_sets
        return (
            self.context.graph.names.element(int(cell_sets.item())) if cell_sets.size == 1 else None
        )

    def _guarded(self, index: Expr, variable: Variable, subscript: Expression, extent: int) -> Expr:
        sites = self.context.graph.sites
        sites.append(Site(subscript.span, variable.name, extent))
        return apply("subscript", index, extent, len(sites))

    def require_in_range(
        self,
        slot: Floats | VectorSubscript,
        variable: Variable,
        subscript: Expression,
        extent: float,
    ) -> None:
        values = np.where(slot.used, slot.values, 1) if isinstance(slot, VectorSubscript) else slot
        if values.min() >= 1 and values.max() <= extent:
            return
        wrong: Mask = (values < 1) | (values > extent)
        if isinstance(slot, VectorSubscript):
            row = int(np.argmax(np.take(wrong.any(axis=1), slot.which)))
            value = values[slot.which[row]][wrong[slot.which[row]]][0]
            cause = f"{subscript.span.text} holds {show(value)}{self.scope.at(row)}"
        else:
            value = values[row := int(wrong.argmax())]
            cause = self.blame(subscript, row, value)
        allowed = f"run from 1 to {extent}" if extent < np.inf else "be 1 or more"
        raise ModelError(
            f"this subscript of {variable.name} must {allowed}, but {cause}",
            subscript.span,
            self._range_hint(variable.name, subscript, value),
        )

    def _range_hint(self, name: str, subscript: Expression, value: float) -> str:
        origins = self.context.origins
        if value < 1 and isinstance(subscript, Variable) and subscript.name in origins:
            return "subscripts start at 1; add 1 to codes that start at 0"
        if value < 0 and subscript.span.text.startswith("-"):
            return "a negative subscript does not drop an element, as in R; write the ranges out"
        if value < 1:
            return "subscripts start at 1; check where the loop or the range starts"
        size = describe_shape(self.context.graph.names.cells[name].shape)
        if name in origins:
            return f"{name} is {size} in {origins[name]}; check the loop bounds against the data"
        return f"the model makes {name} {size}; define more elements, or recode the subscript"

    def variable(self, variable: Variable) -> Value:
        given = [subscript and self.subscript(subscript) for subscript in variable.subscripts or ()]
        if len(given) == 1 and isinstance(given[0], View):
            return self._gathered(variable, given[0])
        cell_sets, which, shape, choice, lengths = self.selection(variable, given)
        undefined: Mask = self.store.kind[cell_sets] == Kind.UNDEFINED
        if undefined.any():
            # A random subscript may well never choose a hole.
            certain = undefined.all(axis=1, keepdims=True) & undefined
            if certain.any():
                raise self._undefined(variable, cell_sets, which, certain)
            cell_sets = np.where(undefined, HOLE, cell_sets)
        self.context.read.append(cell_sets)
        view = View(self.store, cell_sets, which, shape, choice, lengths)
        return view if shape else view.item(0)

    def _gathered(self, variable: Variable, indices: View) -> View:
        """x[v], for a random vector v."""
        whole = self.array(variable._replace(subscripts=(None,))).cell_sets[0]
        assert variable.subscripts and variable.subscripts[0]
        subscript = variable.subscripts[0]

        def element(index: Expr) -> Expr:
            choice = self._guarded(index, variable, subscript, whole.size) - 1
            return self.store.pick(whole, const(0), choice)

        return elementwise(element, indices.by_column())

    def _undefined(
        self, variable: Variable, cell_sets: Ints, which: Ints, holes: Mask
    ) -> ModelError:
        name, row = variable.name, int(np.any(holes, axis=(1, 2))[which].argmax())
        element = self.context.graph.names.element(int(cell_sets[which[row]][holes[which[row]]][0]))
        if origin := self.context.origins.get(name):
            return ModelError(
                f"{element} is NA in {origin}, and the model gives it no distribution",
                variable.span,
                f"give {name} a prior, so that its gaps are estimated, or drop that row",
            )
        return ModelError(
            f"{element} is used{self.scope.at(row)} but never defined",
            variable.span,
            f"define it with ~ or <-, or check the loops that define {name}",
        )
