"""A posterior as plain data: closed forms, draws and their summary. Writers and plots take it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask
from minibugs.algebra.store import Kind
from minibugs.exact.answers import ClosedForms
from minibugs.graph.labels import Codings, Labels
from minibugs.graph.model import Graph
from minibugs.results import layout
from minibugs.results.checks import PredictiveCheck, Sensitivity
from minibugs.results.criteria import criteria_lines
from minibugs.results.draws import Draws
from minibugs.results.intervals import Intervals
from minibugs.results.paper import Cells, Tabular
from minibugs.results.summary import (
    EXACT,
    NUMBERS,
    Record,
    Records,
    exact_rows,
    finite,
    fixed_row,
    sampled_rows,
)
from minibugs.results.text import csv_text, figure, wrapped


@dataclass(eq=False, repr=False)
class Posterior(Tabular):
    """All that a fit found: closed forms where there are any, and draws for the rest."""

    closed: ClosedForms
    draws: Draws | None
    """None where everything is exact, until draws are asked for."""
    method: str
    """As it was asked for."""
    seed: int
    codings: Codings
    notes: list[str]
    seconds: Record
    criteria: Record | None = None
    checks: PredictiveCheck | None = None
    sensitivity: Sensitivity | None = None
    intervals: Intervals | None = None
    """Any that were chosen for the table, which the rows of the summary then have too."""

    @property
    def labels(self) -> Labels:
        return self.closed.query.labels

    @property
    def graph(self) -> Graph:
        return self.closed.query.graph

    @property
    def cells(self) -> Ints:
        """The graph's cell for each row of the summary."""
        return self.closed.query.monitors.cells

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the draws."""
        return [] if self.draws is None else list(self.draws.problems)

    @property
    def warnings(self) -> list[str]:
        """Those, and reasons not to trust any criteria."""
        return [*self.problems, *(self.criteria.warnings if self.criteria else ())]

    @property
    def interrupted(self) -> bool:
        return self.draws is not None and self.draws.interrupted

    @property
    def has_draws(self) -> bool:
        """False only if the run was stopped during its burn-in."""
        return self.draws is None or len(self.draws) > 0

    @property
    def log_marginal_likelihood(self) -> float | None:
        return finite(self.closed.solution.log_evidence)

    @property
    def iterations(self) -> range:
        return range(0) if self.draws is None else self.draws.iterations

    def is_recorded(self, cells: Ints) -> Mask:
        assert self.draws is not None
        return np.asarray(self.draws.columns(self.graph.store, cells) >= 0)

    def draws_of(self, cells: Ints) -> Floats:
        """Of shape (chain, draw, ...). Data hold their values, and what was not recorded NaN."""
        assert self.draws is not None
        return self.draws.of(self.graph, cells)

    @cached_property
    def _sampled_rows(self) -> dict[int, Record]:
        draws, cells, store = self.draws, self.closed.open_cells, self.graph.store
        if draws is None or draws.diagnostics is None:
            return {}
        discrete = np.flatnonzero(store.is_whole(cells) & (store.kind[cells] == Kind.UNKNOWN))
        columns = draws.columns(store, cells)
        counts = {int(k): draws.values[:, :, columns[k]] for k in discrete}
        method = "gibbs" if draws.samplers or self.method == "gibbs" else "simulated"
        method = "slice" if self.method == "slice" else method
        samplers = np.full(len(cells), next(iter(draws.samplers), method), object)
        for name, own in reversed(draws.samplers.items()):
            samplers[np.isin(cells, own)] = name
        rows = sampled_rows(method, samplers.tolist(), draws.diagnostics, counts)
        return dict(zip(cells.tolist(), rows, strict=True))

    @cached_property
    def summary(self) -> Records:
        cells, store, rows = self.cells, self.graph.store, dict(self._sampled_rows)
        for places, marginals in self.closed.solution.of(cells):
            rows.update(zip(cells[places].tolist(), exact_rows(marginals), strict=True))
        data = cells[np.isin(store.kind[cells], (Kind.FIXED, Kind.INPUT))]
        rows.update(
            zip(data.tolist(), map(fixed_row, self.graph.data_at(data).tolist()), strict=True)
        )
        if self.intervals is not None:
            rows = {
                cell: Record(rows[cell], **more)
                for cell, more in self._chosen(self.intervals)
                if cell in rows
            }
        named = zip(self.graph.names.elements(cells), cells.tolist(), strict=True)
        found = Records({name: rows[cell] for name, cell in named if cell in rows})
        for name in list(found) if self.labels.axes else ():
            if (label := self.labels.labelled(name)) != name:
                found[name] = Record(found[name], label=label)
        return found

    def _chosen(self, intervals: Intervals) -> Iterator[tuple[int, dict[str, float | None]]]:
        cells, keys = self.cells, intervals.columns
        numbers = np.repeat(self.graph.data_at(cells)[:, None], len(keys), axis=1)
        if self._sampled_rows:
            is_open = np.isin(cells, self.closed.open_cells)
            numbers[is_open] = intervals.of_draws(np.concatenate(self.draws_of(cells[is_open])))
        for places, marginals in self.closed.solution.of(cells):
            numbers[places] = intervals.of_exact(marginals)
        for cell, row in zip(cells.tolist(), numbers.tolist(), strict=True):
            yield cell, dict(zip(keys, map(finite, row), strict=True))

    @property
    def shown_intervals(self) -> Intervals:
        """With the median, if a warning says to rely on that."""
        intervals = self.intervals or Intervals()
        return intervals.with_median() if any("median" in p for p in self.problems) else intervals

    @cached_property
    def probabilities(self) -> dict[str, Record]:
        found = {}
        for text, cell in self.closed.query.statements.items():
            of_data = finite(self.graph.data_at(np.array([cell]))[0])
            if (value := self.closed.probabilities.get(text, of_data)) is not None:
                found[text] = Record(value=value, method=EXACT, sampler=None, mcse=None)
            elif row := self._sampled_rows.get(cell):
                found[text] = Record(
                    value=row.mean, method=row.method, sampler=row.sampler, mcse=row.mcse
                )
        return found

    def to_dict(self) -> dict[str, Any]:
        draws = self.draws
        return {
            "summary": self.summary,
            "log_marginal_likelihood": self.log_marginal_likelihood,
            "probabilities": self.probabilities,
            "criteria": self.criteria,
            "checks": self.checks and self.checks.statistics,
            "sensitivity": self.sensitivity and self.sensitivity.quantities,
            "levels": self.codings,
            "converged": not self.problems,
            "problems": self.problems,
            "sampler": None if draws is None else draws.sampler,
            "sampling": None if draws is None else draws.description(),
            "events": [] if draws is None else [event._asdict() for event in draws.events],
            "seed": self.seed,
            "seconds": self.seconds,
        }

    def to_csv(self) -> str:
        chosen = self.intervals.columns if self.intervals else ()
        keys = [*dict.fromkeys(["method", "posterior", *NUMBERS, *chosen])]
        keys += ["label"] if any("label" in row for row in self.summary.values()) else []
        rows = [[name, *map(row.get, keys)] for name, row in self.summary.items()]
        for text, row in self.probabilities.items():
            known = {"method": row.method, "mean": row.value, "mcse": row.mcse}
            rows.append([f"P({text})", *map(known.get, keys)])
        return csv_text(["node", *keys], rows)

    def paper_cells(self) -> Cells:
        return layout.paper_cells(self.summary, self.probabilities, self.shown_intervals)

    def __str__(self) -> str:
        table = [layout.summary_table(self.summary, self.shown_intervals)] if self.summary else []
        return "\n\n".join([*table, *self.remarks()])

    def remarks(self) -> list[str]:
        """The paragraphs that follow the summary table."""
        monitored = set(self.cells.tolist())
        joint = [
            wrapped(f"{self.graph.names.block(cells)} ~ {name}")
            for cells, name in self.closed.solution.joint_names
            if monitored.issuperset(cells.tolist())
        ]
        sections = [
            [*joint, *layout.state_lines(self.summary, self.codings)],
            layout.probability_lines(self.probabilities),
            criteria_lines(self.criteria) if self.criteria else [],
            *([str(each)] for each in (self.checks, self.sensitivity) if each),
            self._footer(),
        ]
        return ["\n".join(lines) for lines in sections if lines]

    def _footer(self) -> list[str]:
        lines, draws = layout.coding_lines(self.codings), self.draws
        if left_out := ", ".join(self.closed.query.monitors.left_out):
            lines.append(wrapped(f"Left out as too large: {left_out}. Name them with --monitor."))
        if self.log_marginal_likelihood is not None and any(p.observed for p in self.graph.plates):
            lines.append(f"log marginal likelihood: {figure(self.log_marginal_likelihood, 6)}")
        if draws is not None and self._sampled_rows:
            thinned = f", 1 in {draws.thin} kept" if draws.thin > 1 else ""
            samplers = f" by {draws.sampler}" if len(draws.samplers) > 1 else ""
            lines.append(
                f"{len(draws.values)} x {len(draws):,} draws{samplers} after {draws.burnin:,} of "
                f"burn-in{thinned}; seed {self.seed}"
            )
        return lines
