"""Maximum likelihood and MAP estimates: from sufficient statistics, or else by search."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from minibugs.algebra.expr import TINY
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.errors import ModelError
from minibugs.estimate.likelihood import Likelihood, likelihood_of
from minibugs.exact import peaks
from minibugs.graph.checks import fault_at
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.graph.model import Graph, Plate
from minibugs.structure.conjugate import find_conjugate
from minibugs.structure.target import Target, informed, target_of

MOST_SEARCHED = 3000
_STARTS = 8
_Z = 1.959963984540054

BOUNDARY, NO_DATA = "on the boundary", "no data"
INFINITE, UNIDENTIFIED = "infinite", "not identified"


@dataclass
class Estimates:
    cells: Ints
    estimate: Floats
    se: Floats
    status: list[str | None]
    method: str


@dataclass
class Maximum:
    groups: list[Estimates] = field(default_factory=list)
    latent: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    log_likelihood: float = math.nan
    converged: bool = True


def maximum_of(
    graph: Graph, with_priors: bool, forced: Collection[str], start: Given, seed: int
) -> Maximum:
    likelihood = likelihood_of(graph, forced)
    if not likelihood.priors and not len(likelihood.unseen):
        raise ModelError(
            "the model has no continuous parameter to estimate", hint="use `minibugs run`"
        )
    result = Maximum(latent=likelihood.latent)
    store = likelihood.target.store
    terms = likelihood.target.all_terms()
    evaluation = store.copy()
    points = _closed_forms(result, graph, likelihood, with_priors)
    solved = store.mask(join(cells for cells, _ in points))
    searched = [part for p in likelihood.priors for part in p.where(~solved[p.cells].any(axis=1))]
    if searched:
        points.append(_search(result, graph, likelihood, searched, with_priors, start, seed))
    unseen = likelihood.unseen[~solved[likelihood.unseen]]
    nothing = np.full(len(unseen), np.nan)
    result.groups.append(
        Estimates(unseen, nothing, nothing, [NO_DATA] * len(unseen), "closed form")
    )
    memory = memory_with(
        evaluation,
        join(c for c, _ in points),
        np.concatenate([np.zeros(0), *(x for _, x in points)]),
    )
    result.log_likelihood = sum(
        float(values_at(evaluation, [t.value], t.rows, memory)[0].sum()) for t in terms
    )
    if not result.log_likelihood > -math.inf and (
        fault := fault_at(
            graph,
            memory[:, : graph.store.size],
            [p for p in graph.plates if p.observed and not len(result.latent)],
        )
    ):
        raise fault
    return result


def _closed_forms(
    result: Maximum, graph: Graph, likelihood: Likelihood, with_priors: bool
) -> list[tuple[Ints, Floats]]:
    """Gives, for each group, a point at which the likelihood is greatest."""
    unseen = graph.store.mask(likelihood.unseen)
    idle = [
        part.on(likelihood.target.store)
        for p in graph.unknown_plates
        for part in p.where(unseen[p.cells].any(axis=1))
    ]
    target = Target(
        likelihood.target.store, [*likelihood.target.plates, *idle], likelihood.target.terms
    )
    blocked, points = target.read_indirectly(), []
    for plate in (*likelihood.priors, *idle):
        found = find_conjugate(
            target, plate, np.pad(blocked, (0, target.store.size - len(blocked)))
        )[0]
        if found is None or not found.is_closed:
            continue
        statistics, before = found.fixed_totals(), peaks.prior_numbers(found)
        after = [a + b for a, b in zip(before, statistics, strict=True)]
        estimate, se = peaks.peak(
            found.family, peaks.beyond_flat(found.family, after) if with_priors else statistics
        )
        cells = found.prior.cells
        free = np.isin(cells, target.unknowns([found.prior]))
        low, high = _limits(graph, cells)
        status = np.where(
            (estimate <= low) | (estimate >= high),
            np.where(np.isinf(estimate), INFINITE, BOUNDARY),
            None,
        )  # type: ignore[call-overload]
        status[np.isnan(estimate)] = UNIDENTIFIED
        has_data = np.any([each.any(axis=1) for each in statistics], axis=0)[:, None]
        status[~has_data & np.isnan(estimate)] = NO_DATA
        se = np.where(status.astype(bool), np.nan, se)
        result.groups.append(
            Estimates(cells[free], estimate[free], se[free], list(status[free]), "closed form")
        )
        points.append(
            (
                cells[free],
                np.where(np.isnan(estimate), peaks.mean_of(found.family, after), estimate)[free],
            )
        )
    return points


def _limits(graph: Graph, cells: Ints) -> tuple[Floats, Floats]:
    low = graph.store.low[cells]
    return np.where(low == TINY, 0, low), graph.store.high[cells]


def _search(
    result: Maximum,
    graph: Graph,
    likelihood: Likelihood,
    priors: list[Plate],
    with_priors: bool,
    start: Given,
    seed: int,
) -> tuple[Ints, Floats]:
    from minibugs.estimate.objective import Objective
    from minibugs.estimate.optimum import maximise
    from minibugs.mcmc.starts.feasible import Starter
    from minibugs.mcmc.workers import serial_algebra

    cells = likelihood.target.unknowns(priors)
    if len(cells) > MOST_SEARCHED:
        raise ModelError(
            f"there are {len(cells):,} parameters to search over; the limit is {MOST_SEARCHED:,}"
        )
    target = likelihood.target.split(cells)[0]
    target = replace(target, plates=[*target.plates, *(priors if with_priors else ())])
    objective = Objective(graph, target, priors)
    starter, rng = (
        Starter(graph, target_of(graph, informed(graph, cells)), []),
        np.random.default_rng(seed),
    )
    starts = [
        objective.point_of(
            starter.find(given, rng, lambda state: objective(objective.point_of(state))[0]).values
        )
        for given in [
            start,
            *[NOTHING_GIVEN] * (_STARTS - 1 if len(result.latent) or len(cells) <= 20 else 1),
        ]
    ]
    with serial_algebra(), np.errstate(all="ignore"):
        best = maximise(objective, starts)
        values, steps = objective.values(best.point), np.eye(len(best.point)) * 1e-6
        slopes = np.column_stack(
            [
                (objective.values(best.point + h) - objective.values(best.point - h)) / 2e-6
                for h in steps
            ]
        )
        se = np.sqrt(np.einsum("ij,ij->i", slopes @ best.covariance, slopes))
        far = objective.values(best.point + 60 * best.runaway)
    low, high = _limits(graph, objective.cells)
    at_low, at_high = (
        np.abs(far - end) < 1e-12 * np.maximum(1, np.abs(np.nan_to_num(end))) for end in (low, high)
    )
    at_low, at_high = at_low & np.isfinite(low), at_high & np.isfinite(high)
    status = np.full(len(values), None)
    status[
        (np.abs(slopes @ best.flat) > 1e-6 * (np.abs(slopes) @ np.abs(best.flat))).any(axis=1)
    ] = UNIDENTIFIED
    status[np.abs(far - values) > 1] = INFINITE
    status[(at_low | at_high) & best.runaway.any()] = BOUNDARY
    estimate = np.where(
        status == BOUNDARY,
        np.where(at_low, low, high),
        np.where(status.astype(bool), np.nan, values),
    )
    estimate[status == INFINITE] = np.copysign(np.inf, far - values)[status == INFINITE]
    result.converged = best.is_stationary
    result.groups.append(
        Estimates(
            objective.cells,
            estimate,
            np.where(status.astype(bool), np.nan, se),
            list(status),
            "optimised",
        )
    )
    return objective.cells, values


def confidence_interval(graph: Graph, group: Estimates) -> tuple[Floats, Floats]:
    """Wald's 95% interval on the log or logit scale, so that it stays inside the bounds."""
    (low, high), x, ends = _limits(graph, group.cells), group.estimate, []
    with np.errstate(all="ignore"):
        above, below = x - low, high - x
        for z in (-_Z, _Z):
            growth = np.exp(z * group.se * (1 / above + 1 / below))
            between = low + (high - low) / (1 + below / (above * growth))
            one_sided = np.where(np.isfinite(low), low + above * growth, high - below / growth)
            bounded = np.where(np.isfinite(high - low), between, one_sided)
            ends.append(np.where(np.isfinite(low) | np.isfinite(high), bounded, x + z * group.se))
    return ends[0], ends[1]
