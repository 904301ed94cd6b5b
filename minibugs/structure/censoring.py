"""Integrates censored values out of a target."""

from __future__ import annotations

from minibugs.algebra.expr import cost_of
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.graph.model import Plate
from minibugs.structure.target import Target, inlined_terms

_CHEAP = 1000
"""Instructions for a tail probability. The incomplete gamma and beta functions cost more."""


def integrate_censored(
    target: Target, excluded: Ints = NO_CELLS, at_any_cost: bool = False
) -> tuple[Target, list[Plate]]:
    """Replaces censored values that have no children by the probability of their range."""
    store = target.store
    needed = target.read_indirectly()
    needed[join([excluded, *(link.cells() for p in target.plates for link in p.links)])] = True
    plates, terms, gone = [], list(target.terms), []
    for plate in target.plates:
        law = plate.law
        if law.censoring is None or plate.shape or not law.has_quantile:
            plates.append(plate)
            continue
        childless = ~needed[plate.cells[:, 0]]
        plates += plate.where(~childless)
        for part in plate.where(childless):
            mass = part.law.log_probability_of_range()
            if at_any_cost or cost_of([mass]) <= cost_of(part.law.scalars()) + _CHEAP:
                terms += inlined_terms(store, Term(part.rows, mass))
                gone.append(part)
            else:
                plates.append(part)
    return Target(store, plates, terms), gone
