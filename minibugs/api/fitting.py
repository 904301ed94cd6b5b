"""The pipeline of a run, from a model with its data to a result."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from minibugs.algebra.indexing import join
from minibugs.api.problem import (
    DataSource,
    Problem,
    require_choice,
    require_count,
    require_function,
    require_known,
)
from minibugs.errors import ModelError, UsageError
from minibugs.exact.reasons import obstacles
from minibugs.exact.solution import Solution
from minibugs.exact.solve import solve
from minibugs.exact.statements import exact_probability
from minibugs.graph.initial_values import Given
from minibugs.graph.inputs import as_list
from minibugs.graph.model import Graph
from minibugs.graph.monitors import Monitors, resolve_monitors, statement
from minibugs.limits import MAX_CHAINS
from minibugs.results.posterior import Posterior
from minibugs.results.result import Result
from minibugs.sampling.settings import Progress, Settings, Strategy
from minibugs.structure.target import informed, target_of

if TYPE_CHECKING:
    from minibugs.sampling.session import Session

METHODS = ("auto", "exact", "gibbs", "slice")
PLANS = ("auto", *(str(strategy) for strategy in Strategy if strategy is not Strategy.SLICE))
_FEW_UNKNOWNS = 2000


class SamplingOptions(TypedDict, total=False):
    plan: str
    chains: int
    burnin: int | None
    draws: int | None
    thin: int
    seed: int | None
    max_time: float
    progress: Callable[[Progress], None] | None


class RunOptions(SamplingOptions, total=False):
    """The keyword arguments of `run`. Each is the command-line option of the same name."""

    inits: DataSource
    monitor: str | Sequence[str] | None
    method: Literal["auto", "exact", "gibbs", "slice"]
    prob: str | Sequence[str] | None
    prior: bool
    dic: bool
    log_likelihood: bool | None
    """Whether to keep every unknown that the likelihood needs. By default, if they are few."""


def settings_of(options: RunOptions, thorough: bool = True) -> Settings:
    require_known(options, RunOptions.__annotations__)
    method, plan = options.get("method", "auto"), options.get("plan", "auto")
    require_choice("the method", method, METHODS)
    require_choice("the plan", plan, PLANS)
    for flag in ("prior", "dic", "log_likelihood"):
        require_choice(flag, options.get(flag), (None, True, False))
    if plan != "auto" and method in ("exact", "slice"):
        raise UsageError(f"the method {method} has no plan to choose", hint="leave out one of them")
    require_function("progress", options.get("progress"))
    require_count("the number of chains", options.get("chains"), 1, MAX_CHAINS)
    require_count("the burn-in", options.get("burnin"), 0)
    require_count("the number of draws", options.get("draws"), 1)
    require_count("the thinning", options.get("thin"), 1, options.get("draws") or 1e9)
    if not options.get("max_time", 1) > 0:
        raise UsageError(f"the time limit must be above 0 seconds, not {options['max_time']}")
    strategy = Strategy.SLICE if method == "slice" else None if plan == "auto" else Strategy(plan)
    chosen: dict[str, Any] = {
        key: options.get(key)
        for key in ("chains", "burnin", "draws", "thin", "max_time")
        if key in options
    }
    return Settings(**chosen, strategy=strategy, thorough=thorough)


@dataclass(frozen=True)
class _Question:
    """What a run asks of a graph, with whatever is known of the answer before sampling."""

    monitors: Monitors
    statements: dict[str, int]
    solution: Solution
    probabilities: dict[str, float]


def fit(
    problem: Problem, options: RunOptions, seed: int, started: float, thorough: bool = True
) -> Result:
    """Exact where that is proven, and sampled elsewhere. `started` is when reading began."""
    settings, method = settings_of(options, thorough), options.get("method", "auto")
    problem = problem.prior if options.get("prior") else problem
    notes = list(problem.inputs.notes)
    graph, inits = problem.graph, problem.initial_values(options.get("inits"), notes)
    ready = time.perf_counter()
    key = (
        tuple(as_list(options.get("monitor"))),
        tuple(as_list(options.get("prob"))),
        method in ("auto", "exact"),
    )
    if key not in problem.cache:
        problem.cache[key] = _ask(graph, *key)
    asked: _Question = problem.cache[key]
    keep_all = options.get("dic") or options.get("log_likelihood")
    sample = partial(_sample, problem, settings, inits, keep_all, options.get("progress"))
    posterior = Posterior(
        graph, asked.monitors, asked.statements, asked.solution, asked.probabilities,
        method, seed, sample, problem.inputs.codings, notes,
    )  # fmt: skip
    if method == "exact":
        _require_closed_form(posterior)
    if len(posterior.judged):
        posterior.compile_seconds = time.perf_counter() - started
    else:
        posterior.compile_seconds, posterior.exact_seconds = (
            ready - started,
            time.perf_counter() - ready,
        )
    return Result(posterior, bool(options.get("dic")))


def _ask(graph: Graph, monitor: Sequence[str], prob: Sequence[str], exactly: bool) -> _Question:
    monitors = resolve_monitors(graph, monitor)
    truths = {text: statement(graph, text) for text in prob}
    cells = {text: int(graph.store.allocate(1)[0]) for text in truths}
    for text, truth in truths.items():
        graph.store.assign(np.array([cells[text]]), truth)
    wanted = join([monitors.cells, np.array(list(cells.values()), int)])
    solution = solve(graph, wanted) if exactly else Solution()
    probabilities = {}
    for text, truth in truths.items():
        value = exact_probability(solution, truth)
        for _, marginal in solution.of(np.array([cells[text]])) if value is None else []:
            value = float(marginal.moments()[0][0])
        if value is not None:
            probabilities[text] = value
    return _Question(monitors, cells, solution, probabilities)


def _require_closed_form(posterior: Posterior) -> None:
    """Functions of exact nodes may still come from independent draws."""
    graph, open_cells = posterior.graph, posterior.shown[posterior.judged]
    if not len(open_cells):
        return
    target = target_of(graph, informed(graph, open_cells))
    needed, unknowns = graph.flow().upstream(graph.store.mask(open_cells)), target.unknowns()
    unsolved = np.setdiff1d(unknowns[needed[unknowns]], posterior.solution.solved)
    for cells, words in obstacles(graph, target, unsolved)[:1]:
        raise ModelError(
            f"{graph.names.listing(cells)} has no closed form, because {words}",
            graph.span(int(cells[0])),
            "leave out --method exact, so that it is sampled",
        )


def _sample(
    problem: Problem,
    settings: Settings,
    inits: Sequence[Given],
    keep_all: bool | None,
    progress: Callable[[Progress], None] | None,
    posterior: Posterior,
) -> Session:
    from minibugs.sampling.compiler import Compiler
    from minibugs.sampling.session import Session

    hidden = (
        posterior.shown[:0]
        if keep_all is False
        else np.setdiff1d(posterior.informed, posterior.shown)
    )
    if keep_all is None and not _is_small(len(hidden) + len(posterior.shown), settings):
        hidden = hidden[:0]
    key = posterior.shown.tobytes(), hidden.tobytes()
    if key not in problem.cache:
        problem.cache[key] = Compiler(posterior.graph, posterior.shown, hidden)

    def new_session() -> Session:
        seed = np.random.SeedSequence(posterior.seed)
        return Session(problem.cache[key], posterior.watch(), settings, seed, progress)

    if problem.precedent and (session := new_session()).run_from(problem.precedent):
        return session
    session = new_session()
    session.run(inits)
    return session


def _is_small(width: int, settings: Settings) -> bool:
    draws = settings.chains * (settings.draws or 0) // settings.thin
    return width <= _FEW_UNKNOWNS and width * draws <= 10_000_000
