"""The functions that need more than the values of their arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module

import numpy as np

from minibugs.algebra.expr import Expr, Facts, Plane, const, reads_in, substitute, take
from minibugs.algebra.indexing import Ints
from minibugs.algebra.store import Kind, planes_of
from minibugs.algebra.views import Value, View
from minibugs.catalog.arrays import lifted
from minibugs.catalog.functions import FUNCTIONS
from minibugs.catalog.law import Law
from minibugs.errors import ModelError
from minibugs.graph.context import Context, located
from minibugs.graph.distribution_functions import (
    Quantity,
    checked,
    cumulative,
    density,
    deviance,
    distribution_function,
    rows_of,
)
from minibugs.graph.lookup import wrong_arity
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.graph.scope import VectorSubscript
from minibugs.graph.subscripts import Subscripts
from minibugs.syntax.builder import HAZARD_FORMULA
from minibugs.syntax.tree import Call, Relation, Variable

SpecialForm = Callable[[Subscripts, Call], Value]


def _sole_argument(call: Call) -> None:
    if len(call.arguments) != 1:
        raise wrong_arity(call, [["x"]])


def _extents(lowering: Subscripts, call: Call) -> Value:
    """length() and dim(), which do not read the elements, so that those may be undefined."""
    _sole_argument(call)
    (argument,) = call.arguments
    store = lowering.store
    if isinstance(argument, Variable) and argument.name not in lowering.scope.counters:
        if argument.subscripts is None:
            shape = lowering.cells_of(argument).shape
            return _extents_of(call, lowering, shape, const(math.prod(shape)))
        view = View(store, *lowering.selection(argument))
        if call.name == "dim" and len(argument.subscripts) > 1:
            return _extent_of_each_slot(lowering, argument)
    else:
        view = lowering.array(argument, ragged=True)
    return _extents_of(call, lowering, view.shape, view.length)


def _extent_of_each_slot(lowering: Subscripts, variable: Variable) -> View:
    """JAGS keeps the extents of 1 here, though it drops them from the slice itself."""
    rows, columns = lowering.scope.rows, []
    shape = lowering.cells_of(variable).shape
    for subscript, extent in zip(variable.subscripts or (), shape, strict=True):
        slot = lowering.subscript(subscript) if subscript else VectorSubscript.whole(extent, rows)
        columns.append(
            slot.lengths[slot.which] if isinstance(slot, VectorSubscript) else np.ones(rows)
        )
    return View.of(lowering.store, lowering.store.constant(np.column_stack(columns)))


def _extents_of(call: Call, lowering: Subscripts, shape: tuple[int, ...], length: Expr) -> Value:
    if call.name == "length" or len(shape) < 2:
        return length
    return View.of(lowering.store, lowering.store.constant(shape), lowering.scope.rows)


def _statement(call: Call) -> Relation:
    return Relation(Variable(call.span.text, None, call.span), call, True, call.span)


def _cut(lowering: Subscripts, call: Call) -> Value:
    _sole_argument(call)
    graph = lowering.context.graph

    def copied(x: Expr) -> Expr:
        if x.is_constant:
            return x
        rows = rows_of(x)
        cells = graph.store.variables(rows, Facts())
        law = Law(CUT, (x,), graph.store, rows)
        graph.plates.append(Plate(cells[:, None], (), law, _statement(call), observed=False))
        return graph.store.read(cells)

    return lifted(copied, [lowering.value(call.arguments[0])])


def _needs_node(call: Call, kind: str = "a scalar node") -> ModelError:
    span = call.arguments[0].span
    return ModelError(f"{call.name} needs {kind} that ~ defines, and {span.text} is none", span)


def _laws_of(graph: Graph, cells: Ints, call: Call) -> list[tuple[Ints, Law]]:
    """The laws of scalar random nodes, each with the places in `cells` that it covers."""
    found: list[tuple[Ints, Law]] = []
    row = np.full(graph.store.size, -1)
    for plate in (plate for plate in graph.plates if not plate.shape):
        row[plate.cells[:, 0]] = np.arange(plate.rows)
        if len(places := np.flatnonzero(row[cells] >= 0)):
            found.append((places, replace(plate.law.take(row[cells[places]]), censoring=None)))
        row[plate.cells[:, 0]] = -1
    if sum(len(places) for places, _ in found) < len(cells):
        raise _needs_node(call)
    return found


def _node_cells(lowering: Subscripts, call: Call, arity: int) -> Ints:
    if len(call.arguments) != arity:
        raise wrong_arity(call, [["s", "x"][:arity]])
    node = call.arguments[0]
    lowering.scalar(node, f"the node in {call.name}")
    is_node = isinstance(node, Variable) and node.name not in lowering.scope.counters
    selection = lowering.selection(node) if isinstance(node, Variable) and is_node else None
    if selection is None or selection.choice is not None:
        raise _needs_node(call)
    return np.asarray(selection.cell_sets[selection.which, 0, 0])


def _of_node(quantity: Quantity, lowering: Subscripts, call: Call) -> Value:
    """density(s, x) and its kin."""
    graph, nodes = lowering.context.graph, _node_cells(lowering, call, 2)
    x = lowering.scalar(call.arguments[1], "x")
    results = graph.store.variables(len(nodes), Facts())

    def finish() -> None:
        for places, law in _laws_of(graph, nodes, call):
            with located(call.span, call.name):
                (point,) = graph.store.refresh(take([x], places))
                graph.store.assign(results[places], checked(quantity, law, point))

    lowering.context.postponed.append(finish)
    return graph.store.read(results)


def _add_replicates(graph: Graph, copies: Ints, nodes: Ints, call: Call, anew: bool) -> None:
    """If `anew`, the copies hang from copies of the nodes' parents."""
    for places, law in _laws_of(graph, nodes, call):
        if anew:
            law = _with_fresh_parents(graph, law, call)
        graph.plates.append(Plate(copies[places, None], (), law, _statement(call), observed=False))


