"""Integrates continuous unknowns out of a target where that has a closed form."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import as_expr, cost_of
from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.conjugacy import BETA, GAMMA, NORMAL
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.target import Target, inlined_terms

_CHEAP = 1000


def integrate_censored(
    target: Target, excluded: Mask, at_any_cost: bool = False
) -> tuple[Target, list[Plate]]:
    """Replaces censored values that have no children by the probability of their range."""
    store = target.store
    read = target.read_indirectly() | store.mask(
        join(link.cells() for p in target.plates for link in p.links)
    )
    plates, terms, gone = [], list(target.terms), []
    for plate in target.plates:
        law = plate.law
        if law.censoring is None or plate.shape or not law.has_quantile:
            plates.append(plate)
            continue
        childless = ~(read | np.pad(excluded, (0, len(read) - len(excluded))))[plate.cells[:, 0]]
        plates += plate.where(~childless)
        for part in plate.where(childless):
            mass = part.law.log_probability_of_range()
            if at_any_cost or cost_of([mass]) <= cost_of(part.law.scalars()) + _CHEAP:
                terms += inlined_terms(store, Term(part.rows, mass))
                gone.append(part)
            else:
                plates.append(part)
    return Target(store, plates, terms), gone


def collapse_layers(target: Target, excluded: Mask) -> tuple[Target, list[tuple[Ints, Law]]]:
    """Removes layers of conjugate effects right above the data, as in a beta-binomial model.

    Also gives each removed layer's cells with their law given the rest, to be drawn last first.
    """
    removed = []
    for prior in [plate for plate in target.priors if plate.rows > 1 and not plate.shape]:
        blocked = target.read_indirectly()
        blocked[: len(excluded)] |= excluded
        found = find_conjugate(target, prior, blocked)[0] if prior in target.plates else None
        if found and found.prior is prior and _is_layer(found):
            posterior = _posterior(found)
            target = _without(target, found, posterior)
            removed.append((prior.cells, posterior))
    return target, removed[::-1]


def _is_layer(found: Conjugate) -> bool:
    return (
        found.family in (BETA, GAMMA, NORMAL)
        and found.prior.distribution.proper
        and all(child.observed for child in found.children)
        and all(contribution.owner.op == "ref" for contribution in found.contributions)
        # A normal layer's sums cost as much as the layer, unless only a factor of them varies.
        and (found.family is not NORMAL or all(c.law.scalar(0).op == "ref" for c in found.children))
    )


def _posterior(found: Conjugate) -> Law:
    store, size, place = found.store, found.prior.rows, found.places()
    totals: list[Ints | None] = []
    for k in range(len(found.family.statistics)):
        varying = [c for c in found.contributions if c.hyperparameter == k and not c.is_fixed]
        owners = join(place[c.owner.column(c.rows)] for c in varying)
        members = join(store.define(c.amount, c.rows) for c in varying)[
            np.argsort(owners, kind="stable")
        ]
        lengths = np.bincount(owners, minlength=size)
        totals.append(reduce_groups(store, "add", members, lengths)[:, None] if varying else None)
    return found.posterior(totals)


def _without(target: Target, found: Conjugate, posterior: Law) -> Target:
    """At any one point, the marginal density is the joint density over the posterior density.

    At the posterior mean, no large terms cancel.
    """
    store, cells = target.store, found.prior.cells[:, 0]
    inside, outside = target.split(cells)
    first, second = posterior.scalars()
    mean = (
        as_expr(0.5) if found.family is BETA else first / second if found.family is GAMMA else first
    )
    point = store.define(mean, len(cells), logs=int(found.family is GAMMA), stored=True)
    store.twin[cells] = point
    joint = inside.on(store).all_terms()
    store.twin[cells] = 0
    divisor = Term(len(cells), -posterior.log_density(store.read(point)))
    return Target(store, outside.plates, [*outside.terms, *joint, *inlined_terms(store, divisor)])
