"""Integrates conjugate layers out of a target."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, Ints, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import require
from minibugs.algebra.views import reduce_groups
from minibugs.catalog.conjugacy import NORMAL
from minibugs.catalog.law import Law
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.renaming import substituted
from minibugs.structure.target import Target, inlined_terms


def collapse_layers(
    target: Target, excluded: Ints = NO_CELLS
) -> tuple[Target, list[tuple[Ints, Law]]]:
    """Removes layers of conjugate effects right above the data, as in a beta-binomial model.

    Also gives each removed layer's cells with their law given the rest, to be drawn last first.
    """
    removed = []
    for prior in [plate for plate in target.priors if plate.rows > 1 and not plate.shape]:
        blocked = target.read_indirectly()
        blocked[excluded] = True
        found = find_conjugate(target, prior, blocked)[0] if prior in target.plates else None
        if found and found.prior is prior and _is_layer(found):
            totals = _varying_totals(found)
            target = _without(target, found, totals)
            removed.append((prior.cells, found.posterior(totals)))
    return target, removed[::-1]


def _is_layer(found: Conjugate) -> bool:
    return (
        found.family.collapsed is not None
        and found.prior.distribution.proper
        and all(child.observed for child in found.children)
        and all(contribution.owner.op == "ref" for contribution in found.contributions)
        # A normal layer's sums cost as much as the layer, unless only a factor of them varies.
        and (found.family is not NORMAL or all(c.law.scalar(0).op == "ref" for c in found.children))
    )


def _varying_totals(found: Conjugate) -> list[Ints | None]:
    """For each hyperparameter, cells with the sums of the contributions that are not constant."""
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
    return totals


def _without(target: Target, found: Conjugate, totals: list[Ints | None]) -> Target:
    """At any one point, the marginal likelihood is the likelihood times prior over posterior."""
    store, cells, collapsed = target.store, found.prior.cells[:, 0], found.family.collapsed
    assert collapsed is not None
    inside, outside = target.split(cells)
    point, log_ratio = collapsed(*found.hyperparameters, *found.added(totals))
    at = store.define(point, len(cells), logs=store.facts(cells).logs, stored=True)
    is_own = store.mask(cells)
    children = [part for p in inside.plates for part in p.where(~is_own[p.cells[:, 0]])]
    likelihood = substituted(Target(store, children, inside.terms), cells, at).all_terms()
    ratio = Term(len(cells), log_ratio + require(found.prior.law.is_valid()))
    terms = [*outside.terms, *likelihood, *inlined_terms(store, ratio)]
    return Target(store, outside.plates, terms)
