"""Cells by their names: their arrays, and their twins in another graph of the same model."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import HOLE
from minibugs.algebra.indexing import Ints, split_rows
from minibugs.graph.model import Names


def same_cells(names: Names, cells: Ints, other: Names) -> Ints:
    """The other graph's cells with the names of these, and HOLE where it has none."""
    found = np.full(len(cells), HOLE)
    for places in split_rows(names.array_numbers(cells)):
        name = names.array_of(int(cells[places].min())) or ""
        if name not in other.cells:
            continue
        mine, theirs = np.atleast_1d(names.cells[name], other.cells[name])
        places = places[cells[places] - mine.flat[0] < mine.size]
        if mine.ndim == theirs.ndim:
            index = np.array(np.unravel_index(cells[places] - mine.flat[0], mine.shape, order="F"))
            exists = (theirs.shape > index.T).all(axis=1)
            found[places[exists]] = theirs[tuple(index[:, exists])]
    return found


def arrays_of(names: Names, cells: Ints) -> list[str]:
    """In the order of their cells."""
    return arrays_in_order(names, np.sort(cells))


def arrays_in_order(names: Names, cells: Ints) -> list[str]:
    """In the order in which they first appear."""
    firsts = np.sort(np.unique(names.array_numbers(cells), return_index=True)[1])
    return list(filter(None, (names.array_of(int(cell)) for cell in cells[firsts])))
