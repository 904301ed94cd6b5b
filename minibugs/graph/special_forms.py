"""The functions that need more than the values of their arguments."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from minibugs.algebra.expr import Expr, Facts, columns_in, const, reads_in, substitute, take
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import touching
from minibugs.algebra.ops import equal, exp, log, select
from minibugs.algebra.store import Kind
from minibugs.algebra.views import Value, View
from minibugs.catalog.distribution import INF, Mismatch, require_shape
from minibugs.catalog.distributions import BY_NAME
from minibugs.catalog.functions import FUNCTIONS
from minibugs.catalog.law import Law
from minibugs.errors import ModelError
from minibugs.graph.lowering import Lowering, SpecialForm, located, wrong_arity
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.syntax.tree import Call, Relation, Variable

Quantity = Callable[[Law, Expr], Expr]


def _log_density(law: Law, x: Value) -> Expr:
    density = law.log_density(x)
    return select(law.is_whole(x) & equal(density, density), density, -INF)


def _cumulative(law: Law, x: Expr) -> Expr:
    if law.truncation is None:
        return exp(law.tails(x)[0])
    low, high = law.bounds()
    inside = exp(law.log_mass(low, x) - law.log_mass(low, high))
    return select(x < low, 0, select(x >= high, 1, inside))


def _density(law: Law, x: Expr) -> Expr:
    return exp(_log_density(law, x))


def _deviance(law: Law, x: Expr) -> Expr:
    return -2 * _log_density(law, x)


_PREFIXES: dict[str, Quantity] = {
    "logdensity.": _log_density,
    "pdf.": _density,
    "cdf.": _cumulative,
    "dev.": _deviance,
    "d": _density,
    "p": _cumulative,
    "q": lambda law, p: law.quantile(log(p), log(1 - p)),
}
_FAMILY_CALL = re.compile(f"({'|'.join(map(re.escape, _PREFIXES))})(.+)")


def _of_distribution(quantity: Quantity, name: str, lowering: Lowering, call: Call) -> Value:
    """dnorm(x, mu, tau) and its kin."""
    arities = {len(entry.parameters) + 1 for entry in BY_NAME[name]}
    if len(call.arguments) not in arities:
        error = wrong_arity(call, [["x", *(p.name for p in e.parameters)] for e in BY_NAME[name]])
        error.hint += f"; to give a node the distribution, write ~ {name}(...)"
        raise error
    x, inner = call.arguments[0], call._replace(name=name, arguments=call.arguments[1:])
    entry, store = lowering.distribution(inner), lowering.context.graph.store
    if entry.shape:
        law, value = lowering.law(inner), lowering.array(x)
        require_shape("x", value, entry.shape(*law.parameters))
        if quantity not in (_log_density, _density, _deviance):
            raise Mismatch(f"{name} has no cdf or quantiles")
        return quantity(law, value)  # type: ignore[arg-type]
    if any(parameter.rank for parameter in entry.parameters):
        return quantity(lowering.law(inner), lowering.scalar(x, "x"))

    def each(point: Expr, *parameters: Expr) -> Expr:
        rows = max(map(len, columns_in([point, *parameters])), default=1)
        return quantity(Law(entry, parameters, store, rows), point)

    return lowering.lifted(each, [lowering.value(argument) for argument in call.arguments])


def _sole_argument(call: Call) -> None:
    if len(call.arguments) != 1:
        raise wrong_arity(call, [["x"]])


def _extents(lowering: Lowering, call: Call) -> Value:
    """length() and dim(), which do not read the elements, so that those may be undefined."""
    _sole_argument(call)
    (argument,) = call.arguments
    store, rows = lowering.context.graph.store, lowering.scope.rows
    if isinstance(argument, Variable) and argument.subscripts is None:
        shape = lowering.cells_of(argument).shape
        length = const(np.prod(shape))
    else:
        view = (
            View(store, *lowering.selection(argument))
            if isinstance(argument, Variable)
            else lowering.array(argument, True)
        )
        shape, length = view.shape, view.length
    if call.name == "length" or len(shape) < 2:
        return length
    return View.of(store, store.constant(shape), rows)


def _statement(call: Call) -> Relation:
    return Relation(Variable(call.span.text, None, call.span), call, True, call.span)


def _cut(lowering: Lowering, call: Call) -> Value:
    _sole_argument(call)
    graph = lowering.context.graph

    def copied(x: Expr) -> Expr:
        if x.is_constant:
            return x
        rows = max(map(len, columns_in([x])), default=1)
        cells = graph.store.variables(rows, Facts())
        law = Law(CUT, (x,), graph.store, rows)
        graph.plates.append(Plate(cells[:, None], (), law, _statement(call), observed=False))
        return graph.store.read(cells)

    return lowering.lifted(copied, [lowering.value(call.arguments[0])])


def _laws_of(graph: Graph, cells: Ints, call: Call) -> list[tuple[Ints, Law]]:
    """The laws of scalar random nodes, each with the places in `cells` that it covers."""
    found, row = [], np.full(graph.store.size, -1)
    for plate in (plate for plate in graph.plates if not plate.shape):
        row[plate.cells[:, 0]] = np.arange(plate.rows)
        if len(places := np.flatnonzero(row[cells] >= 0)):
            found.append((places, replace(plate.law.take(row[cells[places]]), censoring=None)))
        row[plate.cells[:, 0]] = -1
    if sum(len(places) for places, _ in found) < len(cells):
        raise ModelError(f"{call.name} needs a scalar random node", call.arguments[0].span)
    return found


def _node_cells(lowering: Lowering, call: Call, arity: int) -> Ints:
    if len(call.arguments) != arity:
        raise wrong_arity(call, [["s", "x"][:arity]])
    node = call.arguments[0]
    lowering.scalar(node, f"the node in {call.name}")
    selection = lowering.selection(node) if isinstance(node, Variable) else None
    if selection is None or selection.choice is not None:
        raise ModelError(f"{call.name} needs a scalar random node", node.span)
    return selection.menus[selection.which, 0, 0]


def _of_node(quantity: Quantity, lowering: Lowering, call: Call) -> Value:
    """density(s, x) and its kin."""
    graph, nodes = lowering.context.graph, _node_cells(lowering, call, 2)
    x = lowering.scalar(call.arguments[1], "x")
    results = graph.store.variables(len(nodes), Facts())

    def finish() -> None:
        for places, law in _laws_of(graph, nodes, call):
            with located(call.span, call.name):
                graph.store.assign(results[places], quantity(law, take([x], places)[0]))

    lowering.context.postponed.append(finish)
    return graph.store.read(results)


def _add_replicates(graph: Graph, copies: Ints, nodes: Ints, call: Call, anew: bool) -> None:
    """If `anew`, the copies hang from copies of the nodes' parents."""
    store = graph.store
    for places, law in _laws_of(graph, nodes, call):
        if anew:
            parents = {}
            if touching(law.links, law.rows, store.of_kind(Kind.COMPUTED)).any():
                raise ModelError(f"{call.name} needs parents that are scalar nodes", call.span)
            for read in reads_in(law.scalars()):
                fresh = store.variables(law.rows, Facts())
                _add_replicates(graph, fresh, read.column(law.rows), call, anew=False)
                parents[read] = store.read(fresh)
            law = law.changed(substitute(law.scalars(), parents))
        graph.plates.append(Plate(copies[places, None], (), law, _statement(call), observed=False))


def _replicate(lowering: Lowering, call: Call) -> Value:
    graph, nodes = lowering.context.graph, _node_cells(lowering, call, 1)
    copies = graph.store.variables(len(nodes), Facts())
    anew = "prior" in call.name
    lowering.context.postponed.append(partial(_add_replicates, graph, copies, nodes, call, anew))
    replicate = graph.store.read(copies)
    return replicate < graph.store.read(nodes) if "p.value" in call.name else replicate


_FORMS: dict[str, SpecialForm] = {
    "length": _extents,
    "dim": _extents,
    "cut": _cut,
    "density": partial(_of_node, _density),
    "cumulative": partial(_of_node, _cumulative),
    "deviance": partial(_of_node, _deviance),
    **dict.fromkeys(["replicate.post", "replicate.prior"], _replicate),
    **dict.fromkeys(["post.p.value", "prior.p.value"], _replicate),
}


def special_form(name: str) -> SpecialForm | None:
    if name in _FORMS or name in FUNCTIONS:
        return _FORMS.get(name)
    match = _FAMILY_CALL.fullmatch(name)
    if match is None or f"d{match[2]}" not in BY_NAME:
        return None
    return partial(_of_distribution, _PREFIXES[match[1]], f"d{match[2]}")
