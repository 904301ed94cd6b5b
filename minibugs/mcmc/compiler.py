"""Compiles a graph's plans as they are needed, and keeps them for later runs."""

from __future__ import annotations

import threading
from functools import cached_property

from minibugs.algebra.indexing import Ints
from minibugs.graph.model import Graph
from minibugs.mcmc.generated import GeneratedQuantities
from minibugs.mcmc.options import Strategy
from minibugs.mcmc.plan import Plan
from minibugs.mcmc.planner import make_plan, sampled_target
from minibugs.mcmc.sampler import Sampler
from minibugs.mcmc.starts.feasible import Starter
from minibugs.structure.concavity import Concavity, concavity_of
from minibugs.structure.sums import fixed_sums
from minibugs.structure.target import Target

_MOST_KEPT = 16
"""Sets of generated quantities."""


class Compiler:
    """All that is made from one frozen graph, whatever the run. Threads may share it."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self._lock = graph, threading.RLock()
        self._plans: dict[tuple[Strategy | None, bool], Plan] = {}
        self._samplers: dict[Plan, Sampler] = {}
        self._quantities: dict[tuple[Graph, Plan, bytes, bytes, int], GeneratedQuantities] = {}

    @cached_property
    def target(self) -> Target:
        """The density of the informed unknowns, as the model states it."""
        return sampled_target(self.graph)

    @cached_property
    def concavity(self) -> Concavity:
        with self._lock:
            return concavity_of(self.target)

    @cached_property
    def starter(self) -> Starter:
        with self._lock:
            return Starter(self.graph, self.target, fixed_sums(self.target))

    def plan(self, strategy: Strategy | None, with_jumps: bool = False) -> Plan:
        """With no strategy, the one that the model's structure suggests."""
        with self._lock:
            if (strategy, with_jumps) not in self._plans:
                plan = make_plan(self.graph, strategy, with_jumps, self.target)
                self._plans[strategy, with_jumps] = self._plans[plan.strategy, with_jumps] = plan
            return self._plans[strategy, with_jumps]

    def compiled(self, plan: Plan) -> Sampler:
        with self._lock:
            if plan not in self._samplers:
                self._samplers[plan] = Sampler(plan)
            return self._samplers[plan]

    def sampler(self, strategy: Strategy | None, with_jumps: bool = False) -> Sampler:
        return self.compiled(self.plan(strategy, with_jumps))

    def quantities(
        self, graph: Graph, plan: Plan, known: Ints, wanted: Ints, most_extra: int = 0
    ) -> GeneratedQuantities:
        key = graph, plan, known.tobytes(), wanted.tobytes(), most_extra
        with self._lock:
            if key not in self._quantities:
                if len(self._quantities) >= _MOST_KEPT:
                    del self._quantities[next(iter(self._quantities))]
                self._quantities[key] = GeneratedQuantities(graph, plan, known, wanted, most_extra)
            return self._quantities[key]
