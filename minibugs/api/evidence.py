"""Marginal likelihoods and Bayes factors, where they are exact."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Reading
from minibugs.api.same_data import matching_cells
from minibugs.errors import ModelError, UsageError
from minibugs.exact.reasons import obstacles
from minibugs.exact.solve import solve
from minibugs.graph.model import Graph
from minibugs.results.summary import Record, finite
from minibugs.results.text import Report, figure, table, wrapped
from minibugs.structure.target import informed, target_of


@dataclass(repr=False)
class Evidences(Report):
    models: list[Record]
    """For each: model, log_marginal_likelihood, and probability from equal prior odds."""
    notes: list[str]

    @property
    def log_bayes_factor(self) -> float | None:
        """Of the first model against the second."""
        logs = [row.log_marginal_likelihood for row in self.models]
        return logs[0] - logs[1] if len(logs) > 1 else None

    @property
    def bayes_factor(self) -> float | None:
        log = self.log_bayes_factor
        return None if log is None else math.exp(log) if log < 709 else math.inf

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": self.models,
            "bayes_factor": finite(self.bayes_factor),
            "log_bayes_factor": self.log_bayes_factor,
        }

    def __str__(self) -> str:
        rows = [
            [row.model, figure(row.log_marginal_likelihood, 6), figure(row.probability)]
            for row in self.models
        ]
        text = table(["model", "log marginal likelihood", "probability"], rows)
        if self.bayes_factor is None:
            return text
        first, second = (row.model for row in self.models[:2])
        factor = f"{figure(self.bayes_factor)} (log {figure(self.log_bayes_factor)})"
        return f"{text}\n\n" + wrapped(
            f"The Bayes factor for {first} against {second} is {factor}."
        )


def evidence(
    *models: ModelSource | Model, data: DataSource = None, **reading: Unpack[Reading]
) -> Evidences:
    """Refuses a model whose marginal likelihood has no closed form."""
    if not models:
        raise UsageError("give one model or more")
    problems = [opened(model, reading).problem(data) for model in models]
    names = [problem.program.source.name for problem in problems]
    logs = np.array(
        [
            _log_evidence(problem.graph.copy(), name)
            for problem, name in zip(problems, names, strict=True)
        ]
    )
    matching_cells(problems, names, "marginal likelihoods")
    chances = np.exp(logs - np.logaddexp.reduce(logs))
    rows = [
        Record(model=name, log_marginal_likelihood=float(log), probability=float(chance))
        for name, log, chance in zip(names, logs, chances, strict=True)
    ]
    return Evidences(rows, list(dict.fromkeys(note for p in problems for note in p.inputs.notes)))


def _log_evidence(graph: Graph, name: str) -> float:
    nothing = graph.unknowns()[:0]
    solution = solve(graph, nothing)
    if solution.log_evidence is not None:
        return solution.log_evidence
    target = target_of(graph, informed(graph, nothing))
    hint = "compare such models by `minibugs run --dic`"
    for cells, words in obstacles(graph, target, np.setdiff1d(target.unknowns(), solution.solved)):
        raise ModelError(
            f"the marginal likelihood of {name} is not exact: "
            f"{graph.names.listing(cells)} has no closed form, because {words}",
            graph.span(int(cells[0])),
            hint,
        )
    raise ModelError(
        f"{name} has an improper prior or a cut, and so no marginal likelihood", hint=hint
    )
