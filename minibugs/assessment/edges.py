"""Observations that bound the unknowns, as the largest does in `y[i] ~ dunif(0, b)`.

Without such an observation the posterior reaches where no draw can be. Importance sampling then
fails, and nothing in the weights of the draws shows it.
"""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Mask
from minibugs.assessment.function import CellFunction
from minibugs.assessment.sample import Sample
from minibugs.assessment.units import Units

_DRAWS = 200
"""Enough to see whether the posterior comes near an edge."""
_NEAR = 0.1
"""A bound comes so close to an observation that stops it, in sds of the bound."""


def binding_columns(units: Units, sample: Sample) -> Mask:
    """The units with such an observation. One that has a twin leaves the bound as it is."""
    is_binding = np.zeros(len(units.copies), bool)
    for plate in units.structure.observed:
        if plate.censored or not isinstance(value := plate.value(), Expr):
            continue
        for bound in (each for each in plate.law.bounds() if not each.is_constant):
            graph = units.graph.copy()
            gaps = CellFunction(graph, graph.store.define(bound - value, plate.rows))
            if np.isin(gaps.inputs, units.grouping.latent).any():
                continue
            found = np.abs(gaps(np.concatenate(sample.thinned(_DRAWS).values(gaps.inputs))))
            with np.errstate(invalid="ignore"):
                nodes = plate.cells[found.min(axis=0) < _NEAR * found.std(axis=0), 0]
            is_binding[units.column[units.unit[np.searchsorted(units.nodes, nodes)]]] = True
    is_binding[units.copies > 1] = False
    return is_binding
