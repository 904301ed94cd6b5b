"""Integrates conjugate layers out of a target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minibugs.algebra.expr import const
from minibugs.algebra.indexing import NO_CELLS, Ints, Mask, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.schedule import cells_read, schedule
from minibugs.algebra.store import Kind
from minibugs.algebra.views import View, reduce_groups
from minibugs.catalog import conjugacy
from minibugs.catalog.distribution import Space
from minibugs.catalog.law import Law
from minibugs.graph.model import Plate
from minibugs.structure.conjugate import Conjugate, Totals, find_conjugate
from minibugs.structure.renaming import substituted
from minibugs.structure.sticks import find_sticks
from minibugs.structure.summing_out import MOST_STATES
from minibugs.structure.target import Target, inlined_terms


def collapse_layers(
    target: Target, excluded: Ints = NO_CELLS, before_summing: bool = False
) -> tuple[Target, list[tuple[Ints, Law]]]:
    """Removes layers of conjugate effects right above the data, as in a beta-binomial model.

    Also gives each removed layer's cells with their law given the rest, to be drawn last first.
    `before_summing` takes only those that later rewrites would hide: layers beside finite discrete
    unknowns, if the sums over those get no harder, and the weights of a scale mixture.
    """
    store, removed = target.store, []
    discrete = target.unknowns(plate for plate in target.priors if plate.law.space.discrete)
    for prior in [plate for plate in target.priors if not plate.absorbed]:
        is_gamma = prior.distribution in conjugacy.GAMMA.priors
        if before_summing and not (len(discrete) or is_gamma):
            continue
        if not (found := _layer(target, prior, excluded)):
            continue
        latent = [child for child in found.children if not child.observed]
        if any(not before_summing or child.law.space is not Space.WHOLE for child in latent):
            continue
        inside, outside = target.split(prior.cells)
        states = store.states(np.intersect1d(inside.cells_read(), discrete))
        are_weights = is_gamma and sum(child.rows for child in found.children) == prior.rows
        if before_summing and not (states.max() <= MOST_STATES if len(states) else are_weights):
            continue
        totals = _varying_totals(found)
        marginal = _marginal(found, totals)
        if before_summing and not _is_as_easy_to_sum(marginal, inside, discrete):
            continue
        plates = [replace(child, absorbed=True) for child in latent]
        target = Target(store, [*outside.plates, *plates], [*outside.terms, *marginal])
        removed.append((found.prior.cells, found.posterior(totals)))
    return target, removed[::-1]


def _layer(target: Target, prior: Plate, excluded: Ints) -> Conjugate | None:
    """The plate with its children, if all of it can be integrated out, and that pays."""
    family = conjugacy.FAMILY_OF.get(prior.distribution)
    if not (family and family.collapsed and prior.distribution.proper and prior in target.plates):
        return None
    is_lone = prior.cells.size == 1
    if is_lone and all(term.rows > 1 for term in target.terms):
        return None
    blocked = target.read_by_nodes()
    blocked[excluded] = True
    found = find_conjugate(target, prior, blocked)[0]
    if found is None and (sticks := find_sticks(target, prior, excluded)) and not sticks.is_open:
        found = sticks
    if found is None or found.prior.rows < prior.rows:
        return None
    # One parameter costs a sampler less than the sums over its children, unless those are at hand.
    has_rows = any(term.rows > 1 for term in found.terms)
    if is_lone and (has_rows or found.children):
        return None
    # A normal layer's sums cost as much as the layer, unless only a factor of them varies.
    if family is conjugacy.NORMAL and (
        has_rows or any(child.law.scalar(0).op != "ref" for child in found.children)
    ):
        return None
    return found if all(each.owner.op == "ref" for each in found.contributions) else None


def _is_as_easy_to_sum(marginal: Sequence[Term], inside: Target, discrete: Ints) -> bool:
    """Whether no row links more discrete unknowns than before, and no node hides one."""
    store, before = inside.store, inside.all_terms()
    read, is_discrete = cells_read([term.value for term in marginal]), store.mask(discrete)
    computed = read[store.kind[read] == Kind.COMPUTED]
    is_hidden = schedule(store, computed).upstream(store.mask(computed))[discrete].any()
    return not is_hidden and _most_read(marginal, is_discrete) <= _most_read(before, is_discrete)


def _most_read(terms: Sequence[Term], marked: Mask) -> int:
    counts = (sum(link.touches(marked) * 1 for link in term.links) for term in terms)
    return max((int(np.max(count)) for count in counts), default=0)


def _varying_totals(found: Conjugate) -> Totals:
    store, size, place = found.store, found.owners.size, found.places()
    totals: list[Ints | None] = []
    for k in range(len(found.family.statistics)):
        varying = [c for c in found.contributions if c.hyperparameter == k and not c.is_fixed]
        if not varying:
            totals.append(None)
            continue
        owners = join(place[c.owner.column(c.rows)] for c in varying)
        members = join(store.define(c.amount, c.rows) for c in varying)
        lengths = np.bincount(owners, minlength=size)[:size]
        members = members[np.argsort(owners, kind="stable")[: lengths.sum()]]
        totals.append(reduce_groups(store, "add", members, lengths).reshape(found.owners.shape))
    return totals


def _marginal(found: Conjugate, totals: Totals) -> list[Term]:
    """The children's density, with the layer integrated out."""
    if found.family is conjugacy.NORMAL:
        rest = _at_posterior_mean(found, totals)
    else:
        rest = found.rest or [_ways(child) for child in found.children]
    whole = [*rest, found.collapsed(totals)]
    terms = (piece for term in whole for piece in inlined_terms(found.store, term))
    return [term for term in terms if not term.value.equals(0)]


def _at_posterior_mean(found: Conjugate, totals: Totals) -> list[Term]:
    store, cells = found.store, found.prior.cells[:, 0]
    is_shared = sum(child.rows for child in found.children) > len(cells)
    mean = store.define(found.posterior(totals).scalar(0), len(cells), stored=is_shared)
    return substituted(Target(store, found.children, found.terms), cells, mean).all_terms()


def _ways(child: Plate) -> Term:
    """The factor of a categorical or multinomial probability that has no weight in it."""
    store, law, weights = child.law.store, child.law, child.law.array(0)
    is_possible = (store.kind[weights.cell_sets] != Kind.FIXED) | (
        store.low[weights.cell_sets] != 0
    )
    ones: View = replace(weights, cell_sets=store.constant(is_possible))
    even = replace(child, law=replace(law, parameters=(ones, *law.parameters[1:])))
    trials = law.scalar(1) if child.shape else 1
    log_count = const(np.log(is_possible.sum(axis=(1, 2)))[weights.which])
    return Term(child.rows, child.weighted(even.log_density() + trials * log_count))
