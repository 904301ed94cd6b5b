"""Values of a graph's cells as named arrays, in the form of data and of initial values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.data import write_data
from minibugs.graph.model import Graph
from minibugs.results.files import PathLike


def state_paths(stem: PathLike, chains: int) -> list[str]:
    return [f"{stem}{k}.R" for k in range(1, chains + 1)]


def named_arrays(graph: Graph, cells: Ints, values: Floats) -> dict[str, Floats]:
    """Each array that has some of the cells, with NaN for its other elements."""
    memory = np.full(graph.store.size, np.nan)
    memory[cells] = values
    arrays = {name: memory[own] for name, own in graph.names.cells.items()}
    return {name: array for name, array in arrays.items() if not np.isnan(array).all()}


def r_dump(arrays: Mapping[str, Floats]) -> str:
    return write_data(arrays, "r") or "list()\n"
