"""Marginal likelihoods and Bayes factors: exact where they can be, and estimated elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Unpack

import numpy as np

from minibugs.algebra.indexing import NO_CELLS
from minibugs.api.candidates import Candidate, named, notes_of, problems_of
from minibugs.api.marginal_likelihood import LARGE_ERROR, Found, estimated
from minibugs.api.options import Request, checked
from minibugs.api.problem import DataSource, Problem, Reading, require_choice
from minibugs.api.same_data import matching_cells
from minibugs.assessment.bridge import Estimate
from minibugs.assessment.normalised import log_prior_total
from minibugs.catalog.continuous import LOG_LIKELIHOOD
from minibugs.exact.solve import solve
from minibugs.mcmc.options import Progress
from minibugs.results.evidences import Evidences
from minibugs.results.summary import Record, finite_record

METHODS = ("auto", "bridge", "tempering")


def evidence(
    *models: Candidate | Mapping[str, Candidate],
    data: DataSource = None,
    method: str = "auto",
    seed: int | None = None,
    max_time: float | None = None,
    progress: Callable[[Progress], None] | None = None,
    **reading: Unpack[Reading],
) -> Evidences:
    """Of models with proper priors, or of their results or saved fits.

    One that has no closed form is sampled anew, for at most `max_time` seconds.
    """
    require_choice("the method", method, METHODS)
    request = checked({"seed": seed, "max_time": max_time, "progress": progress})
    candidates = named(models, reading)
    names, problems = list(candidates), problems_of(candidates, data, request.seed)
    totals = [log_prior_total(p.graph, name) for p, name in zip(problems, names, strict=True)]
    matching_cells(problems, names, "marginal likelihoods")
    found = [_found(problem, request, method) for problem in problems]
    logs = np.array([each.estimate.log for each in found]) - totals
    with np.errstate(invalid="ignore"):
        chances = np.exp(logs - np.logaddexp.reduce(logs))
    rows, troubles = [], []
    for name, log, chance, ((_, error), how, own) in zip(names, logs, chances, found, strict=True):
        numbers = {"log_marginal_likelihood": log, "probability": chance, "mcse": error}
        rows.append(Record(model=name, **finite_record(numbers), method=how))
        troubles += [f"{name}: {text}" for text in [*own, *_imprecision(error)]]
    notes = notes_of(names, [list(problem.inputs.notes) for problem in problems])
    if any(plate.distribution is LOG_LIKELIHOOD for p in problems for plate in p.graph.plates):
        notes.append("a dloglik counts as it is written, so it must have all its constants")
    is_sampled = any(row.method != "exact" for row in rows)
    return Evidences(rows, troubles, notes, request.seed if is_sampled else None)


def _found(problem: Problem, request: Request, method: str) -> Found:
    log = solve(problem.graph.copy(), NO_CELLS).log_evidence if method == "auto" else None
    return (
        estimated(problem, request, method)
        if log is None
        else Found(Estimate(log, 0.0), "exact", [])
    )


def _imprecision(error: float) -> list[str]:
    if error <= LARGE_ERROR:
        return []
    size = f"{error:.2g} or more" if math.isfinite(error) else "not known"
    return [f"the error of the log marginal likelihood is {size}; compare such models by LOO"]
