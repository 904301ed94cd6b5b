"""A target whose likelihood is raised to a power, which leads from the prior to the posterior."""

from __future__ import annotations

from typing import NamedTuple

from minibugs.algebra.expr import Facts
from minibugs.algebra.indexing import Ints
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import times
from minibugs.structure.target import Target


class PowerPosterior(NamedTuple):
    target: Target
    power: Ints
    """Its cell."""
    log_likelihood: list[Term]
    starts_from_prior: bool
    """Whether power 0 gives a proper density that integrates to 1."""


def power_posterior(target: Target) -> PowerPosterior:
    """Exact constraints, such as a dsum, hold at every power."""
    store = target.store
    kept = [plate for plate in target.plates if not plate.observed or plate.distribution.function]
    observed = [plate for plate in target.plates if plate not in kept]
    terms = Target(store, observed, target.terms).all_terms()
    power = store.variables(1, Facts(0.0, 1.0, finite=True))
    powered = [Term(term.rows, times(store.read(power), term.value)) for term in terms]
    is_prior = not any(plate.is_evidence or plate.absorbed for plate in kept)
    return PowerPosterior(Target(store, kept, powered), power, terms, is_prior)
