"""Follows the nodes that depend on free variables, such as C and t in `D(C[1], t) <- ...`.

The variables are placeholders while the graph is built. Tracing gives one formula for all the rows,
with symbols in their places.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from minibugs.algebra.calculus import add_up, depending_on
from minibugs.algebra.evaluate import chosen_cells
from minibugs.algebra.expr import Expr, as_expr, const, postorder, rebuild, take
from minibugs.algebra.flow import Flow
from minibugs.algebra.formulas import VARIABLE, Formulas, is_symbol, symbols
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.ops import equal, floor, select
from minibugs.algebra.routines import SEARCH
from minibugs.algebra.store import Kind, Store, planes_of
from minibugs.errors import ModelError
from minibugs.graph.context import Context
from minibugs.graph.cycles import require_acyclic
from minibugs.limits import MAX_FORMULA_TERMS, require_within
from minibugs.syntax.tree import Call

SWITCHES = ("lt", "le", "floor")


class Tracer:
    """The formulas behind one call of a solver. `own` has each symbol's cell in each row."""

    def __init__(
        self,
        context: Context,
        call: Call,
        own: Mapping[Expr, Ints],
        blocks: tuple[Ints, Ints] | None = None,
    ) -> None:
        """`blocks` are each row's number for `piecewise`, from 0, and how many there are."""
        self.graph, self.store, self.call = context.graph, context.graph.store, call
        self.symbols, self.cells = list(own), np.column_stack(list(own.values()))
        self.blocks, self._is_selector = blocks, self.store.mask(join(context.selectors))
        flow = Flow(self.graph.computed_nodes(), self.store.size)
        require_acyclic(self.graph, flow)
        self.moving = flow.downstream(self.store.mask(join(context.free_variables)))
        self._known: dict[tuple[bytes, bytes, int], Expr] = {}

    def require_constant(self, cells: Ints, what: str) -> None:
        if self.moving[cells].any():
            raise ModelError(
                f"{what} cannot depend on the variable of a D(...), F(...) or H(...)",
                self.call.span,
                "integrals, roots and differential equations cannot stand inside one another",
            )

    def formulas(self, cells: Ints) -> list[Expr]:
        """One for each column of cells."""
        try:
            return [self._read(column, np.ones(len(cells), bool)) for column in cells.T]
        except RecursionError:
            words = "the formulas here are built from one another in too long a chain"
            raise ModelError(words, self.call.span, "use sum() for a long sum") from None

    def _read(self, cells: Ints, used: Mask, plane: int = 0) -> Expr:
        """Only the `used` rows need be right. Those that different statements define are merged."""
        key = cells.astype(np.int64).tobytes(), used.tobytes(), plane
        if key in self._known:
            return self._known[key]
        is_own = self.cells == cells[:, None]
        sources = np.where(self.moving[cells], 1 + self.store.node[cells], 0)
        sources = np.where(is_own.any(axis=1), -1 - is_own.argmax(axis=1), sources)
        result = None
        for source in np.unique(sources[used]):
            rows = used & (sources == source)
            part = self._from(int(source), np.where(rows, cells, cells[rows][0]), rows, plane)
            result = part if result is None else select(const(rows), part, result)
        self._known[key] = as_expr(0) if result is None else result
        return self._known[key]

    def _from(self, source: int, cells: Ints, used: Mask, plane: int) -> Expr:
        """The source is below 0 for a symbol, 0 for a constant, and else 1 more than a node."""
        if source <= 0:
            value = self.symbols[-1 - source] if source else self.store.read(cells)
            return planes_of(value, plane)[-1]
        if source == 1:
            return self._block(cells, used)
        node, rows = self.store.nodes[source - 1], self.store.row[cells]
        if isinstance(node, Map):
            return self._expanded(take([node.exprs[plane]], rows)[0], used)
        if node.routine is not SEARCH:
            raise ModelError(
                f"{self.call.name} cannot take a formula that sorts, inverts or factorises an "
                "array which depends on its variables",
                self.call.span,
                "write that part out element by element",
            )
        points, (x,) = (
            [self._read(column, used) for column in cell_sets[... if which is None else which].T]
            for cell_sets, which in node.take(rows).links
        )
        return add_up([point <= x for point in points])

    def _block(self, cells: Ints, used: Mask) -> Expr:
        name, span = self.graph.names.element(int(cells[used][0])), self.call.span
        if not self._is_selector[cells].all():
            raise ModelError(
                f"the formula depends on {name}, which is not a variable of this {self.call.name}",
                span,
                "check the subscripts; one formula cannot read the variables of another",
            )
        if self.blocks is None:
            raise ModelError("piecewise can stand only in the equations of ode.block", span)
        number, count = self.blocks
        if (wrong := used & (self.store.high[cells] + 1 != count)).any():
            raise ModelError(
                f"there are {count[wrong][0]} blocks here, but a piecewise in the equations has "
                f"{self.store.high[cells[wrong][0]] + 1:.0f} values",
                span,
                "give it one value for each origin",
            )
        return const(number)

    def _expanded(self, expr: Expr, used: Mask) -> Expr:
        def traced(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
            if part.op == "ref" and self.moving[part.data].any():
                return self._read(part.column(len(used)), used, part.plane)
            if part.op == "pick" and args[1].is_constant:
                cells = chosen_cells(part.data, *(arg.column(len(used)) for arg in args))
                return self._read(cells, used, part.plane)
            if part.op == "pick" and self.moving[part.data].any():
                cell_sets = part.data[args[0].column(len(used)).astype(int)]
                return _one_of(
                    [self._read(each, used, part.plane) for each in cell_sets.T], args[1]
                )
            return None

        return rebuild([expr], traced)[0]


def _one_of(items: Sequence[Expr], choice: Expr) -> Expr:
    found = as_expr(math.nan)
    for k, item in enumerate(items):
        found = select(equal(choice, k), item, found)
    return found


def _without_subscripts(store: Store, exprs: Sequence[Expr], rows: int) -> list[Expr]:
    """A subscript that depends on a symbol becomes a choice among all the elements."""
    active = depending_on(exprs, is_symbol)

    def plain(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part in active and part.op == "subscript":
            return floor(args[0] + 0.5)
        if part in active and part.op == "pick":
            cell_sets = part.data[args[0].column(rows).astype(int)]
            items = [planes_of(store.read(cells), part.plane)[-1] for cells in cell_sets.T]
            return _one_of(items, args[1])
        return None

    return rebuild(exprs, plain)


def closed(
    store: Store, exprs: Sequence[Expr], rows: int, leading: Sequence[Expr] = ()
) -> tuple[Formulas, Ints]:
    """Formulas of symbols alone, and the cells of their parameters in each row.

    Each largest part that holds no symbol becomes a parameter, after the `leading` ones.
    """
    exprs = _without_subscripts(store, exprs, rows)
    active = depending_on(exprs, is_symbol)
    require_within(MAX_FORMULA_TERMS, len(active), "these formulas have {} terms")
    edges = [*exprs, *(arg for part in postorder(exprs) if part in active for arg in part.args)]
    is_plain = {part: part.is_constant and not part.varies for part in edges if part not in active}
    parts = [part for part, plain in is_plain.items() if not plain]
    columns = [_defined(store, part, rows) for part in [*leading, *parts] or [as_expr(0)]]
    names = symbols("parameter", len(columns))
    named = dict(zip(parts, names[len(leading) :], strict=False))
    moving = [k for k, cells in enumerate(columns) if (store.kind[cells] != Kind.FIXED).any()]
    found = rebuild(exprs, lambda part, _: named.get(part))
    known = {VARIABLE, *names} - {names[k] for k in moving}
    unknown = depending_on(found, lambda symbol: symbol not in known)
    is_smooth = not any(part.op in SWITCHES for part in unknown)
    return Formulas(found, names, moving, is_smooth), np.column_stack(columns)


def _defined(store: Store, value: Expr, rows: int) -> Ints:
    """Equal rows share a cell."""
    first, group = store.group_equal_rows([value], rows)
    return store.define(take([value], first)[0], len(first))[group]
