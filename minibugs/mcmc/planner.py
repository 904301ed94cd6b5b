"""Turns a graph into a plan by ordered rules, as JAGS's sampler factories do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import NO_CELLS, join
from minibugs.algebra.schedule import schedule
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.mcmc.first_plan import suggested_strategy
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Draft, Plan, Rule, telling_parameters
from minibugs.mcmc.rules import (
    conjugate,
    constraints,
    discrete,
    gradient,
    individuals,
    normal,
    partitions,
    selection,
    single_site,
)
from minibugs.mcmc.updates.base import Update
from minibugs.mcmc.updates.below_cut import BelowCut
from minibugs.mcmc.updates.direct import DirectDraw
from minibugs.mcmc.updates.mode_jumps import ModeJumps
from minibugs.mcmc.updates.tempering import Tempering
from minibugs.structure.relaxation import large_counts
from minibugs.structure.segments import in_segments
from minibugs.structure.target import Target, informed, target_of
from minibugs.structure.tempering import power_posterior

REWRITES: list[Rule] = [
    discrete.remove_censored,
    conjugate.remove_rates_of_segments,
    conjugate.remove_first_layers,
    normal.remove_normal_block,
    discrete.remove_chains,
    discrete.remove_discrete,
    conjugate.remove_conjugate_layers,
]
"""Each may open the way for another, so they are applied until none removes anything."""

_GIBBS: list[Rule] = [
    discrete.draw_linked_groups,
    discrete.draw_change_points,
    normal.draw_normal_blocks,
    conjugate.draw_conjugates,
    individuals.move_individuals,
]
_GRADIENT: list[Rule] = [
    discrete.draw_change_points,
    gradient.move_counts_along_gradient,
    individuals.move_individuals,
    conjugate.draw_conjugates_unsuited_to_gradient,
    discrete.slice_stepped,
    gradient.move_along_gradient,
    individuals.cross_own_modes,
]
_SPECIAL: list[Rule] = [
    constraints.exchange_within_sums,
    partitions.draw_labels,
    selection.jump_between_models,
]
_SINGLE_SITES: list[Rule] = [single_site.update_discrete_sites, single_site.slice_continuous_sites]
_UPDATES: dict[Strategy, list[Rule]] = {
    Strategy.CONJUGATE: _GIBBS,
    Strategy.GRADIENT: _GRADIENT,
    Strategy.GUARDED: _GRADIENT,
    Strategy.CENTRED: _GRADIENT,
    Strategy.CAREFUL: _GRADIENT,
    Strategy.TEMPERED: [gradient.move_along_gradient],
    Strategy.SLICE: [],
}
"""Each rule takes the unknowns that it can, and single-site updates take the rest."""


def sampled_target(graph: Graph) -> Target:
    """The density of all the unknowns that cannot be drawn forward, on a copy of the store."""
    working = graph.copy()
    return target_of(working, informed(working, working.unknowns()))


def make_plan(
    graph: Graph,
    strategy: Strategy | None = None,
    with_jumps: bool = False,
    target: Target | None = None,
) -> Plan:
    """With no strategy, the one that the model's structure suggests.

    `target` is the graph's `sampled_target`, if that is at hand.
    """
    full = target.on(target.store.copy()) if target else sampled_target(graph)
    counts = NO_CELLS if with_jumps else large_counts(full)
    are_counts_tied = len(counts) and len(full.unknowns()) > 1
    if strategy is None and (are_counts_tied or in_segments(full, NO_CELLS)):
        strategy = Strategy.GRADIENT
    strategy = strategy or suggested_strategy(full)
    all_cuts = [plate.on(full.store) for plate in graph.plates if plate.distribution is CUT]
    is_read = informed(graph.copy()) if all_cuts else graph.store.mask()
    cuts = [part for plate in all_cuts for part in plate.where(is_read[plate.cells[:, 0]])]
    stages = [Draft(strategy, part, graph.mutual, counts) for part in _between_cuts(full, cuts)]
    for draft in stages:
        _apply_rules(draft, has_cuts=bool(all_cuts))

    if with_jumps:
        stages[0].updates = [_with_jumps(update, stages[0], full) for update in stages[0].updates]
    for draft in stages if cuts else ():
        _draw_back_for_cuts(draft, cuts)
    copies: list[Update] = [DirectDraw(cut.cells, cut.law, "copied through cut()") for cut in cuts]
    sweep = [*stages[0].updates, *copies]
    for number, draft in enumerate(stages[1:]):
        sweep += [*(copies if number else []), BelowCut(draft.updates)]

    plan = Plan(graph, strategy, full, stages, sweep)
    covered = full.store.mask(join([plan.state, *(each.cells for each in plan.removed)]))
    assert covered[full.unknowns()].all(), "an unknown has no update"
    return plan


def _apply_rules(draft: Draft, has_cuts: bool) -> None:
    draft.reserved = join([draft.mutual])
    partitions.reserve_labels(draft)
    if draft.strategy not in (Strategy.SLICE, Strategy.CONJUGATE):
        discrete.remove_one_hots(draft)
    constraints.solve_sums(draft)
    selection.reserve_indicators(draft)
    gradient.reserve_linked_counts(draft)
    if draft.strategy not in (Strategy.SLICE, Strategy.TEMPERED) and not has_cuts:
        conjugate.remove_closed_forms(draft)
    updates = _UPDATES[draft.strategy]
    if draft.strategy is Strategy.GRADIENT and conjugate.has_stick_breaking_mixture(draft.target):
        updates = [discrete.draw_linked_groups, conjugate.draw_conjugates, *updates]
    elif draft.strategy not in (Strategy.SLICE, Strategy.CONJUGATE):
        rewrite(draft)
    if draft.strategy is Strategy.TEMPERED:
        posterior = power_posterior(draft.target)
        draft.target = posterior.target
    for rule in [*_SPECIAL, *updates, *_SINGLE_SITES]:
        rule(draft)
    if draft.strategy is Strategy.TEMPERED and draft.updates:
        draft.updates = [Tempering(posterior, draft.updates, np.unique(draft.assigned))]


def rewrite(draft: Draft) -> None:
    """Applies the rewrites in turn, until each has seen the present target and left it alone."""
    unchanged, turn = 0, 0
    while unchanged < len(REWRITES):
        before = len(draft.removed)
        REWRITES[turn % len(REWRITES)](draft)
        unchanged, turn = unchanged + 1 if len(draft.removed) == before else 1, turn + 1


def _draw_back_for_cuts(draft: Draft, cuts: list[Plate]) -> None:
    """If a cut copies an unknown that was removed, each sweep must give that a value."""
    read = join(link.cells() for cut in cuts for link in cut.links)
    is_read = schedule(draft.store, read).upstream(draft.store.mask(read))
    if any(is_read[each.cells].any() for each in draft.removed):
        draft.updates += [each.make() for each in reversed(draft.removed)]
        draft.removed = []


def _with_jumps(update: Update, draft: Draft, full: Target) -> Update:
    if draft.nuts is None or draft.nuts not in update.parts:
        return update
    state = np.unique(draft.assigned)
    free = replace(draft.target, plates=[p for p in draft.target.priors if not p.shape]).unknowns()
    return ModeJumps(
        update,
        draft.nuts,
        state,
        telling_parameters(full, draft.updates, state),
        np.setdiff1d(free, draft.reserved),
    )


def _between_cuts(target: Target, cuts: list[Plate]) -> list[Target]:
    """Parts of the target, each of which lies below a cut of those before it."""
    if not cuts:
        return [target]
    flow, labels = target.flow, target.components()
    depth = np.zeros(len(labels), np.int64)
    for _ in cuts:
        for cut in cuts:
            read = join(link.cells() for link in cut.links)
            above = labels[np.flatnonzero(flow.upstream(target.store.mask(read))[: len(labels)])]
            below = np.setdiff1d(labels[cut.cells], above)
            depth[below] = np.maximum(depth[below], depth[above].max(initial=0) + 1)
    unknowns = target.unknowns()
    levels = depth[labels[unknowns]]
    return [
        target.split(unknowns[levels == level])[0] for level in range(levels.max(initial=0) + 1)
    ]
