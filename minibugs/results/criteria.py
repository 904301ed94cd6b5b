"""The criteria that judge one model, and several models side by side."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from minibugs.algebra.indexing import Floats
from minibugs.results.paper import Cells, Tabular
from minibugs.results.summary import Record
from minibugs.results.text import Report, csv_text, figure, table, wrapped

Unit = Literal["auto", "group", "conditional"]
UNITS = ("auto", "group", "conditional")


def to_error(x: float | None, error: float | None, most: int = 2) -> str:
    """With no more decimals than its Monte Carlo error leaves meaningful."""
    if x is None:
        return "-"
    places = most if not error else min(most, max(0, -math.floor(math.log10(error))))
    return f"{x:z.{places}f}"


def criteria_lines(found: Record) -> list[str]:
    rows = []
    for title, key, penalty in (
        ("LOO", "LOO", "p_LOO"),
        ("WAIC", "WAIC", "p_WAIC"),
        ("DIC, plug-in pD", "DIC_plugin", "pD_plugin"),
        ("DIC, variance pD", "DIC", "pD"),
    ):
        error = found[f"{key}_mcse"]
        numbers = (to_error(found.get(each), error) for each in (key, f"{key}_se", penalty))
        rows.append([title, *numbers, to_error(error, 0)])
    lines = [table(["criterion", "value", "se", "penalty", "MCSE"], rows), ""]
    if len(arrays := found.arrays) > 1:
        keys = "LOO", "p_LOO", "WAIC", "p_WAIC", "DIC_plugin", "pD_plugin"
        rows = [[name, *(to_error(own.get(k), 0.1) for k in keys)] for name, own in arrays.items()]
        lines += [table(["array", *keys[:4], "DIC, plug-in", "pD"], rows), ""]
    lines.append(wrapped(f"LOO and WAIC predict {found.unit}. {_diagnosis(found)}"))
    if round(found.pD_plugin or 0, 2) < 0:
        lines.append("The plug-in pD is negative: the posterior means are not a typical point.")
    error = found.DIC_plugin_mcse or found.DIC_mcse
    words = [f"The mean deviance is {to_error(found.mean_deviance, error)}"]
    if summed := found.summed_in_deviance:
        words.append(f"with {', '.join(summed)} summed out")
    if held := [name for name in found.integrated if name not in summed]:
        words.append(f"conditional on {', '.join(held)}")
    return [*lines, wrapped(", ".join(words) + ".")]


def _diagnosis(found: Record) -> str:
    words = (
        [] if found.pareto_k_max is None else [f"The largest Pareto k is {found.pareto_k_max:.2f}."]
    )
    if found.unreliable:
        words.append(
            f"It is too large for {found.unreliable:,} of them, so neither can be trusted."
        )
    if found.refits:
        words.append(f"LOO rests on {found.refits} exact refit{'s' if found.refits > 1 else ''}.")
    return " ".join(words)


@dataclass(eq=False, repr=False)
class Criteria(Report):
    """LOO, WAIC and DIC. All three are on the scale of the deviance, so lower is better."""

    summary: Record
    """What `criteria` holds in the JSON of a run."""
    pointwise: dict[str, Floats]
    """elpd_loo, elpd_waic, p_waic and pareto_k, with a number for each unit."""
    _names: Callable[[], list[str]]
    notes: list[str] = field(default_factory=list)

    @property
    def units(self) -> list[str]:
        """The observations in each."""
        return self._names()

    @property
    def warnings(self) -> list[str]:
        return list(self.summary.warnings)

    def to_dict(self) -> dict[str, Any]:
        return {**self.summary, "pointwise": {"unit": self.units, **self.pointwise}}

    def __str__(self) -> str:
        return "\n".join(criteria_lines(self.summary))


@dataclass(eq=False, repr=False)
class ModelComparison(Tabular):
    """Models from the best to the worst by LOO."""

    models: list[Record]
    """For each: model, its criteria, and their differences from the first's, such as LOO_diff."""
    problems: list[str]
    """Reasons not to trust a model's draws."""
    warnings: list[str]
    """Reasons not to trust its criteria."""
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"models": self.models, "problems": self.problems, "warnings": self.warnings}

    def to_csv(self) -> str:
        keys = [key for key, x in self.models[0].items() if not isinstance(x, list | dict)]
        return csv_text(keys, ([row[key] for key in keys] for row in self.models))

    def paper_cells(self) -> Cells:
        columns = {
            "LOO": "LOO",
            "diff": "LOO_diff",
            "se of diff": "LOO_diff_se",
            "p_LOO": "p_LOO",
            "WAIC": "WAIC",
            "DIC, plug-in": "DIC_plugin",
            "pD": "pD_plugin",
        }
        rows = [
            [row.model, *(to_error(row[k], 0.1) for k in columns.values())] for row in self.models
        ]
        return ["model", *columns], rows

    def __str__(self) -> str:
        errors = [
            row[f"{key}_mcse"] or 0 for row in self.models for key in ("LOO", "WAIC", "DIC_plugin")
        ]
        lines = [table(*self.paper_cells()), ""]
        lines += [wrapped(f"{row.model} predicts {row.unit}.") for row in self.models]
        lines.append(f"Lower is better. No Monte Carlo error is above {figure(max(errors), 2)}.")
        return "\n".join(lines)
