"""A fit's criteria together, with exact refits where importance sampling fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.assessment.accuracy import Accuracy, accuracy_of
from minibugs.assessment.deviance import Deviance
from minibugs.assessment.edges import binding_columns
from minibugs.assessment.monte_carlo import log_mean_exp
from minibugs.assessment.sample import Sample
from minibugs.assessment.units import Units, array_sets
from minibugs.graph.model import Graph, Plate
from minibugs.graph.observations import observations
from minibugs.results.criteria import Criteria
from minibugs.results.summary import Record, finite

Refit = Callable[[Ints], Sample]
"""Fits the model without the observations that start at these cells."""

_NAMED = 3
"""Units that a warning names, so that it stays one sentence."""
_MOST_REFIT_ERROR = 0.3
"""Of one unit's log density. A larger one rests on a handful of draws."""


def without_observations(graph: Graph, nodes: Ints) -> Graph:
    """It has the same cells. A censored value stays, but with no bounds."""
    is_left_out, observed = graph.store.mask(nodes), observations(graph)
    plates: list[Plate] = []
    for plate in graph.plates:
        gone = is_left_out[plate.cells[:, 0]] & (plate.observed or plate in observed)
        plates += plate.where(~gone)
        for part in plate.where(gone) if plate.censored else ():
            plates.append(replace(part, law=replace(part.law, censoring=None), censored=False))
    return replace(graph, plates=plates)


def criteria_of(
    sample: Sample, units: Units, deviance: Deviance, refit: Refit, most_refits: int
) -> Criteria:
    found, was_refitted = accuracy_of(units, sample), np.zeros(len(units.copies), bool)
    found.pareto_k[binding_columns(units, sample)] = np.inf
    has_gaps = any(
        plate.is_partly_given and not plate.observed for plate in units.structure.observed
    )
    can_refit = not has_gaps and found.is_unreliable.sum() <= most_refits
    for column in np.flatnonzero(found.is_unreliable) if can_refit else ():
        was_refitted[column] = _refit(found, units, int(column), refit)
    arrays = dict(deviance.of_arrays)
    waic_error, loo_error = found.errors()
    fit, waic, loo = (x[units.column] for x in (found.fit, found.waic, found.loo))
    pareto_k = found.pareto_k[units.column]
    names, which = array_sets(units.graph.names, units.nodes, units.unit)
    for k, name in enumerate(names):
        own = _totals(fit[which == k], waic[which == k], loo[which == k])
        arrays[name] = Record(arrays.get(name), **own, units=int((which == k).sum()))
    summary = Record(
        deviance.totals,
        pD_method="var(deviance) / 2",
        summed_in_deviance=deviance.summed,
        **_totals(fit, waic, loo),
        WAIC_mcse=finite(2 * waic_error),
        LOO_mcse=finite(2 * loo_error),
        pareto_k_max=None if np.isnan(pareto_k).all() else finite(np.nanmax(pareto_k)),
        unreliable=int(found.is_unreliable[units.column].sum()),
        refits=int(was_refitted.sum()),
        unit=units.description(),
        units=units.count,
        integrated=units.integrated,
        arrays=arrays,
        warnings=_warnings(found, units, may_refit=not (has_gaps or can_refit)),
    )
    pointwise = {"elpd_loo": loo, "elpd_waic": waic, "p_waic": fit - waic, "pareto_k": pareto_k}
    return Criteria(summary, pointwise, lambda: units.names(np.ones(units.count, bool)))


def _refit(found: Accuracy, units: Units, column: int, refit: Refit) -> bool:
    """Puts in the unit's exact value, if the refit converges and gives a precise one."""
    sample = refit(units.nodes[units.unit == np.argmax(units.column == column)])
    logs = sample.stacked((rows[:, [column]] for rows in units.batches(sample)), 1)[:, :, 0]
    value, error = log_mean_exp(logs)
    if not (error < _MOST_REFIT_ERROR and sample.has_mixed):
        return False
    found.loo[column], found.pareto_k[column] = value, np.nan
    found.refit_variance += float(units.copies[column] * error) ** 2
    return True


def standard_error(values: Floats) -> float | None:
    """Of their sum, had there been other units."""
    return finite(np.sqrt(len(values) * values.var())) if len(values) > 1 else None


@np.errstate(all="ignore")
def _totals(fit: Floats, waic: Floats, loo: Floats) -> dict[str, float | None]:
    totals = {}
    for name, values in (("WAIC", waic), ("LOO", loo)):
        totals[name], totals[f"p_{name}"] = finite(-2 * values.sum()), finite((fit - values).sum())
        totals[f"{name}_se"] = standard_error(2 * values)
    return totals


def _warnings(found: Accuracy, units: Units, may_refit: bool) -> list[str]:
    warnings, is_bad = [], found.is_unreliable[units.column]
    if count := int(is_bad.sum()):
        is_named = np.isin(np.arange(units.count), np.flatnonzero(is_bad)[:_NAMED])
        listed = "; ".join(units.names(is_named)) + ("; ..." if count > _NAMED else "")
        cure = (
            f"; --refits {found.is_unreliable.sum()} makes LOO exact for those" if may_refit else ""
        )
        warnings.append(
            f"WAIC and LOO are unreliable: Pareto k is above {found.highest_k:.2g} for "
            f"{count:,} of {units.count:,} units ({listed}), "
            f"each of which sways the posterior{cure}"
        )
    if barred := ", ".join(filter(None, units.barred)):
        warnings.append(
            f"{barred} could not be summed or integrated out, so WAIC and LOO are conditional on "
            "it, and may miss a difference between models"
        )
    return warnings
