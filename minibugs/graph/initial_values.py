"""Initial values as cells of the graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Kind
from minibugs.catalog.distribution import describe_shape, squeezed
from minibugs.data import Dataset
from minibugs.errors import DataError
from minibugs.graph.model import Graph


class Given(NamedTuple):
    """Values for some unknowns."""

    cells: Ints
    values: Floats
    origin: str = ""


NOTHING_GIVEN = Given(np.zeros(0, np.int64), np.zeros(0))


def given_values(graph: Graph, dataset: Dataset, notes: list[str]) -> Given:
    """Published files often name what is not an unknown, so that is passed over with a note."""
    cells, values, ignored, origin = [], [np.zeros(0)], [], ""
    for name, variable in dataset.variables.items():
        origin, array, x = variable.origin, graph.names.cells.get(name), variable.values
        if array is None or variable.labels is not None:
            ignored += [] if name.startswith(".") or name == "seed" else [name]
            continue
        misfit = (
            f"{name} is {describe_shape(x.shape)} in {origin}, but {describe_shape(array.shape)}"
        )
        if squeezed(x.shape) == squeezed(array.shape) or (x.ndim == 1 and x.size == array.size):
            x = x.reshape(array.shape)
        elif x.ndim == array.ndim:
            notes.append(f"{misfit} in the model")
            common = tuple(slice(min(sizes)) for sizes in zip(x.shape, array.shape, strict=True))
            array, x = array[common], x[common]
        else:
            hint = "correct it, or leave it out so that it is generated"
            raise DataError(f"{misfit} in the model", hint=hint)
        used = ~np.isnan(x) & (graph.store.kind[array] == Kind.UNKNOWN)
        ignored += [name] if not used.any() and not np.isnan(x).all() else []
        cells.append(array[used])
        values.append(x[used])
    if ignored:
        notes.append(f"{origin} gives {', '.join(ignored)}, which the model has no unknown for")
    return Given(join(cells), np.concatenate(values), origin)
