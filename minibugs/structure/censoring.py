"""Integrates censored values out of a target."""

from __future__ import annotations

from minibugs.algebra.expr import HOLE, Expr, cost_of, ref
from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.structure.target import Target, inlined_terms

_CHEAP = 1000
"""Instructions for a tail probability. The incomplete gamma and beta functions cost more."""


def _is_cheap(mass: Expr, law: Law) -> bool:
    return cost_of([mass]) <= cost_of(law.scalars()) + _CHEAP


def has_cheap_tails(law: Law) -> bool:
    """At points that are not known. With no unknown parameter, fixed ones cost nothing."""
    return not law.links or _is_cheap(law.tails(ref(HOLE))[0], law)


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
            if at_any_cost or _is_cheap(mass, part.law):
                terms += inlined_terms(store, Term(part.rows, mass))
                gone.append(part)
            else:
                plates.append(part)
    return Target(store, plates, terms), gone
