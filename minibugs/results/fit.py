"""A result without its model and machine code, which can be pickled and sent between processes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from minibugs.algebra.indexing import Floats
from minibugs.results.layout import summary_table
from minibugs.results.summary import Record, Records
from minibugs.results.text import Report


@dataclass(repr=False)
class Fit(Report):
    """The summary of one run or, in `error`, why there is none."""

    seed: int
    summary: Records = field(default_factory=Records)
    probabilities: dict[str, Record] = field(default_factory=dict)
    log_marginal_likelihood: float | None = None
    criteria: Record | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    draws: dict[str, Floats] = field(default_factory=dict)
    error: Exception | None = None

    @property
    def converged(self) -> bool:
        return self.error is None and not self.problems

    def __getitem__(self, name: str) -> Floats:
        if self.error:
            raise self.error
        if name not in self.draws:
            raise KeyError(f"there are no draws of {name}; monitor it, and pass keep_draws=True")
        return self.draws[name]

    def to_dict(self) -> dict[str, Any]:
        keys = (
            "summary",
            "log_marginal_likelihood",
            "probabilities",
            "criteria",
            "converged",
            "problems",
            "seed",
        )
        return {
            **{key: getattr(self, key) for key in keys},
            "error": self.error and str(self.error),
        }

    def __str__(self) -> str:
        return f"error: {self.error}" if self.error else summary_table(self.summary)
