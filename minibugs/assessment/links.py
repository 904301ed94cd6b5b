"""Which rows of a density are linked by some of its unknowns, while all others are held fixed."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Link
from minibugs.algebra.store import Kind
from minibugs.structure.target import Target

UNLINKED = -1


def linked_by(target: Target, cells: Ints) -> Ints:
    """A label for each of the cells and for each that is computed from them, equal where they are
    not independent. Any other cell is UNLINKED."""
    moving = target.flow.downstream(target.store.mask(cells))
    held = copy.copy(target.store)
    held.kind = np.where(moving, Kind.UNKNOWN, Kind.INPUT).astype(np.int8)
    return np.where(moving, Target(held, target.plates, target.terms).components(), UNLINKED)


def row_labels(labels: Ints, links: Sequence[Link], rows: int) -> Ints:
    """The label of the cells that each row reads, if any has one."""
    found = np.full(rows, UNLINKED)
    for cell_sets, which in links:
        found = np.maximum(found, labels[cell_sets].max(axis=1)[... if which is None else which])
    return found
