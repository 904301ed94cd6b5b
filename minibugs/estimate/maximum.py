"""Maximum likelihood and MAP estimates: from sufficient statistics, or else by search."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.blas import serial_algebra
from minibugs.errors import ModelError
from minibugs.estimate.likelihood import Likelihood, likelihood_of
from minibugs.estimate.point_estimates import Irregularity, PointEstimates, bounds_of
from minibugs.exact import peaks
from minibugs.graph.checks import fault_at
from minibugs.graph.initial_values import Given
from minibugs.graph.model import Graph, Plate
from minibugs.structure.conjugate import Conjugate, find_conjugate
from minibugs.structure.target import Target

MOST_SEARCHED = 3000
"""Parameters. The work grows with the cube of their number."""

_NO_MAXIMUM = (
    "the search found no maximum: the likelihood may rise without bound, as it does where a "
    "variance can shrink to 0. Bound such a parameter by its prior, or use --map"
)
_UNCONFIRMED = (
    "the likelihood has many local maxima, and only one of several searches reached the highest, "
    "so there may be a higher one. Narrow the ranges of the priors, or give --inits"
)
_UNBOUNDED = (
    "the density rises without bound elsewhere, as it does where a component of a mixture shrinks "
    "onto one observation, or where a prior is infinite at 0; the estimates are at the highest "
    "proper maximum that was found"
)


@dataclass
class Maximum:
    """The estimates of all a model's parameters, and what there is to say about them."""

    latent: Ints
    """The unknowns that were integrated out."""
    groups: list[PointEstimates] = field(default_factory=list)
    point: list[tuple[Ints, Floats]] = field(default_factory=list)
    """Values at which the likelihood is greatest, even for parameters that have no estimate."""
    log_likelihood: float = math.nan
    problems: list[str] = field(default_factory=list)
    """Reasons not to trust the estimates."""
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> Ints:
        return join(cells for cells, _ in self.point)


def maximum_of(
    graph: Graph, with_priors: bool, forced: Collection[str], inits: Sequence[Given], seed: int
) -> Maximum:
    """`forced` names arrays that are parameters, whatever their priors suggest."""
    likelihood = likelihood_of(graph, forced)
    if not likelihood.priors and not len(likelihood.unseen):
        raise ModelError(
            "the model has no continuous parameter to estimate", hint="use `minibugs run`"
        )
    result, terms = Maximum(likelihood.latent), likelihood.target.all_terms()
    store = likelihood.target.store
    for found in _conjugates(graph, likelihood, with_priors):
        _add_closed_form(result, graph, found, with_priors)
    solved = store.mask(result.cells)
    searched = [part for p in likelihood.priors for part in p.where(~solved[p.cells].any(axis=1))]
    if searched:
        _add_search(result, graph, likelihood, searched, with_priors, inits, seed)
    unseen = likelihood.unseen[~solved[likelihood.unseen]]
    nothing = np.full(len(unseen), np.nan)
    result.groups.append(
        PointEstimates(
            unseen, nothing, nothing, [Irregularity.NO_DATA for _ in unseen], "closed form"
        )
    )
    memory = memory_with(store, result.cells, np.concatenate([[], *(x for _, x in result.point)]))
    result.log_likelihood = sum(
        float(values_at(store, [term.value], term.rows, memory)[0].sum()) for term in terms
    )
    if not result.log_likelihood > -math.inf and not len(result.latent):
        observed = [plate for plate in graph.plates if plate.observed]
        if fault := fault_at(graph, memory[:, : graph.store.size], observed):
            raise fault
    return result


def _conjugates(graph: Graph, likelihood: Likelihood, with_priors: bool) -> list[Conjugate]:
    """The parameters whose likelihood has fixed sufficient statistics, if only of no data."""
    store, unseen = likelihood.target.store, graph.store.mask(likelihood.unseen)
    idle = [
        part.on(store)
        for p in graph.unknown_plates
        for part in p.where(unseen[p.cells].any(axis=1))
    ]
    target = replace(likelihood.target, plates=[*likelihood.target.plates, *idle])
    indirect = join([np.flatnonzero(target.read_indirectly()), likelihood.tied(with_priors)])
    found = (
        find_conjugate(target, p, store.mask(indirect))[0] for p in (*likelihood.priors, *idle)
    )
    return [each for each in found if each and each.is_closed]


def _add_closed_form(result: Maximum, graph: Graph, found: Conjugate, with_priors: bool) -> None:
    statistics, before = found.fixed_totals(), peaks.prior_numbers(found)
    after = [a + b for a, b in zip(before, statistics, strict=True)]
    estimate, se = peaks.peak(
        found.family, peaks.beyond_flat(found.family, after) if with_priors else statistics
    )
    cells = found.prior.cells
    low, high = bounds_of(graph.store, cells)
    has_data = np.any([each.any(axis=1) for each in statistics], axis=0)[:, None]
    status = np.full(estimate.shape, None)
    status[(estimate <= low) | (estimate >= high)] = Irregularity.BOUNDARY
    status[np.isinf(estimate)] = Irregularity.INFINITE
    status[np.isnan(estimate)] = Irregularity.UNIDENTIFIED
    status[np.isnan(estimate) & ~has_data] = Irregularity.NO_DATA
    se = np.where(status.astype(bool), np.nan, se)
    free = np.isin(cells, Target(found.store, [found.prior]).unknowns())
    result.groups.append(
        PointEstimates(cells[free], estimate[free], se[free], list(status[free]), "closed form")
    )
    anywhere = peaks.mean_of(found.family, after)
    result.point.append((cells[free], np.where(np.isnan(estimate), anywhere, estimate)[free]))


def _add_search(
    result: Maximum,
    graph: Graph,
    likelihood: Likelihood,
    priors: list[Plate],
    with_priors: bool,
    inits: Sequence[Given],
    seed: int,
) -> None:
    from minibugs.estimate.objective import Objective
    from minibugs.estimate.search import maximise
    from minibugs.estimate.standard_errors import estimates_at, level_ranges

    cells = likelihood.target.unknowns(priors)
    if len(cells) > MOST_SEARCHED:
        raise ModelError(
            f"there are {len(cells):,} parameters to search over; the limit is {MOST_SEARCHED:,}"
        )
    target = likelihood.to_maximise(priors, with_priors)
    objective = Objective(graph, target, priors, likelihood.model)
    has_one_maximum = likelihood.has_one_maximum(priors, with_priors)
    with serial_algebra(), np.errstate(all="ignore"):
        outcome = maximise(objective, inits, has_one_maximum, np.random.default_rng(seed))
        best = outcome.optimum
        estimates, ranges = estimates_at(best), level_ranges(best)
    result.groups.append(estimates)
    result.point.append((estimates.cells, best.objective.values(best.point[None])[0]))
    if not best.is_maximum:
        result.problems.append(_NO_MAXIMUM)
        return
    if not outcome.is_confirmed:
        result.problems.append(_UNCONFIRMED)
    if outcome.is_unbounded:
        result.notes.append(_UNBOUNDED)
    for name, (low, high) in zip(
        graph.names.elements(np.array([*ranges], int)), ranges.values(), strict=True
    ):
        result.notes.append(f"any {name} between {low:.8g} and {high:.8g} fits as well")
