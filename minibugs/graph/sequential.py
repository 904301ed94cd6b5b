"""Unknown arrays as plates of their elements or rows, each with its law given those before it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import Facts, const, take
from minibugs.algebra.ops import equal
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View
from minibugs.catalog.areas import MULTIVARIATE_CAR, row_given_later_ones
from minibugs.catalog.covariances import CENTRED_BETA, remaining_length, row_shape
from minibugs.catalog.law import Law
from minibugs.catalog.partitions import NEXT_LABEL, RESTAURANT
from minibugs.errors import ModelError
from minibugs.graph.model import Graph, Plate
from minibugs.limits import MAX_TABLE_ENTRIES, require_room
from minibugs.syntax.tree import Variable


def plates_of_parts(graph: Graph, plate: Plate) -> list[Plate]:
    if plate.distribution is RESTAURANT:
        return [_labels(graph, plate)]
    return _fields(plate) if plate.distribution is MULTIVARIATE_CAR else _correlation_factor(plate)


def _fields(plate: Plate) -> list[Plate]:
    """One plate for each row of an mv.car, from the last."""
    (side, areas), plates = plate.shape, []
    cells = plate.cells.reshape(plate.rows, side, areas)
    value = View.of(plate.law.store, plate.cells)
    for k in reversed(range(side)):
        entry, parameters = row_given_later_ones(value, k, *map(plate.law.array, range(4)))
        law = replace(plate.law, distribution=entry, parameters=parameters)
        plates.append(replace(plate, cells=cells[:, k], shape=(areas,), law=law))
    return plates


def _most_clusters(graph: Graph, name: str, size: int) -> int:
    """No more than the arrays that the labels subscript have room for."""
    parts = [part for relation in dict(graph.definitions) for part in relation.expressions()]
    arrays = graph.names.cells
    extents = [
        extent
        for part in parts
        if isinstance(part, Variable) and part.name in arrays
        for slot, extent in zip(part.subscripts or (), arrays[part.name].shape, strict=False)
        if isinstance(slot, Variable) and slot.name == name
    ]
    return min([size, *extents])


def _labels(graph: Graph, plate: Plate) -> Plate:
    """Each label reads the sizes of the clusters before it, which are running totals."""
    store, (rows, size), target = graph.store, plate.cells.shape, plate.relation.target
    if (store.kind[plate.cells] != Kind.UNKNOWN).any():
        hint = "give all of its elements, or none"
        raise ModelError(
            f"{target.name} is partly given, which dCRP does not allow", target.span, hint
        )
    count = _most_clusters(graph, target.name, size)
    if count < size:
        graph.note(
            target.span,
            f"{target.name} can have at most {count} clusters, the size of what it subscripts",
        )
    require_room(
        MAX_TABLE_ENTRIES, rows * size * count, "this has {} pairs of a label and a cluster"
    )
    sizes = store.variables(rows * size * count, Facts()).reshape(rows, size, count)
    store.fix(sizes[:, 0], 0.0)
    if size > 1:
        clusters = const(np.tile(np.arange(1, count + 1), rows * (size - 1)))
        joins = equal(store.read(plate.cells[:, :-1].ravel().repeat(count)), clusters)
        store.assign(sizes[:, 1:].ravel(), store.read(sizes[:, :-1].ravel()) + joins, stored=True)
    row, seated = np.divmod(np.arange(rows * size), size)
    (concentration,) = take([plate.law.scalar(0)], row)
    so_far = View.of(store, sizes.reshape(-1, count))
    parameters = concentration, const(seated), const(plate.cells[row, 0]), so_far
    law = Law(NEXT_LABEL, parameters, store, rows * size)
    return replace(plate, cells=plate.cells.reshape(-1, 1), shape=(), law=law)


def _correlation_factor(plate: Plate) -> list[Plate]:
    """One plate for each row of the factor. Its diagonal follows from the rest."""
    store, side = plate.law.store, plate.shape[0]
    cells = plate.cells.reshape(plate.rows, side, side)
    store.fix(cells[:, *np.tril_indices(side, -1)], 0.0)
    plates = []
    for i in range(side):
        above = [store.read(cells[:, k, i]) for k in range(i)]
        store.assign(cells[:, i, i], remaining_length(above))
        if later := side - 1 - i:
            radius = remaining_length([store.read(cells[:, k, i + 1 :].ravel()) for k in range(i)])
            (eta,) = take([plate.law.scalar(0)], np.arange(plate.rows).repeat(later))
            law = Law(CENTRED_BETA, (row_shape(eta, side, i), radius), store, plate.rows * later)
            plates.append(
                replace(plate, cells=cells[:, i, i + 1 :].reshape(-1, 1), shape=(), law=law)
            )
    return plates
