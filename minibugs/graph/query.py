"""What is asked of a graph: some monitors, and statements whose probabilities are wanted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Ints, join
from minibugs.graph.expressions import statement
from minibugs.graph.labels import Labels
from minibugs.graph.model import Graph
from minibugs.graph.monitors import NO_LABELS, Monitors, resolve_monitors, with_expressions


@dataclass(frozen=True, eq=False)
class Query:
    """The monitors and statements that a run is to answer, as cells."""

    graph: Graph
    """A copy of the model's, with any cells that the query needs."""
    monitors: Monitors
    statements: dict[str, int]
    """The cell that holds the truth of each."""
    truths: dict[str, Expr]
    labels: Labels = NO_LABELS

    @property
    def cells(self) -> Ints:
        return join([self.monitors.cells, np.array(list(self.statements.values()), int)])


def ask(
    graph: Graph, monitor: Sequence[str], prob: Sequence[str], labels: Labels = NO_LABELS
) -> Query:
    """With no monitors, the default ones. The graph stays as it is."""
    own = graph.copy()
    monitors = resolve_monitors(own, monitor, labels)
    truths = {text: statement(own, text, labels) for text in prob}
    statements = {}
    for text, truth in truths.items():
        cell = own.names.add(f'"{text}"', own.store.allocate(1), ()).ravel()
        own.store.assign(cell, truth)
        statements[text] = int(cell[0])
    return Query(own, monitors, statements, truths, with_expressions(labels, own, monitor))
