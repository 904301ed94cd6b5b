"""A model's data by name, for the axes and the points of a plot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from minibugs.algebra.expr import SINK
from minibugs.algebra.indexing import Floats
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.catalog.discrete import BINOMIAL
from minibugs.catalog.distributions import common_entry
from minibugs.errors import UsageError, did_you_mean
from minibugs.graph.expressions import as_usage_error, lowered
from minibugs.graph.model import Graph
from minibugs.syntax import parse_expression
from minibugs.syntax.tree import Call, Relation, Variable, names_in


@dataclass(frozen=True, eq=False)
class Columns:
    """The data of a fitted model, looked up by name or by expression."""

    graph: Graph
    others: Mapping[str, Floats]
    """Data that the graph need not have."""

    def values(self, text: str) -> Floats:
        """Of an array or an expression, with NaN wherever the data do not decide it."""
        graph, expression = self.graph.copy(), parse_expression(text, "column")
        for name in sorted(names_in([expression]) - graph.names.cells.keys()):
            if name not in self.others:
                known = sorted({*graph.given, *self.others})
                hint = did_you_mean(name, known) or f"they have {', '.join(known[:12])}"
                raise UsageError(f"the data have no column {name}", hint=hint)
            values = self.others[name]
            cells = graph.names.add(name, graph.store.allocate(values.size), values.shape)
            graph.store.fix(cells, values)
        undefined = np.flatnonzero(graph.store.of_kind(Kind.UNDEFINED))
        graph.store.fix(undefined[undefined > SINK], np.nan)
        with as_usage_error(f"in the column {text}, "):
            value = lowered(graph, expression)
        cells = (
            value.cells().reshape(value.shape)
            if isinstance(value, View)
            else graph.store.define(value, 1)
        )
        return graph.data_at(cells)

    def observed_for(self, array: str) -> str | None:
        """The observations that an array predicts, as an expression on the array's own scale."""
        observed = {plate.relation for plate in self.graph.plates if plate.observed}
        for relation in sorted(observed, key=lambda each: each.span.start):
            if relation.target.name == array:
                return array
            if text := _on_its_scale(relation, array):
                return text
        return None


def _on_its_scale(relation: Relation, array: str) -> str | None:
    target, call = relation.target, relation.value
    assert isinstance(call, Call)
    aligned = [
        x.name if isinstance(x, Variable) and _subscripts(x) == _subscripts(target) else None
        for x in call.arguments
    ]
    if aligned[:1] != [array]:
        return None
    entry = common_entry(call.name)
    if entry is BINOMIAL and aligned[1]:
        return f"{target.name} / {aligned[1]}"
    return target.name if entry and entry.is_centred_on_first else None


def _subscripts(variable: Variable) -> list[str]:
    return [slot.span.text if slot else "" for slot in variable.subscripts or ()]
