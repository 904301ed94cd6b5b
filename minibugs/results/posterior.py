"""A posterior in two parts: the closed forms, and a sampler for whatever they leave."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.algebra.store import Kind
from minibugs.exact.solution import Solution
from minibugs.graph.model import Graph
from minibugs.graph.monitors import Monitors
from minibugs.results.summary import (
    EXACT,
    Record,
    Records,
    exact_rows,
    finite,
    fixed_row,
    sampled_rows,
)
from minibugs.sampling import convergence
from minibugs.sampling.convergence import ESS_GOAL, Watch
from minibugs.structure.target import has_parents, informed

if TYPE_CHECKING:
    from minibugs.sampling.session import Session

_LIGHT_TAILED = ("dnorm", "dlnorm", "dgamma", "dexp", "dchisqr", "dweib", "dpois", "dwish")
"""Fixed priors that give their posteriors a mean."""


@dataclass(eq=False)
class Posterior:
    graph: Graph
    monitors: Monitors
    statements: Mapping[str, int]
    """The cell that holds the truth of each statement."""
    solution: Solution
    exact_probabilities: Mapping[str, float]
    method: str
    seed: int
    sample: Callable[[Posterior], Session]
    codings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    earlier_notes: Sequence[str] = ()
    compile_seconds: float = 0.0
    exact_seconds: float = 0.0
    session: Session | None = None

    @cached_property
    def shown(self) -> Ints:
        """The cells that a draw starts with."""
        cells = join([self.monitors.cells, np.array(list(self.statements.values()), int)])
        return np.compress(self.graph.store.kind[cells] != Kind.FIXED, cells)

    @cached_property
    def judged(self) -> Ints:
        """The places in a draw of the cells that have no closed form."""
        settled = [
            cell for text, cell in self.statements.items() if text in self.exact_probabilities
        ]
        is_input = self.graph.store.kind[self.shown] == Kind.INPUT
        return np.flatnonzero(
            ~self.solution.covers(self.shown) & ~np.isin(self.shown, settled) & ~is_input
        )

    @cached_property
    def informed(self) -> Ints:
        cells = self.graph.unknowns()
        return cells[informed(self.graph, cells[:0])[cells]]

    def name_of(self, place: int) -> str:
        cell = int(self.shown[self.judged[place]])
        return next(
            (f'"{text}"' for text, own in self.statements.items() if own == cell),
            self.graph.names.element(cell),
        )

    def watch(self) -> Watch:
        """A constant is suspect if it could well be another number, and no sibling varies."""
        store, cells = self.graph.store, self.shown[self.judged]
        suspect = (store.is_whole(cells) & (store.low[cells] < store.high[cells])) | (
            store.kind[cells] == Kind.UNKNOWN
        )
        family = np.where(
            np.isin(cells, list(self.statements.values())),
            -cells,
            self.graph.names.array_numbers(cells),
        )
        light = [
            p
            for p in self.graph.unknown_plates
            if p.distribution.name in _LIGHT_TAILED and not has_parents(p)
        ]
        has_mean = np.isin(cells, self.graph.unknowns(light)) | (
            np.isfinite(store.low[cells]) & np.isfinite(store.high[cells])
        )
        return Watch(self.judged, self.name_of, suspect, family, has_mean)

    def sampled(self) -> Session:
        """Samples, unless that has been done."""
        if self.session is None:
            start = time.perf_counter()
            self.session = self.sample(self)
            self.compile_seconds += time.perf_counter() - start - self.session.seconds
        return self.session

    @property
    def sample_seconds(self) -> float:
        return self.exact_seconds + (self.session.seconds if self.session else 0.0)

    def _columns(self, cells: Ints) -> Ints:
        recorded = self.sampled().chains.sampler.monitored
        column = np.full(self.graph.store.size, -1)
        column[recorded] = np.arange(len(recorded))
        return column[cells]

    def is_recorded(self, cells: Ints) -> Mask:
        store = self.graph.store
        is_data = (store.kind[cells] == Kind.FIXED).all() or np.isin(cells, self.monitors.cells)
        return np.asarray((self._columns(cells) >= 0) | is_data)

    def draws_of(self, cells: Ints) -> Floats:
        draws, store, columns = self.sampled().draws, self.graph.store, self._columns(cells)
        if columns.size and columns.min() >= 0:
            return np.take(draws, columns, axis=2)
        result = np.empty(draws.shape[:2] + cells.shape)
        result[:] = np.where(store.kind[cells] == Kind.FIXED, store.low[cells], np.nan)
        result[:, :, columns >= 0] = draws[:, :, columns[columns >= 0]]
        return result

    def _sampled_rows(self) -> dict[int, Record]:
        if not len(self.judged):
            return {}
        session, cells, store = self.sampled(), self.shown[self.judged], self.graph.store
        if not session.draws.shape[1]:
            return {}
        discrete = np.flatnonzero(store.is_whole(cells) & (store.kind[cells] == Kind.UNKNOWN))
        counts = {int(k): session.draws[:, :, self.judged[k]] for k in discrete}
        method = (
            self.method
            if self.method in ("gibbs", "slice")
            else "simulated"
            if session.is_independent
            else "gibbs"
        )
        return dict(
            zip(
                cells.tolist(),
                sampled_rows(method, session.judged().diagnostics, counts),
                strict=True,
            )
        )

    def summary(self) -> Records:
        cells, store = self.monitors.cells, self.graph.store
        rows = self._rows = self._sampled_rows()
        for places, marginals in self.solution.of(cells):
            rows.update(zip(cells[places].tolist(), exact_rows(marginals), strict=True))
        for cell in cells[store.kind[cells] == Kind.FIXED].tolist():
            rows[cell] = fixed_row(float(store.low[cell]))
        named = zip(self.graph.names.elements(cells), cells.tolist(), strict=True)
        return Records({name: rows[cell] for name, cell in named if cell in rows})

    def probabilities(self) -> dict[str, Record]:
        found = {}
        for text, cell in self.statements.items():
            if text in self.exact_probabilities:
                found[text] = Record(value=self.exact_probabilities[text], method=EXACT, mcse=None)
            elif row := self._rows.get(cell):
                found[text] = Record(value=row.mean, method=row.method, mcse=finite(row.mcse))
        return found

    def problems(self) -> list[str]:
        if not len(self.judged):
            return []
        session = self.sampled()
        if not session.draws.shape[1]:
            return ["the run ended during the burn-in, before any draw"]
        verdict, watch, draws = session.judged(), session.watch, session.draws
        problems = convergence.mixing_problems(
            verdict, draws, watch, ESS_GOAL if session.runs_to_convergence else 100
        )
        problems += convergence.constant_problems(verdict, draws, watch)
        problems += convergence.tail_problems(verdict, watch)
        if session.runaways:
            problems.insert(
                0,
                f"the arguments of {session.runaways} ran off to infinity, "
                "so the posterior is probably improper; replace dflat() by a proper prior",
            )
        if session.has_divergences:
            problems.append(
                f"{session.trace.divergences:.1%} of the trajectories diverged, "
                "so part of the posterior may be missed"
            )
        if (
            session.runs_to_convergence
            and not verdict.has_mixed
            and session.crew.must_stop
            and not session.crew.interrupted
        ):
            problems.append(
                f"the time limit of {session.settings.max_time:g} s was reached; "
                "--max-time raises it"
            )
        return problems

    def notes(self) -> list[str]:
        notes = [*self.earlier_notes, *self.graph.notes]
        if session := self.session:
            notes += session.notes
            if session.thin > session.settings.thin:
                notes.append(
                    f"1 draw in {session.thin} was kept, to bound the memory that they take"
                )
        return notes

    def sampling(self) -> Record:
        session = self.sampled()
        chains, draws = session.draws.shape[:2]
        plan = str(session.chains.sampler.plan.strategy)
        return Record(
            chains=chains, burnin=session.burnin, draws=draws, thin=session.thin, plan=plan
        )
