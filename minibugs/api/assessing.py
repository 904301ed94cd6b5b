"""Joins a fit to what `assessment` can find from its draws, and keeps what has been found."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import fit
from minibugs.api.problem import Problem, require_choice, require_count
from minibugs.assessment.criteria import criteria_of, without_observations
from minibugs.assessment.deviance import Deviance
from minibugs.assessment.judging import lasting_problems
from minibugs.assessment.observables import Likelihoods, observables
from minibugs.assessment.prediction import from_prior, replicated
from minibugs.assessment.predictive_checks import Statistic, predictive_check
from minibugs.assessment.replicates import add_replicates, replicable
from minibugs.assessment.sample import Sample
from minibugs.assessment.sensitivity import sensitivity_of
from minibugs.assessment.units import Units
from minibugs.errors import ModelError, NoLikelihood, UsageError
from minibugs.graph.inputs import as_list
from minibugs.graph.model import Graph
from minibugs.graph.observations import observations
from minibugs.limits import MAX_STORED_VALUES
from minibugs.results.checks import PredictiveCheck, Sensitivity
from minibugs.results.criteria import UNITS, Criteria, Unit
from minibugs.results.exports import CellValues
from minibugs.results.posterior import Posterior

_DIC_ERROR, _DIC_ERROR_OF_PENALTY = 0.5, 0.01
"""The goal for the Monte Carlo error of DIC: so many points, or this share of a large pD."""
_REFINING_WORK, _MOST_LENGTHENING = 3e10, 3
"""For that goal the draws may take ten seconds of one core, or this many times their first work."""
_MOST_EXPORTED = 10_000_000
"""Replicated values that ArviZ is given unasked."""


class Assessor:
    """A fit with draws, and all that has been asked of it that needs its unknowns."""

    def __init__(self, fitting: Fitting, posterior: Posterior) -> None:
        assert posterior.draws is not None
        if not posterior.has_draws:
            raise UsageError("the run ended before any draw", hint="resume it, or run it again")
        self.fitting, self.problem, self.posterior = fitting, fitting.problem, posterior
        self.recorded = Sample(
            posterior.graph, self.problem.compiler, posterior.draws, posterior.seed
        )
        self._units: dict[tuple[str, bytes], Units] = {}
        self._criteria: dict[tuple[Units, int], Criteria] = {}

    @cached_property
    def sample(self) -> Sample:
        """The recorded draws or, if the run kept too few of its unknowns, those of another run."""
        if self.recorded.is_complete:
            return self.recorded
        warnings.warn(
            "the run did not keep its many unknowns, so it is repeated; "
            "log_likelihood=True or --dic keeps them",
            stacklevel=2,
        )
        return self._sampled(self.problem).on(self.posterior.graph)

    @cached_property
    def _likelihoods(self) -> Likelihoods:
        return Likelihoods(self.posterior.graph)

    @cached_property
    def _scored(self) -> Sample:
        """The sample, on a graph in which every observation has a likelihood."""
        return self.sample.on(self._likelihoods.graph)

    @cached_property
    def problems(self) -> list[str]:
        """Reasons not to trust anything that is found from the draws."""
        return lasting_problems(self.recorded.draws, self.posterior.closed)

    def _sampled(self, problem: Problem) -> Sample:
        """A new run with this fit's options, which keeps all the unknowns."""
        request = replace(self.fitting.request, inits=None, save_fit=None, log_likelihood=True)
        settings = replace(request.settings, progress=None)
        method = "auto" if request.method == "exact" else request.method
        request = replace(request, settings=settings, method=method)
        posterior = fit(problem, request, time.perf_counter(), with_draws=True)[1]
        assert posterior.draws is not None
        if posterior.interrupted:
            raise KeyboardInterrupt
        return Sample(posterior.graph, problem.compiler, posterior.draws, request.seed)

    def _refit(self, nodes: Ints) -> Sample:
        problem = replace(self.problem)
        problem.graph = without_observations(self.problem.graph, nodes)
        return self._sampled(problem)

    def _ungiven(self, arrays: Collection[str]) -> Graph | None:
        """The graph with no data for these arrays, or None if the model needs them."""
        values = self.problem.inputs.evidence.values
        try:
            gaps = {name: x * np.nan if name in arrays else x for name, x in values.items()}
            return self.problem.with_evidence(values=gaps).graph
        except ModelError:
            return None

    def units(self, unit: Unit | None = None, given: Ints | None = None) -> Units:
        require_choice("the unit", unit, (None, *UNITS))
        unit = unit or self.fitting.request.unit
        if (key := (unit, b"" if given is None else given.tobytes())) not in self._units:
            units = Units(self._scored, unit, self._ungiven, given)
            self._likelihoods.require_summed_out(units.grouping.latent)
            self._units[key] = units
        return self._units[key]

    @cached_property
    def deviance(self) -> Deviance:
        return Deviance(self._scored)

    @property
    def has_observations(self) -> bool:
        return bool(observations(self.posterior.graph) or observables(self.posterior.graph))

    def criteria(
        self, unit: Unit | None, refits: int | None, given: Ints | None = None
    ) -> Criteria:
        require_count("the number of refits", refits, 0)
        if not self.has_observations:
            raise UsageError("the model has no observations, and so no LOO, WAIC or DIC")
        key = self.units(unit, given), self.fitting.request.refits if refits is None else refits
        if key not in self._criteria:
            self._criteria[key] = criteria_of(
                self._scored, key[0], self.deviance, self._refit, key[1]
            )
        return self._criteria[key]

    def sweeps_for_criteria(self) -> int:
        """How many more of each chain make the error of DIC small, as far as they are cheap."""
        run, draws = self.fitting.run, self.recorded.draws
        if run is None or self.problems or draws.interrupted or not self.has_observations:
            return 0
        try:
            found, trace = self.deviance.totals, run.reported.trace
        except NoLikelihood:
            return 0
        assert trace is not None
        goal = max(_DIC_ERROR, _DIC_ERROR_OF_PENALTY * (found.pD or 0))
        if (excess := (found.DIC_mcse or 0) / goal) <= 1:
            return 0
        work = trace.work + self.deviance.cost * self.recorded.size
        affordable = max(_REFINING_WORK / work, _MOST_LENGTHENING)
        seconds_left = run.settings.time_limit - sum(self.fitting.seconds.values())
        growth = min(self.fitting.growth_for(excess, seconds_left), affordable)
        return draws.sweeps_to_grow(growth) if growth > 1 else 0

    def log_likelihoods(self, unit: Unit | None) -> dict[str, Floats]:
        if not self.has_observations:
            return {}
        units, names = self.units(unit), self.posterior.graph.names
        values = units.values(self.sample)
        return {name: values[:, :, own] for name, own in names.by_array(units.firsts)}

    def exported_log_likelihood(self, wanted: bool | None) -> CellValues | None:
        """With None, they are included if that is possible without thinning."""
        if wanted is False or not self.has_observations:
            return None
        if not self.recorded.is_complete:
            if wanted:
                raise UsageError(
                    "not all the unknowns were kept", hint="run with log_likelihood=True"
                )
            return None
        try:
            units = self.units()
        except NoLikelihood:
            if wanted:
                raise
            return None
        if (thin := math.ceil(self.sample.size * units.count / MAX_STORED_VALUES)) > 1:
            if not wanted:
                return None
            warning = f"1 draw in {thin} is exported, to bound the size of the log likelihoods"
            warnings.warn(warning, stacklevel=3)
        return CellValues(units.firsts, units.values(self.sample.every(thin)), thin)

    def exported_predictions(self, wanted: bool | None, thin: int) -> dict[str, CellValues]:
        """ArviZ's groups. With None, those that can be drawn, and are not large."""
        if wanted is False or not (wanted or self.recorded.is_complete):
            return {}
        sample, graph, found = self.sample.every(thin), self.posterior.graph.copy(), {}
        with nullcontext() if wanted else suppress(ModelError):
            cells, monitored = replicable(graph), self.posterior.cells
            if sample.size * len(cells) > (MAX_STORED_VALUES if wanted else _MOST_EXPORTED):
                hint = "predict() gives fewer draws of them"
                raise ModelError("the replicates of the observations are too many", hint=hint)
            arrays = add_replicates(graph, cells)
            copies = join(
                own[np.isin(graph.names.cells[name], cells)] for name, own in arrays.items()
            )
            cells = join(
                own[np.isin(own, cells)] for own in map(graph.names.cells.__getitem__, arrays)
            )
            found["posterior_predictive"] = CellValues(
                cells, replicated(sample, graph.copy(), copies)
            )
            with suppress(ModelError):  # an improper prior has no draws
                prior = from_prior(graph, join([monitored, copies]), sample.shape, sample.seed)
                found["prior"] = CellValues(monitored, prior[:, :, : len(monitored)])
                found["prior_predictive"] = CellValues(cells, prior[:, :, len(monitored) :])
        return found

    def predictive_check(
        self,
        statistics: Statistic | Sequence[Statistic] | Mapping[str, Statistic] | None,
        node: str | None,
    ) -> PredictiveCheck:
        if not isinstance(statistics, Mapping):
            statistics, listed = {}, as_list(statistics)
            for k, each in enumerate(listed, 1):
                name = each if isinstance(each, str) else getattr(each, "__name__", "")
                is_plain = isinstance(each, str) or (name.isidentifier() and name not in statistics)
                statistics[name if is_plain else f"statistic {k}"] = each
        for each in statistics.values():
            if not (isinstance(each, str) or callable(each)):
                raise UsageError(f"a statistic is an expression or a function, not {each!r}")
        return predictive_check(
            self.sample, statistics, node, self.posterior.labels, self.posterior.codings
        )

    @cached_property
    def sensitivity(self) -> Sensitivity:
        if not self.has_observations:
            raise UsageError("the model has no observations, so its posterior is its prior")
        return sensitivity_of(
            self._scored, self.deviance, self.posterior.cells, self.posterior.labels
        )

    def with_checks(self, shown: Posterior) -> Posterior:
        """With the usual predictive checks and the prior sensitivity, if they need no new run."""
        if not (self.has_observations and self.recorded.is_complete):
            return shown
        with suppress(ModelError):
            shown = replace(shown, checks=shown.checks or self.predictive_check(None, None))
        with suppress(NoLikelihood):
            shown = replace(shown, sensitivity=self.sensitivity)
        return shown
