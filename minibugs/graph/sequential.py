"""Unknown arrays as scalar plates, in which each element has its law given the earlier ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import take
from minibugs.catalog.covariances import CENTRED_BETA, remaining_length, row_shape
from minibugs.catalog.law import Law
from minibugs.graph.model import Graph, Plate


def scalar_plates(graph: Graph, plate: Plate) -> list[Plate]:
    return _correlation_factor(plate)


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
