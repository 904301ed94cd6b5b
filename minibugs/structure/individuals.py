"""Splits many unknowns into small groups that are independent given all the others."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from minibugs.algebra.flow import connected_labels
from minibugs.algebra.indexing import Ints, join, places_within
from minibugs.algebra.nodes import Term
from minibugs.algebra.reach import Reach, TooDense
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.structure.target import Target

_LARGEST, _FEWEST = 6, 16
"""Each cell of a group costs a pass over them all, and fewer groups would not fill the lanes."""


class Individuals(NamedTuple):
    """Groups of unknowns, such as an animal's two coordinates, with the terms of each."""

    cells: Ints
    group: Ints
    rank: Ints
    """For each cell, its group and its place in that."""
    terms: list[tuple[Term, Ints]]
    """Each with the group of every row."""


def individuals_of(target: Target, cells: Ints, however_few: bool = False) -> Individuals | None:
    """None if any group is large."""
    fewest = 1 if however_few else _FEWEST
    if len(cells) < fewest:
        return None
    terms = target.split(cells)[0].all_terms()
    flow = schedule(target.store, cells_read([term.value for term in terms]))
    try:
        reach = Reach(flow, target.store.size, cells)
        pairs = [reach.of(term.links) for term in terms]
    except TooDense:
        return None
    neighbours = [(source[:-1], source[1:], row[:-1] == row[1:]) for row, source in pairs]
    ends = (join(each[side][each[2]] for each in neighbours) for side in range(2))
    group = np.unique(connected_labels(len(cells), *ends), return_inverse=True)[1]
    rank, sizes = places_within(group)
    if sizes.max() > _LARGEST or group.max() + 1 < fewest:
        return None
    found = []
    for term, (row, source) in zip(terms, pairs, strict=True):
        of_row = np.full(term.rows, -1)
        of_row[row] = group[source]
        found += [(part, of_row[of_row >= 0]) for part in term.where(of_row >= 0)]
    return Individuals(cells, group, rank, found)
