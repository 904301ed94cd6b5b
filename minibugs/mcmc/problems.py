"""Why draws cannot be trusted, in plain words. It says only what is known."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minibugs.algebra.expr import Expr
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import memory_with, values_at
from minibugs.mcmc import tuning
from minibugs.mcmc.chains import ChainGroup
from minibugs.mcmc.convergence import Verdict, settled_apart
from minibugs.mcmc.estimands import Estimands
from minibugs.mcmc.plan import Plan
from minibugs.mcmc.trace import Trace

_ABSURD = 1e100
"""No real quantity is so large, so the chain has run off."""
_LONG_ENOUGH_TO_EXPLAIN = 1000
"""Draws of each chain. With fewer, a low ESS needs no other cause than the short run."""
_FEWEST_COINCIDENCES = 20
"""Chains do not put so many unknowns into the same groups by chance."""
_NAMED = 4
"""Quantities that a warning names, so that it stays one sentence."""


def _listed(estimands: Estimands, places: Sequence[int] | Ints) -> str:
    names = ", ".join(estimands.name(int(k)) for k in places[:_NAMED])
    return names if len(places) <= _NAMED else f"{names} and {len(places) - _NAMED} more"


def has_proper_priors(plan: Plan) -> bool:
    return all(plate.distribution.proper or plate.law.truncation for plate in plan.full.priors)


def problems_of(trace: Trace, estimands: Estimands, verdict: Verdict, is_fixed: bool) -> list[str]:
    """A run of fixed length need not reach the goals for the ESS."""
    chains, plan = trace.chains, trace.chains.sampler.plan
    problems = []
    if runaways := runaway_nodes(chains):
        problems.append(
            f"the arguments of {runaways} ran off to infinity, "
            "so the posterior is probably improper; replace dflat() by a proper prior"
        )
    is_proper = has_proper_priors(plan)
    problems += mixing_problems(trace.draws, estimands, verdict, is_fixed, is_proper)
    if len(frozen := frozen_unknowns(trace)):
        problems.append(
            f"{plan.graph.names.listing(frozen)} never changed within a chain, and there is no "
            "sign that other values are improbable: the updates cannot reach them"
            + _unless_proper(is_proper)
        )
    problems += summary_problems(trace.draws, estimands, verdict)
    if trace.divergence_rate > tuning.FEW_DIVERGENCES:
        problems.append(
            f"{trace.divergence_rate:.1%} of the trajectories diverged, "
            "so part of the posterior may be missed"
        )
    return [
        *problems,
        *(words for each in plan.updates() for words in each.problems(chains.memories)),
    ]


def frozen_unknowns(trace: Trace) -> Ints:
    """The unknowns, monitored or not, that should have moved and did not.

    A discrete one is drawn from its full conditional in every sweep, so it rightly stays if all
    the chains have it at one value, or in one group. A continuous one must move in every chain.
    """
    plan, cells = trace.chains.sampler.plan, trace.chains.sampler.slots.cells
    if trace.sweeps < tuning.STUCK or len(trace) < tuning.MEASURED_ESS:
        return cells[:0]
    moved, values = trace.has_moved, trace.least[:, : len(cells)]
    if moved.all():
        return cells[:0]
    disagree = ~moved.any(axis=0) & (values != values[0]).any(axis=0)
    for plate in plan.full.priors:
        stayed = np.isin(cells, plate.cells) & ~moved.any(axis=0)
        if plate.law.space.discrete and _are_one_partition(values[:, stayed]):
            disagree[stayed] = False
    is_frozen = np.where(plan.store.is_whole(cells), disagree, ~moved.all(axis=0))
    return np.setdiff1d(cells[is_frozen], plan.forced)


def _are_one_partition(labels: Floats) -> bool:
    """Whether all the chains have formed the same groups, whatever they call them."""
    groups = np.unique(labels, axis=1).shape[1]
    if labels.shape[1] < groups + _FEWEST_COINCIDENCES:
        return False
    return all(len(np.unique(own)) == groups for own in labels)


def mixing_problems(
    draws: Floats, estimands: Estimands, verdict: Verdict, is_fixed: bool, is_proper: bool
) -> list[str]:
    found = verdict.diagnostics
    if verdict.rhat >= tuning.RHAT_GOAL:
        size = f"up to {verdict.rhat:.3f}" if verdict.rhat < 100 else "huge"
        worst = np.argsort(-np.nan_to_num(found.rhat))[
            : int((found.rhat >= tuning.RHAT_GOAL).sum())
        ]
        problem = f"R-hat is {size} for {_listed(estimands, worst)}"
        if verdict.ess < tuning.STUCK and draws.shape[1] >= _LONG_ENOUGH_TO_EXPLAIN:
            problem += f": {_why_stuck(settled_apart(draws, estimands, verdict), is_proper)}"
        return [problem]
    for what, sizes, least, goal in (
        ("ESS", found.ess_bulk, verdict.ess, tuning.ESS_GOAL),
        ("tail ESS", found.ess_tail, verdict.tail_ess, tuning.TAIL_ESS_GOAL),
    ):
        goal = tuning.LEAST_ESS if is_fixed else goal
        if least < goal:
            worst = np.argsort(np.nan_to_num(sizes, nan=np.inf))[: int((sizes < goal).sum())]
            problem = f"the {what} is only {least:.0f}"
            return [f"{problem} for {_listed(estimands, worst)}" if len(worst) else problem]
    return []


def _why_stuck(means: Floats | None, is_proper: bool) -> str:
    if means is not None:
        listed = ", ".join(f"{mean:.3g}" for mean in means[:6])
        return (
            f"each chain has settled, but around different values ({listed}), so the posterior has "
            "separate modes, or states that the updates cannot cross"
        )
    return (
        "the chains move too slowly to cover the posterior. The data may not identify it"
        f"{_unless_proper(is_proper)}; try a more informative prior"
    )


def _unless_proper(is_proper: bool) -> str:
    return "" if is_proper else ", or the posterior may be improper"


def summary_problems(draws: Floats, estimands: Estimands, verdict: Verdict) -> list[str]:
    """Those that even well mixed draws can have."""
    return _constants(draws, estimands, verdict) + _tails(estimands, verdict)


def _constants(draws: Floats, estimands: Estimands, verdict: Verdict) -> list[str]:
    if not len(verdict.constant):
        return []
    suspect = verdict.constant[~estimands.depends_only_on_judged(verdict.constant)]
    words = _never_changed(draws, estimands, verdict, suspect)
    return [f"{each}, or the chains cannot reach them" for each in words]


def rare_events(draws: Floats, estimands: Estimands, verdict: Verdict) -> list[str]:
    """Notes on what never changed though all that it is computed from is judged."""
    if not len(verdict.constant):
        return []
    rare = verdict.constant[estimands.depends_only_on_judged(verdict.constant)]
    return _never_changed(draws, estimands, verdict, rare)


def _never_changed(
    draws: Floats, estimands: Estimands, verdict: Verdict, places: Ints
) -> list[str]:
    if not len(places) or draws.shape[1] < tuning.STUCK:
        return []
    total = draws.shape[0] * draws.shape[1]
    return [  # by the rule of three
        f"{_listed(estimands, places)} never changed in {total:,} draws: "
        f"other values have a probability below about {3 / min(total, verdict.ess):.1g}"
    ]


def _tails(estimands: Estimands, verdict: Verdict) -> list[str]:
    """Draws that are not numbers, and tails so heavy that the mean does not exist."""
    problems = []
    if len(broken := np.flatnonzero(~np.isfinite(verdict.diagnostics.mean))):
        problems.append(
            f"some draws of {_listed(estimands, broken)} are infinite or undefined: look for a "
            "division by 0, the log or root of a negative number, an invalid parameter, "
            "or a dflat() with no data"
        )
    if len(verdict.heavy):
        problems.append(
            f"the tails of {_listed(estimands, verdict.heavy)} are so heavy that the mean "
            "and sd may not exist; rely on the median and the interval, "
            "or use a prior with lighter tails"
        )
    return problems


def runaway_nodes(chains: ChainGroup) -> str:
    """The nodes whose arguments have gone to the ends of arithmetic under an improper prior.

    Overflow then cuts the posterior off, and the chains can seem to converge.
    """
    plan = chains.sampler.plan
    flat = [
        plate for plate in plan.full.priors if not plate.distribution.proper and not plate.shape
    ]
    if not flat:
        return ""
    store, found = plan.store, []
    children = plan.full.split(plan.full.unknowns(flat))[0].plates
    for given in chains.states():
        memory = memory_with(store, given.cells, given.values)
        for plate in (plate for plate in children if not plate.shape):
            law = plate.law
            for parameter, value in zip(law.distribution.parameters, law.parameters, strict=True):
                if isinstance(value, Expr):
                    sizes = np.abs(values_at(store, [value], plate.rows, memory)[0])
                    is_precision = parameter.name == "tau"
                    if (sizes > _ABSURD).any() or (is_precision and (sizes < 1 / _ABSURD).any()):
                        found.append(plate.cells)
    return plan.graph.names.listing(np.unique(join(found)))
