"""Notes on two common mistakes: a uniform prior that cuts the posterior off, and a tight prior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.catalog.continuous import NORMAL, UNIFORM
from minibugs.catalog.distributions import common_entry
from minibugs.errors import first_few
from minibugs.graph.model import Graph, Plate
from minibugs.results.posterior import Posterior
from minibugs.structure.target import has_parents, informed
from minibugs.syntax.dependence import names_below
from minibugs.syntax.tree import Call, Number, names_in

_MOST_ROWS = 20
"""Of one statement. More with one fixed prior are effects, and no parameters."""
_NEAR_BOUND, _RISING = 0.25, 0.25
"""A posterior is piled up if its median is within the first share of the range from a bound, and a
tenth of it within the second share of that: its density there is then over half its peak."""
_FAR = 5.0
"""Prior sds between a prior's mean and the values that the data prefer."""
_DOMINANT, _SEEMS_DOMINANT = 0.5, 0.2
"""A posterior sd, as a share of the prior's, from many draws and from one of each chain."""
_GAIN, _GAIN_IF_SUSPECT = 4.5, 1.5
"""In the log likelihood there: three standard errors, or less if an sd seems to be meant."""
_SUSPECT_PRECISION = 5.0
"""Whoever writes dnorm(0, 5) or more has probably given an sd or a variance."""
_MOST_PROBED, _MOST_NOTES = 10, 3
"""Each probe evaluates the likelihood many times, and a few notes make the point."""
_PROBED_DRAWS, _SMALL_MODEL = 16, 10_000
"""With few data the gain is slight, and one draw from each chain is too noisy to show it. So a
model of up to so many cells is probed at more draws."""


class _Prior(NamedTuple):
    """A cell's dunif or dnorm, with its two arguments."""

    cell: int
    first: float
    second: float


def prior_notes(posterior: Posterior, last_values: Callable[[Ints], Floats]) -> list[str]:
    """`last_values` gives each chain's last values of any cells, of shape (chain, cell)."""
    graph = posterior.graph
    plates = [
        p for p in graph.unknown_plates if p.distribution in (UNIFORM, NORMAL) and not p.censored
    ]
    plates = [p for p in plates if not has_parents(p) and p.rows <= _MOST_ROWS]
    if not (plates and posterior.has_draws and any(plate.is_evidence for plate in graph.plates)):
        return []
    uniform, normal = (
        [x for p in plates if p.distribution is d for x in _priors(p)] for d in (UNIFORM, NORMAL)
    )
    with np.errstate(all="ignore"):
        return [*_piled(posterior, uniform)][:_MOST_NOTES] + _tight(posterior, normal, last_values)


def _priors(plate: Plate) -> Iterator[_Prior]:
    first, second = plate.law.scalars()[:2]
    if first.is_constant and second.is_constant:
        columns = plate.cells[:, 0], first.column(plate.rows), second.column(plate.rows)
        yield from map(_Prior, *(column.tolist() for column in columns))


def _quantiles(posterior: Posterior, cell: int, levels: list[float]) -> Floats | None:
    cells = np.array([cell])
    for _, marginal in posterior.closed.solution.of(cells):
        return np.array([marginal.quantile(level)[0] for level in levels])
    if posterior.draws is None or not posterior.is_recorded(cells)[0]:
        return None
    ranked = np.sort(posterior.draws_of(cells), axis=None)
    return np.asarray(ranked[(np.array(levels) * len(ranked)).astype(int)])


def _name(posterior: Posterior, cell: int) -> str:
    return posterior.labels.labelled(posterior.graph.names.element(cell))


def _piled(posterior: Posterior, priors: list[_Prior]) -> Iterator[str]:
    for cell, low, high in priors:
        if (found := _quantiles(posterior, cell, [0.1, 0.5, 0.9])) is None:
            continue
        for bound, side, tail in ((low, "lower", found[0]), (high, "upper", found[2])):
            gap = abs(found[1] - bound)
            is_piled = gap < _NEAR_BOUND * (high - low) and abs(tail - bound) < _RISING * gap
            if is_piled and not _is_natural(posterior.graph, cell, bound):
                yield (
                    f"{_name(posterior, cell)} is piled against the {side} bound of its prior, "
                    f"dunif({low:g}, {high:g}), so the bound decides it and the data do not; "
                    "widen the prior, unless values beyond it are impossible"
                )


