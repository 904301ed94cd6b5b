"""The result of a run: its posterior, and the means to ask more of it."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from minibugs.algebra.indexing import Floats, Ints
from minibugs.algebra.store import Kind
from minibugs.api.estimates import Estimates
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import draw_more, fit, revive
from minibugs.api.options import CriteriaOptions, RunOptions, checked
from minibugs.api.problem import (
    DataSource,
    Problem,
    as_texts,
    require_choice,
    require_count,
    require_known,
)
from minibugs.assessment.prior_notes import prior_notes
from minibugs.errors import NoLikelihood, UsageError
from minibugs.graph.inputs import as_list
from minibugs.graph.model import Graph
from minibugs.graph.monitors import in_shape, resolve_monitors
from minibugs.mcmc.options import Event
from minibugs.results.files import PathLike, replacing, write_pieces, write_text
from minibugs.results.fit import Fit
from minibugs.results.posterior import Posterior
from minibugs.results.state import named_arrays, r_dump, state_paths
from minibugs.results.summary import Record
from minibugs.syntax.tree import Program

if TYPE_CHECKING:
    from minibugs.api.assessing import Assessor
    from minibugs.api.predicting import Prediction
    from minibugs.assessment.predictive_checks import Statistic
    from minibugs.results.checks import PredictiveCheck, Sensitivity
    from minibugs.results.columns import Columns
    from minibugs.results.criteria import Criteria, Unit


class Result(Estimates):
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
        posterior.notes += prior_notes(posterior, self._last_values_of)

    def _last_values_of(self, cells: Ints) -> Floats:
        from minibugs.assessment.sample import Sample

        draws = self._draws.last_states()
        return Sample(self.graph, self.problem.compiler, draws, self.seed).values(cells)[:, 0]

    @property
    def data(self) -> Posterior:
        """All that is known so far, as plain data."""
        is_due = self._fitting.request.dic and self._posterior.criteria is None and self.has_draws
        if is_due and self.assessor.has_observations:
            try:
                criteria = self.criteria
                self._posterior.criteria = criteria
            except NoLikelihood as error:
                if (note := f"no LOO, WAIC or DIC: {error.message}") not in self._posterior.notes:
                    self._posterior.notes = [*self._posterior.notes, note]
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
    def probabilities(self) -> dict[str, Record]:
        return self._posterior.probabilities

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
    def is_of_fixed_length(self) -> bool:
        """Whether the run was given its number of draws, and so was not bound to converge."""
        return self._fitting.request.settings.draws is not None

    @property
    def problem(self) -> Problem:
        return self._fitting.problem

    @property
    def program(self) -> Program:
        return self.problem.program

    def _resolved(self, text: str) -> tuple[Graph, Ints]:
        """The cells of a node or an expression, in a graph that has them."""
        if text in self.graph.names.cells:
            return self.graph, self.graph.names.cells[text]
        graph = self.graph.copy()
        try:
            cells = resolve_monitors(graph, [text], self._posterior.labels).cells
        except UsageError as error:
            raise KeyError("; ".join(filter(None, [error.message, error.hint]))) from None
        return graph, in_shape(graph.names, cells)

    def __getitem__(self, text: str) -> Floats:
        """The draws of any node or expression, such as `a[Cook]` or `exp(10 * b)`.

        If the unknowns were too many to keep, only those of what was monitored.
        """
        from minibugs.api.questions import with_cells

        (graph, cells), posterior = self._resolved(text), self.with_draws()
        draws = before = self._draws
        try:
            if (
                (draws.columns(graph.store, cells) < 0) & (graph.store.kind[cells] > Kind.INPUT)
            ).any():
                draws = with_cells(self.assessor.recorded, graph, cells.ravel())
        except UsageError:
            if not (draws.columns(graph.store, cells) >= 0).any():
                raise KeyError(f"{text} was not monitored; pass monitor=[{text!r}]") from None
        if len((kept := draws.below(self.graph.store.size)).cells) > len(before.cells):
            posterior.draws = kept
            self.__dict__.pop("assessor", None)
        return draws.of(graph, cells)

    def summarise(
        self,
        monitor: str | Sequence[str] | None = None,
        *,
        prob: str | Sequence[str] | None = None,
        **criteria: Unpack[CriteriaOptions],
    ) -> Result:
        """The result that other monitors and statements would have given, from the same draws.

        What is not given stays as it was.
        """
        from minibugs.api.questions import answered
        from minibugs.api.saved_fit import detached

        require_known(criteria, CriteriaOptions.__annotations__)
        fitting, given = self._fitting, {"monitor": monitor, "prob": prob, **criteria}
        asked = checked(cast(RunOptions, given))
        changes = {key: getattr(asked, key) for key, x in given.items() if as_list(x)}
        request = replace(fitting.request, **changes, save_fit=None)
        closed = self.problem.answer(request.monitor, request.prob, request.allows_exact)
        draws = self._posterior.draws
        if closed is not fitting.closed and (draws is not None or len(closed.open_cells)):
            draws = answered(self.assessor, closed)
        fitting = detached(self._fitting, request, closed)
        return Result(fitting, fitting.posterior(draws))

    def predict(
        self,
        data: DataSource = None,
        *,
        monitor: str | Sequence[str] | None = None,
        prior: bool = False,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Prediction:
        """The outcomes for new rows of data or, with none, replicates of the observations.

        `monitor` names other arrays to predict, such as a mean. `draws` limits their number.
        """
        from minibugs.api.predicting import predict

        require_choice("prior", prior, (True, False))
        require_count("the number of draws", draws, 1)
        require_count("the seed", seed, 0, 2**64)
        return predict(self.assessor, data, as_texts("monitor", monitor), prior, draws, seed)

    def predictive_check(
        self,
        statistics: Statistic | Sequence[Statistic] | Mapping[str, Statistic] | None = None,
        *,
        node: str | None = None,
    ) -> PredictiveCheck:
        """Observed against replicated data, with a p-value for each statistic.

        A statistic is an expression, such as `"max(y)"`, or a function of the observed `node`.
        """
        return self.assessor.predictive_check(statistics, node)

    def prior_sensitivity(self) -> Sensitivity:
        """Which of the monitored quantities lean on the priors, by power-scaling."""
        return self.assessor.sensitivity

    @cached_property
    def assessor(self) -> Assessor:
        """What answers the questions that need all the unknowns."""
        from minibugs.api.assessing import Assessor

        posterior = self.with_draws()
        return Assessor(self._fitting, posterior)

    def posterior(self, name: str) -> Any:
        """An exact marginal posterior, as a frozen distribution of scipy.stats."""
        cells = np.atleast_1d(self._resolved(name)[1])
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

    def to_arviz(
        self, *, log_likelihood: bool | None = None, predictive: bool | None = None
    ) -> Any:
        """The posterior, the observed data, the log likelihood, and the predictive and prior draws.

        By default the last two are left out if the unknowns were not kept, or if they would be
        huge. ArviZ 1 is given a DataTree, and earlier versions an InferenceData.
        """
        from minibugs.results.exports import to_arviz

        pointwise = self.assessor.exported_log_likelihood(log_likelihood)
        others = self.assessor.exported_predictions(predictive, pointwise.thin if pointwise else 1)
        return to_arviz(self.with_draws(), pointwise, others)

    def _showing(self, nodes: Sequence[str]) -> Posterior:
        posterior = self.with_draws()
        cells = (
            resolve_monitors(self.graph.copy(), nodes, posterior.labels).cells
            if nodes
            else self.cells
        )
        return posterior if np.isin(cells, self.cells).all() else self.summarise(nodes).with_draws()

    def _columns(self) -> tuple[Columns, Columns]:
        from minibugs.results.columns import Columns

        columns = Columns(self.graph, self.problem.inputs.columns)
        return columns, columns

    def write_report(self, path: PathLike, shown: Posterior | None = None) -> None:
        """One HTML page with the diagnostics, the summary, plots, checks and the model.

        `shown` is what `table` gives, if the usual columns are not wanted.
        """
        from minibugs.results.page import page

        draws = self._draws
        write_text(path, page(self.assessor.with_checks(replace(shown or self.data, draws=draws))))

    def write_draws(self, path: PathLike, *, log_likelihood: bool = False) -> None:
        """As NetCDF if the name ends in .nc, and as CSV if in .csv."""
        from minibugs.results.exports import write_draws

        write_draws(self.with_draws(), path, self.assessor.exported_log_likelihood(log_likelihood))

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
