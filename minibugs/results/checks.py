"""Checks of a fitted model: against its replicates of the data, and of its priors' influence."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from minibugs.algebra.indexing import Floats
from minibugs.results.files import PathLike
from minibugs.results.paper import Cells, Tabular
from minibugs.results.replicated import Replicated
from minibugs.results.summary import Record, Records
from minibugs.results.text import figure, table, wrapped

if TYPE_CHECKING:
    from minibugs.results.plots.canvas import Picture

EXTREME = 0.025
"""A tail probability below which a statistic is marked."""
_MOST_SHOWN = 12
"""The most sensitive quantities are printed. The JSON has them all."""


@dataclass(eq=False, repr=False)
class PredictiveCheck(Tabular):
    """A posterior predictive check: statistics of the data beside those of their replicates."""

    statistics: Records
    """For each: observed, the mean, q2.5 and q97.5 of its replicates, p_value, p_lower and mcse."""
    draws: dict[str, Floats]
    """Each statistic of the observed and of the replicated data, of shape (2, draw)."""
    arrays: dict[str, Replicated]
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"statistics": self.statistics}

    def paper_cells(self) -> Cells:
        rows = [
            [
                name,
                *(figure(row[key]) for key in ("observed", "mean", "q2.5", "q97.5")),
                _chance(row.p_value),
            ]
            for name, row in self.statistics.items()
        ]
        return ["statistic", "observed", "replicated", "2.5%", "97.5%", "p-value"], rows

    def __str__(self) -> str:
        extreme = [
            name
            for name, row in self.statistics.items()
            if row.p_value is not None and min(row.p_value, row.p_lower) < EXTREME
        ]
        verdict = f"The model seldom reproduces {', '.join(extreme)}." if extreme else ""
        meaning = "A p-value is the share of replicates that are at least as large as the observed."
        return f"{table(*self.paper_cells())}\n\n{wrapped(f'{meaning} {verdict}')}"

    def plot(self, path: PathLike | None = None) -> Picture:
        """Observed against replicated data and statistics. It is also saved if a file is named."""
        from minibugs.results.plots.replicates import plot_check

        return plot_check(self.arrays, self.draws, self.statistics).finish([], path)


def _chance(p: float | None) -> str:
    return "-" if p is None else f"{p:.3f}"


@dataclass(eq=False, repr=False)
class Sensitivity(Tabular):
    """How far each posterior moves when the priors, or the likelihood, count a little more."""

    quantities: Records
    """For each: prior, likelihood, label, diagnosis, and prior_of, whose prior matters most."""
    notes: list[str] = field(default_factory=list)

    @property
    def sensitive(self) -> list[str]:
        """The quantities that lean on the priors."""
        return [name for name, row in self.quantities.items() if row.diagnosis]

    def to_dict(self) -> dict[str, Any]:
        return {"quantities": self.quantities, "sensitive": self.sensitive}

    def _most_sensitive(self) -> list[Record]:
        return sorted(self.quantities.values(), key=lambda row: -row.prior)[:_MOST_SHOWN]

    def paper_cells(self) -> Cells:
        rows = [
            [row.label, f"{row.prior:.3f}", f"{row.likelihood:.3f}", *_cause(row)]
            for row in self._most_sensitive()
        ]
        return ["node", "prior", "likelihood", "prior of", "diagnosis"], rows

    def __str__(self) -> str:
        count, names = len(self.sensitive), [r.label for r in self._most_sensitive() if r.diagnosis]
        more = f" and {count - len(names):,} more" if count > len(names) else ""
        verdict = (
            f"These lean on the priors: {', '.join(names)}{more}."
            if names
            else "Nothing leans on the priors."
        )
        return f"{table(*self.paper_cells())}\n\n{wrapped(verdict)}"


def _cause(row: Record) -> list[str]:
    return [row.prior_of, row.diagnosis] if row.diagnosis else ["-", "-"]