def _with_fresh_parents(graph: Graph, law: Law, call: Call) -> Law:
    store, fresh = graph.store, {}
    reads = reads_in(law.scalars())
    has_arrays = any(isinstance(value, View) and not value.is_fixed for value in law.values)
    if has_arrays or any(r.op == "pick" or store.node[r.data].any() for r in reads):
        raise ModelError(f"{call.name} needs parents that are scalar random nodes", call.span)
    for read in dict.fromkeys(read.in_plane(Plane.VALUE) for read in reads):
        parents = read.column(law.rows).copy()
        unknown = np.flatnonzero(store.kind[parents] == Kind.UNKNOWN)
        copies = store.variables(len(unknown), Facts())
        _add_replicates(graph, copies, parents[unknown], call, anew=False)
        parents[unknown] = copies
        fresh[read] = store.read(parents)
    renewed = {read: planes_of(fresh[read.in_plane(Plane.VALUE)], read.plane)[-1] for read in reads}
    return law.changed(substitute(law.scalars(), renewed))


def _replicate(lowering: Subscripts, call: Call) -> Value:
    graph, nodes = lowering.context.graph, _node_cells(lowering, call, 1)
    copies = graph.store.variables(len(nodes), Facts())
    anew = "prior" in call.name
    lowering.context.postponed.append(partial(_add_replicates, graph, copies, nodes, call, anew))
    replicate = graph.store.read(copies)
    return replicate < graph.store.read(nodes) if "p.value" in call.name else replicate


def _replicate_vector(lowering: Subscripts, call: Call) -> Value:
    _sole_argument(call)
    graph, node = lowering.context.graph, lowering.vector(call.arguments[0])
    cells = node.cells()
    copies = graph.store.variables(cells.size, Facts()).reshape(cells.shape)

    def finish() -> None:
        found = np.zeros(len(cells), bool)
        for plate in [plate for plate in graph.plates if plate.shape == node.shape]:
            row = np.full(graph.store.size, -1)
            row[plate.cells[:, 0]] = np.arange(plate.rows)
            rows = row[cells[:, 0]]
            places = np.flatnonzero((rows >= 0) & (plate.cells[rows] == cells).all(axis=1))
            if len(places):
                law = replace(plate.law.take(rows[places]), censoring=None)
                if not law.can_draw:
                    raise ModelError(f"{law.distribution.name} cannot be drawn from", call.span)
                copy = Plate(copies[places], plate.shape, law, _statement(call), observed=False)
                graph.plates.append(copy)
                found[places] = True
        if not found.all():
            raise _needs_node(call, "a whole vector")

    lowering.context.postponed.append(finish)
    replicate = View.of(graph.store, copies)
    return lifted(operator.lt, [replicate, node]) if call.name == "p.valueM" else replicate


def _loaded_late(module: str, name: str) -> SpecialForm:
    def form(lowering: Subscripts, call: Call) -> Value:
        loaded: SpecialForm = getattr(import_module(f"minibugs.graph.{module}"), name)
        return loaded(lowering, call)

    return form


FORMS: dict[str, SpecialForm] = {
    HAZARD_FORMULA: _loaded_late("free_variables", "hazard_heights"),
    "length": _extents,
    "dim": _extents,
    "cut": _cut,
    "density": partial(_of_node, density),
    "cumulative": partial(_of_node, cumulative),
    "deviance": partial(_of_node, deviance),
    **dict.fromkeys(["replicate.post", "replicate.prior"], _replicate),
    **dict.fromkeys(["post.p.value", "prior.p.value"], _replicate),
    **dict.fromkeys(["replicate.postM", "p.valueM"], _replicate_vector),
}
_RARER_FORMS: dict[str, SpecialForm] = {
    **dict.fromkeys(
        ["ode", "ode.solution", "ode.block", "diff.exponential", "diff.lotvol"],
        _loaded_late("equations", "solution_of_equations"),
    ),
    "piecewise": _loaded_late("equations", "piecewise"),
    **dict.fromkeys(["integral", "solution"], _loaded_late("functionals", "functional")),
}
"""A user's definition may take one of these names."""

NEED_THE_GRAPH = {*FORMS, *_RARER_FORMS} - {"length", "dim"}


def special_form(name: str, context: Context) -> SpecialForm | None:
    if name in context.functions:
        return context.functions[name]
    if name in FORMS or name in FUNCTIONS.common:
        return FORMS.get(name)
    return _RARER_FORMS.get(name) or distribution_function(name, context)
