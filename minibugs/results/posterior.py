"""A posterior as plain data: closed forms, draws and their summary. Writers and plots take it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask
from minibugs.algebra.store import Kind
from minibugs.exact.answers import ClosedForms
from minibugs.graph.model import Graph
from minibugs.results import layout
from minibugs.results.criteria import criteria_lines
from minibugs.results.draws import Draws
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
from minibugs.results.text import Report, csv_text, figure, wrapped


@dataclass(eq=False, repr=False)
class Posterior(Report):
    closed: ClosedForms
    draws: Draws | None
    """None where everything is exact, until draws are asked for."""
    method: str
    """As it was asked for."""
    seed: int
    codings: layout.Codings
    notes: list[str]
    seconds: Record
    criteria: Record | None = None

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

    def _columns(self, cells: Ints) -> Ints:
        """Of the draws, with -1 for a cell that has none."""
        assert self.draws is not None
        column = np.full(self.graph.store.size, -1)
        column[self.draws.cells] = np.arange(len(self.draws.cells))
        return column[cells]

    def is_recorded(self, cells: Ints) -> Mask:
        return np.asarray(self._columns(cells) >= 0)

    def draws_of(self, cells: Ints) -> Floats:
        """Of shape (chain, draw, ...). Data hold their values, and what was not recorded NaN."""
        assert self.draws is not None
        values, store, columns = self.draws.values, self.graph.store, self._columns(cells)
        if columns.size and columns.min() >= 0:
            return np.take(values, columns, axis=2)
        result = np.empty(values.shape[:2] + cells.shape)
        result[:] = np.where(store.kind[cells] == Kind.FIXED, store.low[cells], np.nan)
        result[:, :, columns >= 0] = values[:, :, columns[columns >= 0]]
        return result

    @cached_property
    def _sampled_rows(self) -> dict[int, Record]:
        draws, cells, store = self.draws, self.closed.open_cells, self.graph.store
        if draws is None or draws.diagnostics is None:
            return {}
        discrete = np.flatnonzero(store.is_whole(cells) & (store.kind[cells] == Kind.UNKNOWN))
        columns = self._columns(cells)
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
        for cell in cells[store.kind[cells] == Kind.FIXED].tolist():
            rows[cell] = fixed_row(float(store.low[cell]))
        named = zip(self.graph.names.elements(cells), cells.tolist(), strict=True)
        return Records({name: rows[cell] for name, cell in named if cell in rows})

    @cached_property
    def probabilities(self) -> dict[str, Record]:
        found = {}
        for text, cell in self.closed.query.statements.items():
            if (value := self.closed.probabilities.get(text)) is not None:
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
        keys = ("method", "posterior", *NUMBERS)
        rows = [[name, *(row[key] for key in keys)] for name, row in self.summary.items()]
        for text, row in self.probabilities.items():
            known = {"method": row.method, "mean": row.value, "mcse": row.mcse}
            rows.append([f"P({text})", *map(known.get, keys)])
        return csv_text(["node", *keys], rows)

    def __str__(self) -> str:
        table = [layout.summary_table(self.summary)] if self.summary else []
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
