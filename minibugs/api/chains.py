"""Chains that the caller drives."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from minibugs.algebra.indexing import Floats
from minibugs.api.fit_state import Fitting
from minibugs.api.fitting import draw_more, get_ready, work
from minibugs.api.options import ChainOptions, Request, checked
from minibugs.api.problem import DataSource, Problem, require_count
from minibugs.api.result import Result
from minibugs.graph.inputs import as_list
from minibugs.results.state import named_arrays

EXPECTED_SWEEPS = 10_000
"""What the search and the choice of a plan count on, since they cannot know what will be asked."""


class StartOptions(ChainOptions, total=False):
    """The keyword arguments of `Model.start`, which mean what they do in `run`."""

    inits: DataSource
    method: Literal["gibbs", "slice"]


class Chains:
    """Markov chains that are warmed up, and go on only when they are told to.

    Ctrl-C ends the call that is running, and the chains can go on from there.
    """

    def __init__(self, problem: Problem, request: Request, started: float) -> None:
        from minibugs.mcmc.phases.starting import start

        notes, settings = list(problem.inputs.notes), request.settings
        inits = problem.initial_values(request.inits, notes)
        closed = problem.answer((), (), exactly=False)
        self._fitting = self._latest = fitting = Fitting(problem, request, closed, notes)
        self.run = run = fitting.new_run(started)
        start(run, problem.compiler.sampler(settings.strategy), inits)
        fitting.seconds["compile"] = time.perf_counter() - started
        self._get_ready(fitting)

    def _get_ready(self, fitting: Fitting) -> None:
        self._latest.is_superseded, self._latest = True, fitting
        self.run.workers.interrupted, self.run.workers.deadline = False, math.inf
        get_ready(fitting, EXPECTED_SWEEPS)

    def __len__(self) -> int:
        return len(self.run.chains)

    def __repr__(self) -> str:
        model = self._fitting.problem.program.source.name
        return f"{len(self)} chains of {model}, at iteration {self.iteration:,}"

    @property
    def iteration(self) -> int:
        """How many sweeps each chain has made, the warm-up included."""
        return self.run.chains.sweeps

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the last call."""
        return self.run.workers.interrupted

    @property
    def notes(self) -> list[str]:
        return [*self._fitting.notes, *self._fitting.problem.graph.notes, *self.run.notes]

    @property
    def state(self) -> list[dict[str, Floats]]:
        """Each chain's present values, in a form that `inits=` takes.

        What the plan sums or integrates out has no value between draws, and is left out.
        """
        graph = self._fitting.problem.graph
        return [
            named_arrays(graph, cells, values) for cells, values, _ in self.run.attempt.states()
        ]

    def values(self, monitor: str | Sequence[str] | None = None) -> list[dict[str, Floats]]:
        """Each chain's present values of some nodes, or of all the unknowns, with NaN for the other
        elements of their arrays. Those that have no value between draws are drawn."""
        query = self._fitting.problem.answer(tuple(as_list(monitor)), (), exactly=False).query
        cells = query.graph.unknowns() if monitor is None else query.cells
        return [
            named_arrays(query.graph, cells, own) for own in self.run.present(query.graph, cells)
        ]

    def update(self, sweeps: int) -> Chains:
        """Makes so many sweeps of each chain, and records nothing."""
        from minibugs.mcmc.phases.drawing import update

        require_count("the number of sweeps", sweeps, 0)
        self._get_ready(self._fitting)
        work(self._fitting, update(self.run, sweeps))
        return self

    def sample(
        self,
        draws: int | None = None,
        *,
        monitor: str | Sequence[str] | None = None,
        thin: int = 1,
        prob: str | Sequence[str] | None = None,
        dic: bool = False,
        log_likelihood: bool | None = None,
    ) -> Result:
        """Records so many sweeps of each chain or, with None, as many as converging takes."""
        own, problem = self._fitting.request, self._fitting.problem
        asked = checked(
            {
                "draws": draws,
                "monitor": monitor,
                "thin": thin,
                "prob": prob,
                "dic": dic,
                "log_likelihood": log_likelihood,
            }
        )
        settings = replace(own.settings, draws=draws, thin=thin)
        request = replace(asked, settings=settings, seed=own.seed, method=own.method)
        closed = problem.answer(request.monitor, request.prob, exactly=False)
        fitting = replace(self._fitting, request=request, closed=closed, is_superseded=False)
        self._fitting.seconds = dict.fromkeys(fitting.seconds, 0.0)
        self._get_ready(fitting)
        self.run.settings = settings
        self.run.aim_at(fitting.estimands())
        return Result(fitting, draw_more(fitting, draws))
