"""Moves chains on in stretches, for monitors that come and go between those, as in JAGS."""

from __future__ import annotations

import math
import time

import numpy as np

from minibugs.api.chains import Chains
from minibugs.api.options import Request
from minibugs.api.problem import Problem
from minibugs.errors import UsageError
from minibugs.graph.monitors import resolve_monitors
from minibugs.limits import MAX_STORED_VALUES
from minibugs.scripts.monitors import Monitor

_VALUES_AT_ONCE = 10_000_000


class Recording:
    """The chains of one compiled model, its monitors, and its count of iterations."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, problem.graph.copy()
        self.monitors: dict[tuple[str, str], Monitor] = {}
        self.iteration = self._burnt_in_until = 0
        self.problems: list[str] = []
        """Reasons not to trust the draws of the longest stretch that was recorded."""
        self._chains: Chains | None = None
        self._longest = 0

    @property
    def is_started(self) -> bool:
        return self._chains is not None

    @property
    def chains(self) -> Chains:
        if self._chains is None:
            raise UsageError("the model is not initialized yet", hint="put initialize before this")
        return self._chains

    @property
    def interrupted(self) -> bool:
        return self.is_started and self.chains.interrupted

    def start(self, request: Request, burnin: int, planned_sweeps: int) -> None:
        """The warm-up stands for the next so many iterations."""
        self._chains = Chains(self.problem, request, time.perf_counter(), planned_sweeps)
        self._burnt_in_until = self.iteration + burnin

    def update(self, sweeps: int) -> None:
        end, chains = self.iteration + sweeps, self.chains
        self.iteration = max(self.iteration, min(end, self._burnt_in_until))
        traces = [each for each in self.monitors.values() if each.type == "trace"]
        size = sum(len(each.cells) * ((end - each.first) // each.thin + 1) for each in traces)
        if size * len(chains) > MAX_STORED_VALUES:
            raise UsageError(
                f"the monitors would hold more than the limit of {MAX_STORED_VALUES:,} values",
                hint="give them a thin(n) or type(mean), or monitor fewer nodes",
            )
        while self.iteration < end and not self.interrupted:
            self._draw_block(end - self.iteration)

    def _draw_block(self, most: int) -> None:
        """Evenly spaced draws, among which are all that the monitors are due."""
        monitors, chains = list(self.monitors.values()), self.chains
        if not monitors:
            before = chains.iteration
            self.iteration += chains.update(most).iteration - before
            return
        first = monitors[0].due
        spacing = math.gcd(*(x for each in monitors for x in (each.thin, each.due - first)))
        step = min(most, (first - self.iteration - 1) % spacing + 1)
        room = 1 + _VALUES_AT_ONCE // (len(chains) * sum(len(each.cells) for each in monitors))
        count = min(most // step, room) if step == spacing else 1
        nodes = [each.node for each in monitors]
        result = chains.sample(count * step, monitor=nodes, thin=step, log_likelihood=False)
        iterations = self.iteration + step * np.arange(1, len(result.iterations) + 1)
        for each in monitors:
            cells = np.sort(resolve_monitors(result.graph, [each.node]).cells)
            each.add(result.draws_of(cells)[:, (iterations - each.first) % each.thin == 0])
        self.iteration = int(iterations.max(initial=self.iteration))
        if len(iterations) >= self._longest:
            self._longest, self.problems = len(iterations), result.problems
