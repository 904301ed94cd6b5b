"""Marginal likelihoods and Bayes factors, where they are exact."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from minibugs.algebra.indexing import Floats, Mask
from minibugs.algebra.store import Kind
from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Problem, Reading
from minibugs.errors import ModelError, UsageError
from minibugs.exact.reasons import obstacles
from minibugs.exact.solve import solve
from minibugs.graph.model import Graph
from minibugs.graph.transformed import data_behind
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
    seen = [_observations(problem) for problem in problems]
    for name, own in zip(names, seen, strict=True):
        _require_same_data((names[0], name), seen[0], own)
    chances = np.exp(logs - np.logaddexp.reduce(logs))
    rows = [
        Record(model=name, log_marginal_likelihood=float(log), probability=float(chance))
        for name, log, chance in zip(names, logs, chances, strict=True)
    ]
    return Evidences(rows, list(dict.fromkeys(note for p in problems for note in p.inputs.notes)))


class _Observed(NamedTuple):
    """What a model observes of one array."""

    node: str
    elements: Floats
    """A line for each: its place in the array, and its value or, if it is censored, its bounds."""
    is_discrete: Mask


def _observations(problem: Problem) -> dict[str, _Observed]:
    """By the data that they come from, which have another name if the model transforms them."""
    graph, store = problem.graph, problem.graph.store
    is_observed, is_discrete = store.mask(), store.mask()
    for plate in graph.plates:
        if plate.is_evidence:
            is_observed[plate.cells] = plate.censored | (store.kind[plate.cells] == Kind.FIXED)
            is_discrete[plate.cells] = plate.law.space.discrete
    found = {}
    for node, array in graph.defined_arrays().items():
        if len(places := np.flatnonzero(is_observed[array.ravel("F")])):
            cells = array.ravel("F")[places]
            sources = data_behind(problem.program, node, problem.inputs.evidence.values)
            key = ", ".join(sorted(sources)) or node
            elements = np.column_stack([places, store.low[cells], store.high[cells]])
            found[node if key in found else key] = _Observed(node, elements, is_discrete[cells])
    return found


def _require_same_data(
    names: tuple[str, str], first: dict[str, _Observed], second: dict[str, _Observed]
) -> None:
    """A ratio of marginal likelihoods means nothing unless both are of the same values."""

    def refusal(
        cause: str, hint: str = "let both give a distribution to the same data"
    ) -> ModelError:
        both = " and ".join(names)
        return ModelError(
            f"the marginal likelihoods of {both} cannot be compared: {cause}", hint=hint
        )

    if first.keys() != second.keys():
        one, other = (", ".join(each) or "nothing" for each in (first, second))
        raise refusal(f"the first observes {one}, and the second {other}")
    for data, a in first.items():
        b = second[data]
        if not np.array_equal(a.elements[:, 0], b.elements[:, 0]):
            counts = f"{len(a.elements)} and {len(b.elements)}"
            raise refusal(f"they observe different elements of {data}, {counts} of them")
        if not np.allclose(a.elements, b.elements, rtol=1e-12, atol=0):
            if {a.node, b.node} == {data}:
                raise refusal(f"they have different values of {data}")
            raise refusal(
                f"they observe {data} on different scales, as {a.node} and {b.node}",
                "transform the data in the same way in both, or use a distribution such as dlnorm",
            )
        if (a.is_discrete != b.is_discrete).any():
            raise refusal(
                f"one gives {data} probabilities, and the other a density",
                "use discrete distributions in both, or continuous ones in both",
            )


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
