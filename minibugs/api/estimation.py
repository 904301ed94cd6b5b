"""Maximum likelihood estimates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Reading, require_count
from minibugs.errors import UsageError
from minibugs.estimate.maximum import maximum_of
from minibugs.estimate.point_estimates import Irregularity
from minibugs.graph.inputs import as_list
from minibugs.graph.labels import Codings
from minibugs.results import layout
from minibugs.results.summary import Record, Records, finite
from minibugs.results.text import Report, csv_text, digits_for, figure, table, wrapped

_FIELDS = ("estimate", "se", "lower", "upper", "method", "status")


class Estimation(Report):
    """`estimates["theta"]` has estimate, se, lower, upper (95%), method and status."""

    def __init__(
        self,
        estimates: Records,
        log_likelihood: float | None,
        kind: str,
        latent: str,
        problems: list[str],
    ) -> None:
        self.estimates, self.log_likelihood, self.kind = estimates, log_likelihood, kind
        self.integrated_out, self.converged = latent, not problems
        self.problems = problems
        """Reasons not to trust the estimates."""
        self.codings: Codings = {}
        self.notes = []

    def __getitem__(self, name: str) -> Record:
        return self.estimates[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            "estimates": self.estimates,
            "log_likelihood": self.log_likelihood,
            "kind": self.kind,
            "integrated_out": self.integrated_out or None,
            "converged": self.converged,
            "problems": self.problems,
            "levels": self.codings,
        }

    def to_csv(self) -> str:
        return csv_text(
            ["node", *_FIELDS],
            ([name, *map(row.get, _FIELDS)] for name, row in self.estimates.items()),
        )

    def __str__(self) -> str:
        rows = []
        for name, row in self.estimates.items():
            digits = digits_for(row.estimate, row.se)
            rest = [figure(row.se), figure(row.lower, digits), figure(row.upper, digits)]
            rows.append(
                [
                    name,
                    row.method,
                    figure(row.estimate, digits),
                    *([row.status] if row.status else rest),
                ]
            )
        lines = [table(["node", "method", self.kind, "se", "2.5%", "97.5%"], rows, left=2), ""]
        lines += layout.coding_lines(self.codings)
        lines += [wrapped(f"integrated out: {self.integrated_out}")] if self.integrated_out else []
        return "\n".join([*lines, f"log likelihood: {figure(self.log_likelihood, 6)}"])


def mle(
    model: ModelSource | Model,
    data: DataSource = None,
    *,
    map: bool = False,
    parameter: str | Sequence[str] | None = None,
    inits: DataSource = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Estimation:
    """Maximises the likelihood or, with `map`, the likelihood times the priors.

    A parameter is a continuous unknown with a fixed prior, or one that `parameter` names. All other
    unknowns are latent, and are integrated out. `seed` decides the search's starting points.
    """
    require_count("the seed", seed, 0, 2**64)
    problem = opened(model, dict(reading)).problem(data, seed)
    graph, notes = problem.graph.copy(), list(problem.inputs.notes)
    for name in as_list(parameter):
        if graph.store.is_whole(graph.unknown_among(graph.names.require(name).ravel())).all():
            raise UsageError(f"{name} is no continuous unknown, so it cannot be a parameter")
    found = maximum_of(graph, map, as_list(parameter), problem.initial_values(inits, notes), seed)
    rows = {}
    for group in found.groups:
        numbers = np.column_stack([group.estimate, group.se, *group.interval(graph.store)])
        for cell, line, status in zip(
            group.cells.tolist(), numbers.tolist(), group.status, strict=True
        ):
            reason = f"{status} ({line[0]:+})" if status is Irregularity.INFINITE else status
            values = [*(finite(x) for x in line), group.method, reason and str(reason)]
            rows[cell] = Record(dict(zip(_FIELDS, values, strict=True)))
    cells = graph.in_model_order(np.array(list(rows), int))
    estimates = Records(
        zip(graph.names.elements(cells), (rows[cell] for cell in cells.tolist()), strict=True)
    )
    kind, latent = "MAP" if map else "MLE", graph.names.listing(found.latent)
    result = Estimation(estimates, finite(found.log_likelihood), kind, latent, found.problems)
    result.notes, result.codings = [*notes, *graph.notes, *found.notes], problem.inputs.codings
    return result
