"""Forward simulation: unknowns redefined as nodes that draw from their distributions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from minibugs.algebra.expr import ZERO, Expr, take
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Map
from minibugs.algebra.ops import select
from minibugs.algebra.store import Kind, Store, planes_of
from minibugs.algebra.views import Value, View
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate


def assignment(store: Store, cells: Ints, value: Value, valid: Expr | None = None) -> Map:
    """The node that sets the unknown ones among the cells, which have a line for each row."""
    rows, positions = np.nonzero((store.kind[cells] != Kind.FIXED) & (cells != ZERO))
    targets = cells[rows, positions]
    scalar = value.entries(rows, positions) if isinstance(value, View) else take([value], rows)[0]
    planes = planes_of(scalar, store.facts(targets).logs)
    if valid is not None:
        (valid,) = take([valid], rows)
        planes = tuple(select(valid, plane, np.nan) for plane in planes)
    return Map(targets, planes, stored=True)


def redefine(store: Store, node: Map) -> None:
    """Makes unknown cells computed, keeping what is known about their range."""
    low, high = store.low[node.cells], store.high[node.cells]
    store.add(node, store.facts(node.cells))
    store.low[node.cells], store.high[node.cells] = low, high


def draw_forward(plate: Plate, draw: Callable[[Law], Value] = Law.draw) -> None:
    """Invalid parameters give NaN, which whoever reads the draws reports."""
    law = plate.law
    redefine(law.store, assignment(law.store, plate.cells, draw(law), law.is_valid()))