def _is_natural(graph: Graph, cell: int, bound: float) -> bool:
    """As 0 is for a scale, and 1 for a probability, a share or a correlation."""
    if abs(bound) != 1:
        return bound == 0
    if graph.store.low[cell] == -graph.store.high[cell] or graph.store.low[cell] == 1:
        return True
    relations = list(dict(graph.definitions))
    formulas = (r for r in relations if not (r.stochastic or r.link))
    below = names_below([graph.names.array_of(cell) or ""], formulas)
    calls = (part for r in relations for part in r.expressions() if isinstance(part, Call))
    return any(_needs_a_fraction(call) and names_in([call]) & below for call in calls)


def _needs_a_fraction(call: Call) -> bool:
    """As in dbern(x), logit(x), 1 - x, or x to the power of a lag."""
    entry = common_entry(call.name)
    if call.name == "logit" or (entry and entry.takes_fractions):
        return True
    if call.name in ("pow", "^"):
        return bool(names_in(call.arguments[1:]))
    return call.name == "-" and isinstance(first := call.arguments[0], Number) and first.value == 1


def _tight(
    posterior: Posterior, priors: list[_Prior], last_values: Callable[[Ints], Floats]
) -> list[str]:
    """The posterior may be pulled far into the prior's tail. Or it may stay with the prior, while a
    variance takes up the misfit, which only the likelihood far away can show."""
    tight, dominated = [], []
    for prior in priors:
        cell, mean, precision = prior
        found = _quantiles(posterior, cell, [0.1587, 0.5, 0.8413])
        if found is not None:
            shift, spread, least = abs(found[1] - mean), (found[2] - found[0]) / 2, _DOMINANT
        elif posterior.draws is not None and _is_suspect(prior):
            values = last_values(np.array([cell]))
            shift, spread, least = abs(values.mean() - mean), values.std(ddof=1), _SEEMS_DOMINANT
        else:
            continue
        shift, spread = shift * precision**0.5, spread * precision**0.5
        if shift > _FAR:
            tight.append(prior)
        elif spread < least:
            continue
        elif posterior.closed.solution.covers(np.array([cell]))[0]:
            tight += [prior] if _is_far_if_normal(prior, shift, spread) else []
        else:
            dominated.append(prior)
    if dominated and posterior.draws is not None:
        is_informed = informed(posterior.graph)
        probed = [each for each in dominated if is_informed[each.cell]][:_MOST_PROBED]
        tight += _far_by_probing(posterior, probed, last_values)
    return [_tight_note(posterior, sorted(tight))] if tight else []


def _is_suspect(prior: _Prior) -> bool:
    return prior.first == 0 and prior.second >= _SUSPECT_PRECISION


def _least_gain(prior: _Prior) -> float:
    return _GAIN_IF_SUSPECT if _is_suspect(prior) else _GAIN


def _is_far_if_normal(prior: _Prior, shift: float, spread: float) -> bool:
    """From the exact posterior's shift and sd, both in prior sds."""
    weight = 1 - spread**2
    return bool(
        weight > 1e-9
        and shift > _FAR * weight
        and (shift / spread) ** 2 > 2 * weight * _least_gain(prior)
    )


def _far_by_probing(
    posterior: Posterior, priors: list[_Prior], last_values: Callable[[Ints], Floats]
) -> list[_Prior]:
    if not priors:
        return []
    from minibugs.assessment.probing import Probe

    def some_values(cells: Ints) -> Floats:
        if posterior.graph.store.size > _SMALL_MODEL or not posterior.is_recorded(cells).all():
            return last_values(cells)
        draws = posterior.draws_of(cells).reshape(-1, len(cells))
        return draws.take(np.linspace(0, len(draws) - 1, _PROBED_DRAWS).astype(int), axis=0)

    probe = Probe(posterior.graph, join(np.array(prior.cell) for prior in priors), some_values)
    found = (probe.best(cell, mean, precision**-0.5) for cell, mean, precision in priors)
    return [
        p
        for p, (sds, gain) in zip(priors, found, strict=True)
        if sds > _FAR and gain > _least_gain(p)
    ]


def _tight_note(posterior: Posterior, priors: list[_Prior]) -> str:
    listed = first_few([_name(posterior, prior.cell) for prior in priors], 4)
    _, mean, precision = priors[0]
    cure = (
        f"; for an sd of {precision:g}, write dnorm({mean:g}, {precision**-2:.3g})"
        if precision > 1
        else "; widen it"
    )
    return (
        f"the prior of {listed} is far tighter than the data, which point well outside it: "
        f"the second argument of dnorm({mean:g}, {precision:g}) is a precision, "
        f"so its sd is {precision**-0.5:.3g}{cure}"
    )
