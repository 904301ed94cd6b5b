"""The result of a run: its posterior, and the means to ask more of it."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import draw_more, fit, revive
from minibugs.api.problem import Problem, require_count
from minibugs.errors import UsageError, did_you_mean
from minibugs.graph.inputs import as_list
from minibugs.graph.model import Graph
from minibugs.graph.monitors import observations, resolve_monitors
from minibugs.mcmc.options import Event
from minibugs.results import layout
from minibugs.results.coda import write_coda
from minibugs.results.draws import Draws
from minibugs.results.files import PathLike, replacing, write_pieces, write_text
from minibugs.results.fit import Fit
from minibugs.results.posterior import Posterior
from minibugs.results.state import named_arrays, r_dump, state_paths
from minibugs.results.summary import Record, Records
from minibugs.results.text import Report, html_messages
from minibugs.syntax.tree import Program

if TYPE_CHECKING:
    import pandas

    from minibugs.api.assessing import Assessor
    from minibugs.results.criteria import Criteria, Unit
    from minibugs.results.plots.canvas import Picture
    from minibugs.results.plots.figures import PlotKind


class Result(Report):
    """Posterior summaries, and the draws behind them.

    `result["theta"]` has shape (chain, draw, ...). Where everything is exact, draws are made only
    when they are first asked for.
    """

    def __init__(self, fitting: Fitting, posterior: Posterior) -> None:
        self._fitting = fitting
        self._show(posterior)

    def _show(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self.__dict__.pop("assessor", None)

    @property
    def data(self) -> Posterior:
        """All that is known so far, as plain data."""
        is_due = self._fitting.request.dic and self._posterior.criteria is None and self.has_draws
        if is_due and observations(self.graph):
            criteria = self.criteria
            self._posterior.criteria = criteria
        return self._posterior

    def with_draws(self) -> Posterior:
        """The same, once there are draws."""
        if self._posterior.draws is None:
            before = self._fitting
            self._fitting, posterior = fit(
                before.problem, before.request, time.perf_counter(), True
            )
            seconds = {key: x + self._fitting.seconds[key] for key, x in before.seconds.items()}
            self._fitting.seconds, self._fitting.notes = seconds, before.notes
            self._show(self._fitting.posterior(posterior.draws))
        return self._posterior

    @property
    def _draws(self) -> Draws:
        draws = self.with_draws().draws
        assert draws is not None
        return draws

    @property
    def summary(self) -> Records:
        return self._posterior.summary

    @property
    def probabilities(self) -> dict[str, Record]:
        return self._posterior.probabilities

    @property
    def problems(self) -> list[str]:
        """Reasons not to trust the draws."""
        return self._posterior.problems

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def notes(self) -> list[str]:  # type: ignore[override]
        return self._posterior.notes

    @property
    def events(self) -> list[Event]:
        """What the run did, in order: its search, pilots, switches of plan, restarts and draws."""
        return [] if self._posterior.draws is None else list(self._posterior.draws.events)

    @property
    def log_marginal_likelihood(self) -> float | None:
        return self._posterior.log_marginal_likelihood

    @property
    def seed(self) -> int:
        return self._posterior.seed

    @property
    def seconds(self) -> Record:
        return self._posterior.seconds

    @property
    def interrupted(self) -> bool:
        return self._posterior.interrupted

    @property
    def ran_out_of_time(self) -> bool:
        return self._posterior.draws is not None and self._posterior.draws.ran_out_of_time

    @property
    def has_draws(self) -> bool:
        """False only if the run was stopped during its burn-in."""
        return self._posterior.has_draws

    @property
    def problem(self) -> Problem:
        return self._fitting.problem

    @property
    def program(self) -> Program:
        return self.problem.program

    @property
    def graph(self) -> Graph:
        return self._posterior.graph

    @property
    def cells(self) -> Ints:
        """The graph's cell for each row of the summary."""
        return self._posterior.cells

    @property
    def codings(self) -> layout.Codings:
        return self._posterior.codings

    @property
    def names(self) -> list[str]:
        """The arrays of which something is monitored."""
        return list(dict.fromkeys(name.partition("[")[0] for name in self.summary))

    @property
    def iterations(self) -> range:
        """The sweep at which each draw was kept, numbered as JAGS does."""
        return self._draws.iterations

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return name in self.summary or name in self.names

    def _cells(self, name: str) -> Ints:
        arrays = self.graph.names.cells
        if name in arrays:
            return arrays[name]
        try:
            return resolve_monitors(self.graph, [name]).cells.squeeze()
        except UsageError:
            message = f"the model has no node {name}; {did_you_mean(name, arrays)}"
            raise KeyError(message.rstrip("; ")) from None

    def __getitem__(self, name: str) -> Floats:
        """Any node's draws. If the unknowns were too many to keep, only the monitored ones'."""
        cells, posterior = self._cells(name), self.with_draws()
        varying = np.isin(self.graph.store.kind[cells], (Kind.UNKNOWN, Kind.COMPUTED))
        if len(missing := np.unique(cells[varying & ~posterior.is_recorded(cells)])):
            try:
                more = self.assessor.recorded.with_unknowns(missing)
                self._show(replace(posterior, draws=self._draws.with_more(*more)))
                posterior = self._posterior
            except UsageError:
                if not posterior.is_recorded(cells).any():
                    raise KeyError(f"{name} was not monitored; pass monitor=[{name!r}]") from None
        return posterior.draws_of(cells)

    @cached_property
    def assessor(self) -> Assessor:
        """What answers the questions that need all the unknowns."""
        from minibugs.api.assessing import Assessor

        posterior = self.with_draws()
        return Assessor(self._fitting, posterior)

    def draws_of(self, cells: Ints) -> Floats:
        """For cells of the graph, an array of shape (chain, draw, ...)."""
        return self.with_draws().draws_of(cells)

    def posterior(self, name: str) -> Any:
        """An exact marginal posterior, as a frozen distribution of scipy.stats."""
        cells = np.atleast_1d(self._cells(name))
        if cells.size != 1:
            raise KeyError(f"{name} is an array: name one element")
        if not (found := self._posterior.closed.solution.of(cells.ravel())):
            raise KeyError(f"{name} has no exact posterior in this run")
        return found[0][1].frozen(0)

    def extend(self, draws: int | None = None) -> Result:
        """Samples so many more sweeps of each chain, or until they converge, and summarises all."""
        require_count("the number of draws", draws, 1)
        earlier, fitting = self._draws, self._fitting
        if fitting.is_superseded:
            hint = "sample from the chains again"
            raise UsageError("the chains have moved on since these draws", hint=hint)
        if fitting.run is None:
            revive(fitting, earlier)
        self._show(draw_more(fitting, draws))
        return self

    def refine_criteria(self) -> Result:
        """Samples on until the Monte Carlo error of DIC is small, as far as that is cheap."""
        sweeps = self.assessor.sweeps_for_criteria() if self.has_draws else 0
        return self.extend(sweeps) if sweeps else self

    def save(self, path: PathLike) -> None:
        """The model, data, draws and chains, as `minibugs.load` opens them."""
        from minibugs.api.saved_fit import save_fit

        save_fit(path, self._fitting, self._posterior.draws)

    @property
    def criteria(self) -> Record:
        """LOO, WAIC and DIC, with their parts and errors."""
        return self.information_criteria().summary

    def information_criteria(self, unit: Unit | None = None, refits: int | None = None) -> Criteria:
        """The same as a report, with each unit's share. The defaults are those of the run.

        If `refits` units or fewer have a Pareto k that is too high, each is left out in a new fit.
        """
        return self.assessor.criteria(unit, refits)

    def log_likelihood(self, unit: Unit | None = None) -> dict[str, Floats]:
        """For each observed array, the log likelihoods of its units: (chain, draw, unit)."""
        return self.assessor.log_likelihoods(unit)

    def to_pandas(self, *, summary: bool = False) -> pandas.DataFrame:
        """The draws, with a row for each chain and iteration; or else the summary."""
        from minibugs.results.exports import to_pandas

        return to_pandas(self._posterior if summary else self.with_draws(), summary)

    def to_arviz(self, *, log_likelihood: bool | None = None) -> Any:
        """The posterior, the observed data and the pointwise log likelihood.

        By default the last is left out if its unknowns were not kept, or if it would be huge.
        ArviZ 1 is given a DataTree, and earlier versions an InferenceData.
        """
        from minibugs.results.exports import to_arviz

        return to_arviz(self.with_draws(), self.assessor.exported_log_likelihood(log_likelihood))

    def plot(
        self,
        path: PathLike | None = None,
        *,
        kind: PlotKind = "posterior",
        nodes: str | Sequence[str] | None = None,
    ) -> Picture:
        """A matplotlib figure, which is also saved if a PNG, SVG or PDF file is named."""
        from minibugs.results.plots.figures import plot

        return plot({"posterior draws": self.with_draws()}, kind, as_list(nodes), path)

    def write_report(self, path: PathLike) -> None:
        """One HTML page with the diagnostics, the summary, plots and the model."""
        from minibugs.results.page import page

        self.with_draws()
        write_text(path, page(self.data))

    def write_draws(self, path: PathLike, *, log_likelihood: bool = False) -> None:
        """As NetCDF if the name ends in .nc, and as CSV if in .csv."""
        from minibugs.results.exports import write_draws

        write_draws(self.with_draws(), path, self.assessor.exported_log_likelihood(log_likelihood))

    def write_coda(self, stem: PathLike) -> None:
        cells = np.sort(self.cells)
        draws, names = self.draws_of(cells), self.graph.names.elements(cells)
        write_coda(stem, [(name, self.iterations, draws[:, :, k]) for k, name in enumerate(names)])

    def last_values(self) -> list[dict[str, Floats]]:
        """Each chain's state, in a form that `inits=` takes."""
        return [named_arrays(self.graph, cells, values) for cells, values, _ in self._draws.states]

    def save_state(self, stem: PathLike) -> None:
        states = self.last_values()
        with replacing(state_paths(stem, len(states))) as paths:
            for path, state in zip(paths, states, strict=True):
                write_pieces(path, r_dump(state))

    def detached(self, keep_draws: bool = True) -> Fit:
        """The summary and draws alone, which is also what pickling gives."""
        arrays = self.graph.names.cells
        draws = {name: self.draws_of(arrays[name]) for name in self.names} if keep_draws else {}
        known = self.summary, self.probabilities, self.log_marginal_likelihood, self.data.criteria
        return Fit(self.seed, *known, self.problems, self.notes, draws)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.detached(),)

    def to_dict(self) -> dict[str, Any]:
        return self.data.to_dict()

    def to_csv(self) -> str:
        return self.data.to_csv()

    def __str__(self) -> str:
        return str(self.data)

    def _repr_html_(self) -> str:
        from minibugs.results.page import summary_html

        messages = html_messages("warning", self.problems) + html_messages("note", self.notes)
        return messages + summary_html(self.data)
