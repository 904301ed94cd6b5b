"""Geweke's joint test: a sampler's sweeps, in turn with fresh data, keep the joint distribution.

Many short chains start from forward draws, so their ends are independent and no ESS is estimated.
"""

import secrets

import numpy as np
from machine import Bench

from minibugs.algebra.store import set_values
from minibugs.api.simulating import simulator
from minibugs.graph.initial_values import Given

CHAINS, STEPS = 4000, 5
LIMIT = 6.5
"""In standard errors: with a few hundred statistics, a false alarm has a chance below 1e-7."""


class Geweke:
    def __init__(self, model, strategy, plan_for_each_y=False):
        """The observed array is y. Some updates need its values at planning time."""
        self.model, self.strategy, self.plan_for_each_y = model, strategy, plan_for_each_y
        self.rng, self._benches = np.random.default_rng(secrets.randbelow(2**31)), {}
        self.forward = simulator(model, None, None, "y", 0)
        self.parameters = self.forward.draw(self.rng).truth
        self.given_parameters = simulator(model, None, self.parameters, "y", 0)

    @property
    def titles(self):
        return {title for bench in self._benches.values() for title in bench.titles}

    def _cells(self, graph):
        return np.concatenate([graph.names.cells[name].ravel() for name in self.parameters])

    def bench_for(self, drawn):
        """Unless there is a plan for each y, the first that it is asked for tunes the sampler."""
        key = drawn["y"].tobytes() * self.plan_for_each_y
        if key not in self._benches:
            problem = self.model.problem(dict(drawn))
            inputs = frozenset(() if self.plan_for_each_y else "y")
            graph = problem.with_evidence(inputs=inputs).graph
            self._benches[key] = Bench(graph, self.strategy, burnin=200)
        return self._benches[key]

    def _sweep(self, unknowns, drawn):
        bench = self.bench_for(drawn)
        graph, state = bench.graph, bench.graph.memory(bench.graph.store)
        set_values(state, self._cells(graph), unknowns)
        for memory in () if self.plan_for_each_y else bench.memories:
            set_values(memory.planes, graph.names.cells["y"], drawn["y"])
        bench.sampler.set_state(bench.memory, bench.sampler.slots.read(state))
        state[0, bench.cells] = bench.draw()
        return state[0, self._cells(graph)]

    def _chain(self):
        """The unknowns and the data, at its start and at its end."""
        drawn = self.forward.draw(self.rng)
        unknowns = np.concatenate([x.ravel() for x in drawn.truth.values()])
        start = np.append(unknowns, drawn["y"])
        for _ in range(STEPS - 1):
            unknowns = self._sweep(unknowns, drawn)
            self.given_parameters.given = Given(self._cells(self.forward.graph), unknowns)
            drawn = self.given_parameters.draw(self.rng)
        return start, np.append(self._sweep(unknowns, drawn), drawn["y"])

    def worst_score(self):
        """Over the means and the products of the variables' ranks, in standard errors."""
        ends = np.array([self._chain() for _ in range(CHAINS)])
        unknowns = ends[:, :, : len(self._cells(self.forward.graph))]
        assert (unknowns[:, 0] != unknowns[:, 1]).any(axis=0).all(), "an unknown never moved"
        ordered = np.sort(ends.reshape(2 * CHAINS, -1), axis=0).T
        ranks = np.dstack(
            [np.searchsorted(x, ends[..., k]) / len(x) for k, x in enumerate(ordered)]
        )
        ranks = np.dstack([np.ones((CHAINS, 2)), ranks - ranks.mean(axis=(0, 1))])
        products = ranks[..., None] * ranks[..., None, :]
        changes = products[:, 1] - products[:, 0]
        return np.max(abs(changes.mean(axis=0)) / (changes.std(axis=0) + 1e-12)) * CHAINS**0.5
