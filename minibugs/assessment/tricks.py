"""Observations that only stand in for a formula, as in the zeros and ones tricks."""

from __future__ import annotations

import math

import numpy as np

from minibugs.catalog.discrete import POISSON
from minibugs.graph.model import Graph, Plate

_ALL_BUT_IMPOSSIBLE = 0.1
"""The most probability that it could have, whatever the unknowns are."""


def is_trick(graph: Graph, plate: Plate) -> bool:
    """Whether its array is all zeros or all ones, and is named so or has an argument that no real
    observation would: one that may be out of range, that makes its value all but impossible, or
    that is only ever true or false."""
    name = graph.names.array_of(int(plate.cells[0, 0]))
    if name is None or not plate.observed or plate.distribution.trick is None:
        return False
    word, dummy = plate.distribution.trick
    cells, facts = graph.names.cells[name], plate.law.scalar(0).facts
    if not np.all(graph.store.low[cells[graph.store.kind[cells] > 0]] == dummy):
        return False
    if plate.distribution is POISSON:
        is_usual = 0 <= facts.low < -math.log(_ALL_BUT_IMPOSSIBLE)
    else:
        is_usual = facts.low >= 0 and _ALL_BUT_IMPOSSIBLE < facts.high <= 1
    return name.lower().startswith(word) or not is_usual or facts.is_truth
