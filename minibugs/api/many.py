"""Fits one model to many data sets, on this machine or on a cluster."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, cast

import numpy as np

from minibugs.api.batches import Batch, Task, batches_of
from minibugs.api.model import Model, opened, take_reading
from minibugs.api.options import RunOptions, checked
from minibugs.api.problem import DataSource, ModelSource, Problem, seed_or_random
from minibugs.api.result import Result
from minibugs.blas import ONE_THREAD
from minibugs.diagnostics import usable_cores
from minibugs.errors import MinibugsError, UsageError
from minibugs.extras import require_extra
from minibugs.graph.inputs import as_list
from minibugs.mcmc.options import Progress
from minibugs.results.fit import Fit

_WORTH_PROCESSES = 100
"""Fewer fits do not repay starting worker processes, each of which compiles the model again."""
_LARGEST_BATCH = 25
"""Fits that a worker is sent at once. Larger batches would leave workers idle near the end."""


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


def _import_sampler() -> None:
    for name in ("minibugs.mcmc.phases.drawing", "scipy.special"):
        import_module(name)


class _Feeder(ThreadPoolExecutor):
    """Holds tasks until a pool has room, since loky cannot kill its workers after a `cancel`."""

    def __init__(self, pool: Executor, workers: int) -> None:
        super().__init__(2 * workers)  # a task at work and one ready, for each
        self._pool = pool

    def submit(self, task: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        return super().submit(lambda: self._pool.submit(task, *args, **options).result())


@contextmanager
def _executor_for(executor: Any, count: int) -> Iterator[Executor | None]:
    if executor is not None:
        yield executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    elif count < _WORTH_PROCESSES or usable_cores() == 1:
        yield None
    else:
        # Unlike multiprocessing, loky neither forks threads nor runs the caller's script again.
        from loky import ProcessPoolExecutor

        workers = usable_cores() - 1  # this process works too
        pool = ProcessPoolExecutor(workers, env=ONE_THREAD)
        feeder = _Feeder(pool, workers)
        try:
            for _ in range(workers):  # they start up while the data sets are read
                pool.submit(_import_sampler)
            yield feeder
        finally:
            feeder.shutdown(wait=False, cancel_futures=True)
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
    if options.get("save_fit") is not None:
        raise UsageError("many fits cannot be saved in one file", hint="pass keep_draws=True")
    request = checked({"log_likelihood": False, **options, "progress": None}, one_of_many=True)
    progress, started = options.get("progress"), time.perf_counter()
    pairs = list(datasets)
    seeds = [int(np.random.SeedSequence([seed, k]).generate_state(1)[0]) for k in range(len(pairs))]
    outcomes: list[Any] = [None] * len(pairs)
    with _executor_for(executor, len(pairs)) as pool:
        tasks = []
        for number, (data, extra) in enumerate(pairs):
            try:
                sources = [*as_list(model.data), *as_list(data)]
                problem = Problem.load(model.program, sources, model.reading)
                tasks.append(Task(number, problem.inputs, seeds[number], extra))
            except MinibugsError as error:
                outcomes[number] = error
        size = int(np.clip(len(tasks) // 64, 1, _LARGEST_BATCH))
        batches = list(batches_of(model.program, model.reading, request, finish, tasks, size))
        for done, (batch, results) in enumerate(_outcomes(batches, pool, executor is None), 1):
            for task, outcome in zip(batch.tasks, results, strict=True):
                outcomes[task.number] = outcome
            if progress:
                left = (time.perf_counter() - started) * (len(batches) / done - 1)
                progress(Progress("fitting", done / len(batches), left, None, None))
    return seeds, outcomes


def _outcomes(
    batches: list[Batch], pool: Executor | None, helps: bool
) -> Iterator[tuple[Batch, list[Any]]]:
    """If it helps, this process takes batches from the end, until it meets the workers."""
    futures = [pool.submit(batch) if pool else Future() for batch in batches]
    try:
        while helps and futures and futures[-1].cancel():
            futures.pop()
            yield batches[len(futures)], batches[len(futures)]()
        for batch, future in zip(batches, futures, strict=False):
            try:
                yield batch, future.result()
            except Exception as error:  # a worker lost for good fails only what it held
                yield batch, [error] * len(batch.tasks)
    finally:
        for future in futures:
            future.cancel()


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
    is_one = isinstance(datasets, str | Mapping) or hasattr(datasets, "columns")
    if is_one or not isinstance(datasets, Iterable):
        raise UsageError("give a list of data sets")
    loaded = opened(model, take_reading(options))
    seed = seed_or_random(options.pop("seed", None))
    pairs = ((data, None) for data in datasets)
    seeds, outcomes = run_all(
        loaded, pairs, partial(_detached, keep_draws), cast(RunOptions, options), executor, seed
    )
    return Fits(
        each if isinstance(each, Fit) else Fit(own, error=each)
        for own, each in zip(seeds, outcomes, strict=True)
    )
