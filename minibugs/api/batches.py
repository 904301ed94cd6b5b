"""Fits of one model to many data sets, in batches that any worker can run.

Data sets that differ only in values which shape nothing share one graph, in which those values
are inputs. A worker compiles that graph once, and then only writes new inputs into it.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minibugs.algebra.indexing import NO_CELLS
from minibugs.api.fitting import fit, refit
from minibugs.api.options import Request
from minibugs.api.problem import Problem, Reading
from minibugs.api.result import Result
from minibugs.errors import MinibugsError
from minibugs.exact.solve import solve
from minibugs.graph.inputs import Inputs
from minibugs.graph.observations import DEVIANCE
from minibugs.syntax.dependence import names_above, values_read
from minibugs.syntax.tree import Expression, Program, Range, Variable, children, walk

if TYPE_CHECKING:
    from minibugs.mcmc.phases.borrowing import Tuned

_WORTH_SHARING = 3
"""Data sets. Telling whether they can share a graph costs about two fits."""
_MOST_KEPT = 8
"""Shared graphs, in each worker."""
_worker = threading.local()


class Task(NamedTuple):
    """One data set to fit, with its place among all."""

    number: int
    inputs: Inputs
    seed: int
    extra: Any = None


class Shared(NamedTuple):
    """A graph for data sets to share, with any chains that were tuned on it."""

    problem: Problem
    tuned: Tuned | None


@dataclass(frozen=True)
class Batch:
    """Some data sets, and all that a worker needs to fit them."""

    program: Program
    reading: Reading
    request: Request
    finish: Callable[[Result, Any], Any]
    """Makes what is sent back, from a result and its task's `extra`."""
    tasks: Sequence[Task]
    leader: Task
    """The data set that the shared graph is built for and tuned on, by every worker alike."""
    varying: frozenset[str]
    key: str
    """Equal for batches that can share a graph."""

    def __call__(self) -> list[Any]:
        """An outcome for each task. A failure is returned, so that it spoils no other."""
        outcomes = []
        for task in self.tasks:
            try:
                started, request = time.perf_counter(), replace(self.request, seed=task.seed)
                problem, tuned = self._problem(task)
                done = tuned and refit(problem, request, started, tuned)
                result = Result(*(done or fit(problem, request, started)))
                if result.interrupted:
                    raise KeyboardInterrupt
                outcomes.append(self.finish(result, task.extra))
            except Exception as error:
                outcomes.append(error)
        return outcomes

    def _problem(self, task: Task) -> Shared:
        if not self.varying:
            return Shared(Problem(self.program, task.inputs, self.reading, task.seed), None)
        kept: dict[str, Shared] = _worker.__dict__.setdefault("problems", {})
        if self.key not in kept:
            if len(kept) >= _MOST_KEPT:
                del kept[next(iter(kept))]
            kept[self.key] = self._shared()
        shared = kept[self.key].problem
        shared.inputs.codings, shared.inputs.notes = task.inputs.codings, task.inputs.notes
        for name, old in shared.graph.inputs.items():
            shared.graph.inputs[name] = task.inputs.evidence.values[name].reshape(old.shape)
        return kept[self.key]

    def _shared(self) -> Shared:
        from minibugs.mcmc.phases.borrowing import tuning_to_lend

        own, request = Problem(self.program, self.leader.inputs, self.reading), self.request
        shared = own.with_evidence(inputs=self.varying)
        if request.settings.burnin is None and request.settings.draws is None and not request.inits:
            with suppress(MinibugsError):
                fitting, posterior = fit(
                    shared, replace(request, seed=self.leader.seed), time.perf_counter()
                )
                if posterior.interrupted:
                    raise KeyboardInterrupt
                if fitting.run and not posterior.problems:
                    return Shared(shared, tuning_to_lend(fitting.run))
        return Shared(shared, None)


def structural_names(program: Program) -> set[str]:
    """The arrays whose values decide loops, subscripts or bounds, and whatever those come from."""
    relations = [*program.relations, *program.data_relations, *program.constants]
    roots: list[Expression | None] = [r.value for r in program.data_relations]
    roots += [extent for each in program.declarations for extent in children(each)]
    for relation in relations:
        roots += [loop.over for loop in relation.loops]
        for part in (relation.target, *relation.expressions()):
            if isinstance(part, Variable):
                roots += part.subscripts or ()
            elif isinstance(part, Range):
                roots.append(part)
    parts = (part for root in roots if root is not None for part in walk(root))
    formulas = (relation for relation in relations if not relation.stochastic)
    return names_above((variable.name for variable in values_read(parts)), formulas)


def signature(values: Mapping[str, np.ndarray], structural: set[str]) -> tuple[Any, ...]:
    """Equal for data sets that give a graph the same structure."""
    return tuple(
        (n, x.shape, (x if n in structural else np.isnan(x)).tobytes()) for n, x in values.items()
    )


def _varying(
    program: Program, reading: Reading, request: Request, tasks: Sequence[Task]
) -> tuple[Task, frozenset[str]]:
    """The leader and inputs of a shared graph; no inputs if each is better off with its own."""
    first = tasks[0].inputs.evidence.values
    names = frozenset(
        name
        for name, values in first.items()
        if any(
            not np.array_equal(values, task.inputs.evidence.values[name], equal_nan=True)
            for task in tasks
        )
    )
    is_random = any(relation.stochastic for relation in program.data_relations)
    if len(tasks) >= _WORTH_SHARING and not is_random and not request.prior:
        for task in tasks[:_WORTH_SHARING]:  # the first may be faulty
            with suppress(MinibugsError):
                own = Problem(program, task.inputs, reading)
                return task, names if loses_nothing(own, names, request) else frozenset()
    return tasks[0], frozenset()


def loses_nothing(own: Problem, inputs: frozenset[str], request: Request) -> bool:
    """Closed forms, some ways of summing out, and the likelihood of what dinterval censors all
    need to know the data's values."""
    from minibugs.mcmc.planner import make_plan

    if request.allows_exact and len(solve(own.graph.copy(), NO_CELLS).solved):
        return False
    graphs = own.graph, own.with_evidence(inputs=inputs).graph
    is_scored = request.dic or any(DEVIANCE in text for text in (*request.monitor, *request.prob))
    if is_scored and any(plate.distribution.function for plate in graphs[1].plates):
        return False
    plans = [make_plan(graph, request.settings.strategy) for graph in graphs]
    return plans[0].strategy is plans[1].strategy and len(plans[0].state) >= len(plans[1].state)


def batches_of(
    program: Program,
    reading: Reading,
    request: Request,
    finish: Callable[[Result, Any], Any],
    tasks: Sequence[Task],
    size: int,
) -> Iterator[Batch]:
    structural = structural_names(program)
    groups: dict[tuple[Any, ...], list[Task]] = {}
    for task in tasks:
        evidence = task.inputs.evidence
        structure = evidence.dialect, signature(evidence.values, structural)
        groups.setdefault(structure, []).append(task)
    for group in groups.values():
        shared, key = _varying(program, reading, request, group), uuid.uuid4().hex
        for start in range(0, len(group), size):
            yield Batch(
                program, reading, request, finish, group[start : start + size], *shared, key
            )
