"""What the user asked to see, as cells of the graph."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from minibugs.algebra.expr import ZERO
from minibugs.algebra.indexing import Ints, join
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.errors import UsageError
from minibugs.graph.domains import elementwise_operands
from minibugs.graph.expressions import as_usage_error, lowered, lowering_for
from minibugs.graph.labels import Labels
from minibugs.graph.model import Graph, Names
from minibugs.graph.observations import DEVIANCE, add_deviance
from minibugs.syntax import parse_expression
from minibugs.syntax.tree import Call, Expression, Variable

NO_LABELS = Labels()
_NAMED = re.compile(r"([^\W\d][\w.]*) ?(?:<-|=(?!=)) ?(.+)")
_SORTING = ("sort", "ranked")
MOST_BY_DEFAULT = 100
"""With no monitors given, a latent array with more unknowns than this is left out."""


@dataclass
class Monitors:
    """The cells to summarise, and the arrays that the default left out as too large."""

    cells: Ints
    """Elements of the model's arrays, in the order in which they are shown."""
    left_out: list[str] = field(default_factory=list)


def default_monitors(graph: Graph) -> Monitors:
    """The unknowns and the deterministic nodes that nothing reads, but for huge latent arrays."""
    store = graph.store
    random = store.mask(join(cells for r, cells in graph.definitions if r.stochastic))
    varying = np.isin(store.kind[: store.size], (Kind.UNKNOWN, Kind.COMPUTED))
    arrays = {name: cells.ravel() for name, cells in graph.defined_arrays().items()}
    wanted = random & varying
    shown = {name: cells[wanted[cells]] for name, cells in arrays.items() if wanted[cells].any()}
    sinks = set(graph.sinks)
    for name, results in _only_sorted(graph).items():
        if shown.pop(name, None) is not None:
            sinks |= results
    shown |= {name: cells[varying[cells]] for name, cells in arrays.items() if name in sinks}
    if not shown:
        shown = {name: cells[store.kind[cells] != Kind.UNDEFINED] for name, cells in arrays.items()}
    huge = [name for name, cells in shown.items() if len(cells) > MOST_BY_DEFAULT]
    if len(huge) == len(shown) and huge:
        huge.remove(min(huge, key=lambda name: len(shown[name])))
    return Monitors(join(cells for name, cells in shown.items() if name not in huge), huge)


def _only_sorted(graph: Graph) -> dict[str, set[str]]:
    """The arrays that are read only to be sorted, each with the nodes that hold the result.

    Their own elements are exchangeable, and mean nothing.
    """
    sorted_into: dict[str, set[str]] = {}
    read_otherwise: set[str] = set()
    for relation in dict(graph.definitions):
        parts = list(relation.expressions())
        calls = [part for part in parts if isinstance(part, Call) and part.name in _SORTING]
        sorted_parts = {id(call.arguments[0]) for call in calls if not relation.stochastic}
        for part in parts:
            if isinstance(part, Variable) and id(part) in sorted_parts:
                sorted_into.setdefault(part.name, set()).add(relation.target.name)
            elif isinstance(part, Variable) and part is not relation.target:
                read_otherwise.add(part.name)
    return {name: results for name, results in sorted_into.items() if name not in read_otherwise}


def resolve_monitors(graph: Graph, texts: Sequence[str], labels: Labels = NO_LABELS) -> Monitors:
    """Each text lists nodes or expressions. The graph gains an array for each expression."""
    if not texts:
        return default_monitors(graph)
    cells = join(_resolve(graph, part, labels) for text in texts for part in _listed(text))
    return Monitors(cells[np.sort(np.unique(cells, return_index=True)[1])])


def in_shape(names: Names, cells: Ints) -> Ints:
    """Those of one monitor: in the shape of their array, if they are all of it."""
    array = names.cells[names.array_of(int(cells[0])) or ""]
    return array if np.array_equal(array.ravel(), cells) and array.size > 1 else cells.squeeze()


def _listed(text: str) -> list[str]:
    """Splits at the commas that are not within brackets."""
    parts, depth = [""], 0
    for token in re.findall(r'"[^"]*"|(?s:.)', text):
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token, 0)
        if token == "," and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [" ".join(part.split()) for part in parts]


def _parsed(text: str, labels: Labels, nodes: Collection[str]) -> tuple[str | None, Expression]:
    """The name that `name = expression` gives, if any, and the expression."""
    name, formula = match.groups() if (match := _NAMED.fullmatch(text)) else (None, text)
    return name, parse_expression(labels.numbered(formula, nodes), "monitor", shown=text)


def _resolve(graph: Graph, text: str, labels: Labels) -> Ints:
    """The cells of a node, of an expression, or of `name = expression`."""
    arrays = graph.names.cells
    if text in arrays and not re.fullmatch(r"[\w.]+", text):  # an expression that is there already
        return arrays[text].ravel()
    name, expression = _parsed(text, labels, arrays)
    if name is not None:
        formula = text.replace(" ", "")
        if name in arrays and graph.named_monitors.get(name) != formula:
            hint = f"write == to compare {name}, or give the expression another name"
            raise UsageError(f"cannot monitor {text}: {name} is a node already", hint=hint)
        graph.named_monitors = {**graph.named_monitors, name: formula}
    elif isinstance(expression, Variable) and (cells := _monitored(graph, expression)) is not None:
        return cells
    with as_usage_error(f"cannot monitor {text}: "):
        value = lowered(graph, expression, may_add_unknowns=True)
    shape = value.shape if isinstance(value, View) else ()
    if isinstance(value, View):
        name = name or _array_name(text, expression)
        value = value.entries(np.zeros(value.size, np.int64), np.arange(value.size))
    if (name := name or text) not in arrays:
        cells = graph.names.add(name, graph.store.allocate(math.prod(shape)), shape).ravel()
        graph.store.assign(cells, value)
    return arrays[name].ravel()


def _array_name(text: str, expression: Expression) -> str:
    """One that a subscript can follow."""
    return text if isinstance(expression, Call) and expression.name[0].isalpha() else f"({text})"


def with_expressions(labels: Labels, graph: Graph, texts: Sequence[str]) -> Labels:
    """Once the monitors are resolved: one such as `exp(a)` has the labels of `a`."""
    arrays, axes = graph.names.cells, dict(labels.axes)
    for text in (part for each in texts for part in _listed(each) if axes):
        name, expression = _parsed(text, labels, arrays)
        if (name := name or _array_name(text, expression)) in arrays:
            for each in elementwise_operands(expression):
                if not any(each.subscripts or ()) and arrays[each.name].shape == arrays[name].shape:
                    axes |= {(name, k): own for (x, k), own in axes.items() if x == each.name}
    return Labels(axes)


def _monitored(graph: Graph, variable: Variable) -> Ints | None:
    """None if a subscript is random."""
    if variable.name == DEVIANCE:
        add_deviance(graph)
    graph.names.require(variable.name)
    with as_usage_error(f"cannot monitor {variable.span.text}: "):
        selection = lowering_for(graph).selection(variable)
    cells = selection.cell_sets[selection.cell_sets != ZERO]
    if selection.choice is not None:
        return None
    if not graph.store.kind[cells].any():
        raise UsageError(f"cannot monitor {variable.span.text}: it names no defined element")
    return np.compress(graph.store.kind[cells] != Kind.UNDEFINED, cells)
