"""The marginal likelihoods of some models, and their Bayes factor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from minibugs.results.criteria import to_error
from minibugs.results.paper import Cells, Tabular
from minibugs.results.summary import EXACT, Record, finite
from minibugs.results.text import figure, table, wrapped


@dataclass(repr=False)
class Evidences(Tabular):
    """A comparison of models by their marginal likelihoods."""

    models: list[Record]
    """For each: model, log_marginal_likelihood, its mcse and method, and the model's probability
    from equal prior odds."""
    problems: list[str]
    """Reasons not to trust the estimates."""
    notes: list[str]
    seed: int | None
    """None if all are exact."""

    @property
    def log_bayes_factor(self) -> float | None:
        """Of the first model against the second."""
        logs = [row.log_marginal_likelihood for row in self.models[:2]]
        return logs[0] - logs[1] if len(logs) > 1 and None not in logs else None

    @property
    def log_bayes_factor_mcse(self) -> float | None:
        errors = [row.mcse for row in self.models[:2]]
        return math.hypot(*errors) if len(errors) > 1 and None not in errors else None

    @property
    def bayes_factor(self) -> float | None:
        log = self.log_bayes_factor
        return None if log is None else math.exp(log) if log < 709 else math.inf

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": self.models,
            "bayes_factor": finite(self.bayes_factor),
            "log_bayes_factor": self.log_bayes_factor,
            "log_bayes_factor_mcse": self.log_bayes_factor_mcse,
            "problems": self.problems,
            "seed": self.seed,
        }

    def paper_cells(self) -> Cells:
        header, rows = ["model", "log marginal likelihood", "probability"], []
        for row in self.models:
            log = row.log_marginal_likelihood
            shown = figure(log, 6) if row.method == EXACT else to_error(log, row.mcse, most=3)
            rows.append(
                [row.model, shown, figure(row.probability), figure(row.mcse, 2), row.method]
            )
        if self.seed is None:
            return header, [row[: len(header)] for row in rows]
        return [*header, "MCSE", "method"], rows

    def __str__(self) -> str:
        text, error = table(*self.paper_cells()), self.log_bayes_factor_mcse
        if self.bayes_factor is None:
            return text
        first, second = (row.model for row in self.models[:2])
        log, digits = figure(self.log_bayes_factor), 3 if error else 4
        if error:
            log = f"{to_error(self.log_bayes_factor, error, most=3)}, MCSE {figure(error, 2)}"
        factor = f"{figure(self.bayes_factor, digits)} (log {log})"
        return f"{text}\n\n" + wrapped(
            f"The Bayes factor for {first} against {second} is {factor}."
        )
