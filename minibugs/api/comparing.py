"""Holds the exact posterior, the Gibbs sampler and the slice sampler against one another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from minibugs.api.model import Model, opened, take_reading
from minibugs.api.options import RunOptions, checked
from minibugs.api.problem import DataSource, ModelSource, seed_or_random
from minibugs.api.result import Result
from minibugs.errors import UsageError
from minibugs.exact.marginals import Marginals
from minibugs.exact.reasons import obstacles
from minibugs.exact.solve import solve
from minibugs.graph.inputs import as_list
from minibugs.results import agreement
from minibugs.results.files import PathLike
from minibugs.results.layout import fitted
from minibugs.results.summary import EXACT, Record, Records, exact_rows, finite
from minibugs.results.text import Report, csv_text, digits_for, figure, table, wrapped
from minibugs.structure.target import informed, target_of

if TYPE_CHECKING:
    from minibugs.results.plots.canvas import Picture

SAMPLERS = ("gibbs", "slice")
_FEWEST_DRAWS = 20
"""Of each chain. Fewer give no estimate of the Monte Carlo error."""
_COLUMNS = ("mean", "sd", "difference", "distance", "agrees")


class Comparison(Report):
    """One model's posterior by each method, and whether they agree.

    `nodes["theta"]` has a record, or None, for each of exact, gibbs and slice.

    A sampler's record has its difference from the exact posterior or, with none, from Gibbs.
    """

    def __init__(
        self, results: dict[str, Result], exact: dict[str, Marginals], reasons: list[str], seed: int
    ) -> None:
        self.results, self.exact, self.reasons, self.seed = results, exact, reasons, seed
        self.notes = list(
            dict.fromkeys(note for result in results.values() for note in result.notes)
        )
        self.problems = [
            f"{method}: {text}" for method, result in results.items() for text in result.problems
        ]
        names = [
            name
            for name, row in results["gibbs"].summary.items()
            if row.method != EXACT and name in results["slice"].summary
        ]
        found = {
            (name, method): self._agreement(name, method)
            for name in names
            for method in SAMPLERS
            if name in exact or method == "slice"
        }
        self.limit = agreement.critical_score(sum(len(each.scores) for each in found.values()))
        self.nodes = Records({name: self._record(name, found) for name in names})
        self.disagreements = [
            name
            for name, row in self.nodes.items()
            if any(row[m].get("agrees") is False for m in SAMPLERS)
        ]

    def _agreement(self, name: str, method: str) -> agreement.Agreement:
        draws = self.results[method][name]
        return (
            agreement.with_exact(draws, self.exact[name])
            if name in self.exact
            else agreement.with_draws(draws, self.results["gibbs"][name])
        )

    def _record(self, name: str, found: dict[tuple[str, str], agreement.Agreement]) -> Record:
        rows: dict[str, Record | None] = {
            EXACT: exact_rows(self.exact[name])[0] if name in self.exact else None
        }
        for method in SAMPLERS:
            row = rows[method] = self.results[method].summary[name]
            if each := found.get((name, method)):
                agrees = all(abs(score) <= self.limit for score in each.scores)
                rows[method] = Record(
                    row, difference=finite(each.difference), distance=each.distance, agrees=agrees
                )
        return Record(rows)

    @property
    def agrees(self) -> bool:
        return not self.disagreements

    @property
    def verdict(self) -> str:
        if self.disagreements:
            return f"The methods disagree about {', '.join(self.disagreements[:8])}."
        return (
            "No disagreement shows, but a sampler has not converged."
            if self.problems
            else "The methods agree, within Monte Carlo error."
        )

    def plot(
        self, path: PathLike | None = None, *, nodes: str | Sequence[str] | None = None
    ) -> Picture:
        """Both samplers' histograms, with the prior, the likelihood and any exact posterior."""
        from minibugs.results.plots.figures import plot

        labelled = {
            f"{method} draws": result.with_draws() for method, result in self.results.items()
        }
        return plot(labelled, "posterior", as_list(nodes), path)

    def to_dict(self) -> dict[str, Any]:
        keys = ("nodes", "agrees", "verdict", "limit", "reasons", "problems", "seed")
        return {key: getattr(self, key) for key in keys}

    def _lines(self) -> list[tuple[str, str, Record]]:
        return [
            (name, method, row)
            for name, rows in self.nodes.items()
            for method, row in rows.items()
            if row
        ]

    def to_csv(self) -> str:
        return csv_text(
            ["node", "method", *_COLUMNS],
            ([name, method, *map(row.get, _COLUMNS)] for name, method, row in self._lines()),
        )

    def __str__(self) -> str:
        lines, previous = [], ""
        for name, method, row in self._lines():
            cells = [
                "" if name == previous else name,
                method,
                figure(row.mean, digits_for(row.mean, row.sd)),
                figure(row.sd),
            ]
            if "agrees" in row:
                difference = "-" if row.difference is None else f"{row.difference:+.1f}"
                cells += [
                    difference,
                    f"{row.distance:.3f}",
                    "agrees" if row.agrees else "DISAGREES",
                ]
            lines.append([*cells, row.posterior or ""] if len(cells) == 4 else cells)
            previous = name
        legend = (
            "diff/MCSE is the difference of the means in Monte Carlo standard errors; distance is "
            "the largest gap between the cdfs. A verdict tests the mean and seven quantiles, and "
            f"allows {self.limit:.1f} standard errors."
        )
        header = ["node", "method", "mean", "sd", "diff/MCSE", "distance", "verdict"]
        reasons = "\n".join(map(wrapped, self.reasons))
        rows = fitted(table(header, lines, left=2), (row for _, _, row in self._lines()))
        return "\n\n".join(filter(None, [rows, reasons, wrapped(legend, hanging=""), self.verdict]))


def compare(model: ModelSource | Model, data: DataSource = None, **options: Any) -> Comparison:
    """Takes the options of `run` that concern reading, monitors and sampling."""
    loaded = opened(model, take_reading(options))
    seed = seed_or_random(options.pop("seed", None))
    settings = checked(cast(RunOptions, options)).settings
    if "method" in options or (settings.draws or math.inf) / settings.thin < _FEWEST_DRAWS:
        raise UsageError(
            f"compare runs every method, and needs {_FEWEST_DRAWS} draws or more of each chain"
        )
    if options.get("save_fit") is not None:
        raise UsageError("compare makes several fits, and cannot save them in one file")
    loaded = loaded if data is None else loaded.with_data(data)
    results = {}
    for k, method in enumerate(SAMPLERS):
        own = {"log_likelihood": False, **options, "method": method, "seed": seed + k}
        results[method] = loaded.run(**(own | {"plan": "auto"} if method == "slice" else own))
        if results[method].interrupted:
            raise KeyboardInterrupt
    graph, cells = results["gibbs"].graph, results["gibbs"].cells
    solution = solve(graph, cells)
    each = solution.of_each(cells)
    exact = dict(zip(graph.names.elements(np.array([*each], int)), each.values(), strict=True))
    target = target_of(graph, informed(graph, cells))
    reasons = [
        f"{graph.names.listing(own)} has no closed form, because {words}."
        for own, words in obstacles(graph, target, np.setdiff1d(target.unknowns(), solution.solved))
    ]
    if reasons:
        reasons.append("So the two samplers are compared.")
    return Comparison(results, exact, reasons, seed)
