"""Rows of a call that are solved side by side, one in each lane of a vector."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Ints, expand, offsets
from minibugs.algebra.nodes import RoutineCall
from minibugs.codegen.solvers.vectors import Vector
from minibugs.codegen.unit import Frame
from minibugs.jit.control import loop, when
from minibugs.jit.values import INT, REAL, Array, Number, Value, lane_numbers, local_array, value


def tiled(call: RoutineCall, segment: Ints, segments: int, most_lanes: int) -> tuple[Ints, Ints]:
    """A table of shape (tile, slot, lane), and the first tile of each segment.

    The slots hold whether the lane is used, and the cells of the results and of each argument. An
    unused lane repeats another row.
    """
    counts = np.bincount(segment, minlength=segments)
    lanes = min(most_lanes, 2 ** int(np.ceil(np.log2(np.median(counts[counts > 0])))))
    tiles = -(-counts // lanes)
    owner, place = expand(tiles)
    within = place[:, None] * lanes + np.arange(lanes)
    last = counts[owner, None] - 1
    rows = np.argsort(segment, kind="stable")[
        offsets(counts)[owner, None] + np.minimum(within, last)
    ]
    cells = np.hstack(
        [call.targets, *(cell_sets[... if w is None else w] for cell_sets, w in call.links)]
    )
    table = np.concatenate([(within <= last)[:, None], cells[rows].transpose(0, 2, 1)], axis=1)
    return table.astype(np.int32), offsets(tiles)


class LaneArray:
    """One array of each lane's row. A place is the same for all lanes, or each has its own."""

    def __init__(self, frame: Frame, cells: Array, lanes: int) -> None:
        self.frame, self.cells, self.lanes = frame, cells, lanes

    def _cells(self, place: Number) -> Value:
        place = value(place)
        if place.lanes == 1:
            return self.cells.load(place * self.lanes, self.lanes)
        return self.cells[place * self.lanes + lane_numbers(self.lanes).to(INT)]

    def read(self, first: Number, count: int = 1, plane: int = 0) -> Vector:
        memory = self.frame.at(self.frame.unit.address(plane, 0))
        return [memory[self._cells(first + k)] for k in range(count)]

    def write(self, first: Number, vector: Sequence[Value], mask: Value, plane: int = 0) -> None:
        """Sets values, or adds to slopes, in the lanes of the mask."""
        lanes, memory = self.lanes, self.frame.at(self.frame.unit.address(plane, 0))
        places, wanted = local_array(INT, lanes), local_array(INT, lanes)
        values = local_array(REAL, lanes * len(vector))
        places[0], wanted[0] = value(first).spread(lanes), mask.spread(lanes)
        for k, each in enumerate(vector):
            values[k * lanes] = each.spread(lanes)
        with loop(lanes) as lane, when(wanted[lane] > 0), loop(len(vector)) as i:
            cell, amount = self.cells[(places[lane] + i) * lanes + lane], values[i * lanes + lane]
            memory[cell] = memory[cell] + amount if plane == PLANES else amount
