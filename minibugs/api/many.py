"""Fits one model to many data sets, on this machine or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from minibugs.api.batches import Task, batches_of
from minibugs.api.fitting import RunOptions, settings_of
from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Problem, seed_or_random
from minibugs.diagnostics import usable_cores
from minibugs.errors import MinibugsError, UsageError
from minibugs.extras import require_extra
from minibugs.graph.inputs import as_list
from minibugs.results.fit import Fit
from minibugs.results.result import Result

_WORTH_PROCESSES = 100
_LARGEST_BATCH = 25


class Fits(list[Fit]):
    """A fit for each data set, in their order."""

    @property
    def failures(self) -> dict[int, Exception]:
        """The errors, by the place of their data sets."""
        return {k: fit.error for k, fit in enumerate(self) if fit.error is not None}

    def to_pandas(self) -> Any:
        """The summaries, with a row for each data set and node."""
        require_extra("pandas", "to_pandas()")
        import pandas

        rows = [
            {"dataset": k, "node": name, **row}
            for k, fit in enumerate(self)
            for name, row in fit.summary.items()
        ]
        return pandas.DataFrame(rows).set_index(["dataset", "node"]) if rows else pandas.DataFrame()

    def __repr__(self) -> str:
        unconverged = sum(bool(fit.problems) for fit in self)
        return f"{len(self):,} fits: {len(self.failures):,} failed, {unconverged:,} not converged"


@contextmanager
def _executor_for(executor: Any, count: int) -> Iterator[Executor | None]:
    if executor is not None:
        yield executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    elif count < _WORTH_PROCESSES or usable_cores() == 1:
        yield None
    else:
        # Unlike multiprocessing, loky neither forks threads nor runs the caller's script again.
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(usable_cores(), env={"OPENBLAS_NUM_THREADS": "1"})
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def run_all(
    model: Model,
    datasets: Iterable[tuple[DataSource, Any]],
    finish: Callable[[Result, Any], Any],
    options: RunOptions,
    executor: Any,
    seed: int,
) -> tuple[list[int], list[Any]]:
    """Each data set's seed, and its outcome: what `finish` makes of its result, or an exception."""
    settings_of(options)
    options = {"log_likelihood": False, **options, "progress": None}
    outcomes: list[Any] = []
    seeds, tasks = [], []
    for number, (data, extra) in enumerate(datasets):
        seeds.append(int(np.random.SeedSequence([seed, number]).generate_state(1)[0]))
        outcomes.append(None)
        try:
            problem = Problem.load(
                model.program, [*as_list(model.data), *as_list(data)], model.reading
            )
            tasks.append(Task(number, problem.inputs, seeds[-1], extra))
        except MinibugsError as error:
            outcomes[-1] = error
    size = int(np.clip(len(tasks) // 32, 1, _LARGEST_BATCH))
    batches = list(batches_of(model.program, model.reading, options, finish, tasks, size))
    with _executor_for(executor, len(tasks)) as pool:
        futures = [pool.submit(batch) for batch in batches] if pool else []
        try:
            for k, batch in enumerate(batches):
                results: Sequence[Any] = (
                    _outcomes(futures[k].result, len(batch.tasks)) if pool else batch()
                )
                for task, outcome in zip(batch.tasks, results, strict=True):
                    outcomes[task.number] = outcome
        finally:
            for future in futures:
                future.cancel()
    return seeds, outcomes


def _outcomes(wait: Callable[[], list[Any]], count: int) -> list[Any]:
    """A worker that is lost for good fails only the data sets that it held."""
    try:
        return wait()
    except Exception as error:
        return [error] * count


def _detached(keep_draws: bool, result: Result, _: object) -> Fit:
    return result.detached(keep_draws)


def fit_many(
    model: ModelSource | Model,
    datasets: Iterable[DataSource],
    *,
    executor: Any = None,
    keep_draws: bool = False,
    **options: Any,
) -> Fits:
    """Fits each data set, added to any data of the `Model` itself, with the options of `run`.

    `executor` is any `concurrent.futures` executor or a Dask client; the default is this machine's
    cores. Each data set's seed follows from `seed` and its place, whatever runs it.
    """
    if isinstance(datasets, str | dict) or not isinstance(datasets, Iterable):
        raise UsageError("give a list of data sets")
    loaded, seed = opened(model, options), seed_or_random(options.pop("seed", None))
    pairs = ((data, None) for data in datasets)
    seeds, outcomes = run_all(
        loaded, pairs, partial(_detached, keep_draws), cast(RunOptions, options), executor, seed
    )
    return Fits(
        each if isinstance(each, Fit) else Fit(own, error=each)
        for own, each in zip(seeds, outcomes, strict=True)
    )
