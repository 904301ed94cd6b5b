"""Which words of memory hold the values of some cells, without loss."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from minibugs.algebra.expr import PLANES, Plane
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.store import Store


@dataclass(frozen=True, eq=False)
class Slots:
    """The columns of a table of states: each cell's value, and then the logs that it keeps.

    A draw of 1e-400 is 0 as a value, and only its log says what it is.
    """

    cells: Ints
    column: Ints
    """For each column, the place of its cell in `cells`."""
    plane: Ints

    @staticmethod
    def of(store: Store, cells: Ints) -> Slots:
        logs = store.logs(cells)
        places = [np.flatnonzero(logs >= plane) for plane in Plane]
        return Slots(cells, join(places), np.repeat(np.arange(PLANES), list(map(len, places))))

    @staticmethod
    def values(cells: Ints) -> Slots:
        """Without the logs."""
        return Slots(cells, np.arange(len(cells)), np.zeros(len(cells), np.int64))

    def __len__(self) -> int:
        return len(self.column)

    def addresses(self, stride: int) -> Ints:
        return np.asarray(self.plane * stride + self.cells[self.column])

    def read(self, planes: Floats) -> Floats:
        """One row, from memory of shape (plane, cell)."""
        return np.asarray(planes[self.plane, self.cells[self.column]])

    def with_logs(self, values: Floats) -> Floats:
        """Rows, from the values alone."""
        rows = values[..., self.column]
        is_log, is_complement = self.plane == Plane.LOG, self.plane == Plane.LOG_COMPLEMENT
        with np.errstate(all="ignore"):
            rows[..., is_log] = np.log(rows[..., is_log])
            rows[..., is_complement] = np.log1p(-rows[..., is_complement])
        return rows

    def unbounded(self, rows: Floats) -> Floats:
        """For each cell its value, log or logit: a scale on which it is nearer to normal."""
        result = rows[..., : len(self.cells)].copy()
        is_log, is_complement = self.plane == Plane.LOG, self.plane == Plane.LOG_COMPLEMENT
        result[..., self.column[is_log]] = rows[..., is_log]
        with np.errstate(all="ignore"):
            result[..., self.column[is_complement]] -= rows[..., is_complement]
        return np.nan_to_num(result, posinf=1e300, neginf=-1e300)

    @property
    def keys(self) -> Ints:
        """A number for each column that is the same in any table."""
        return np.asarray(self.cells[self.column].astype(np.int64) * PLANES + self.plane)


def places_of(wanted: Ints, among: Ints) -> Ints:
    """Where each wanted number stands among the others, which must hold it."""
    order = np.argsort(among)
    return order[np.searchsorted(among, wanted, sorter=order)]
