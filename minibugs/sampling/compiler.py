"""Compiles a graph's plans as they are needed, and keeps them for later runs."""

from __future__ import annotations

import time

from minibugs.algebra.indexing import Ints
from minibugs.graph.model import Graph
from minibugs.sampling.planner import make_plan
from minibugs.sampling.sampler import Sampler
from minibugs.sampling.settings import Strategy
from minibugs.sampling.starts import Starter


class Compiler:
    def __init__(self, graph: Graph, shown: Ints, hidden: Ints) -> None:
        self.graph, self.shown, self.hidden = graph, shown, hidden
        self.seconds = 0.0
        self._built: dict[Strategy | None, tuple[Sampler, Starter]] = {}

    def __call__(self, strategy: Strategy | None) -> tuple[Sampler, Starter]:
        if strategy not in self._built:
            start, plan = time.perf_counter(), make_plan(self.graph, self.shown, strategy)
            built = (
                Sampler(plan, self.shown, self.hidden),
                Starter(self.graph, plan.full, plan.sums),
            )
            self._built[strategy] = self._built[plan.strategy] = built
            self.seconds += time.perf_counter() - start
        return self._built[strategy]
