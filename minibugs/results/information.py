"""Pointwise log likelihoods from stored draws, and the criteria DIC and WAIC."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from minibugs.algebra.expr import PLANES
from minibugs.algebra.indexing import Floats, Ints
from minibugs.codegen.kernels import computing
from minibugs.codegen.loops import write_program
from minibugs.codegen.unit import Frame, Memory, Unit
from minibugs.graph.model import Graph
from minibugs.graph.monitors import pointwise_log_likelihood
from minibugs.jit.control import loop
from minibugs.jit.values import Value
from minibugs.results.summary import Record, finite
from minibugs.sampling.updates.slice import store_natural

_VALUES_AT_ONCE = 1_000_000


class Likelihood:
    def __init__(self, graph: Graph, unknowns: Ints) -> None:
        self.nodes, self._terms = pointwise_log_likelihood(graph)
        """The first cell of each observed node."""
        store, self._unknowns = graph.store.copy(), unknowns
        self._program, self._batch = (
            computing(store, self._terms),
            1 + _VALUES_AT_ONCE // (len(unknowns) + len(self._terms) + 1),
        )
        unit = Unit(store.size)
        self._input, self._output = (
            unit.reserve(self._batch * len(cells)) for cells in (unknowns, self._terms)
        )
        self._name = unit.export(self._write)
        self._code = unit.compile()
        self._memory = Memory(self._code, graph.memory(store), np.random.SeedSequence(0))

    def _write(self, frame: Frame, draws: Value) -> None:
        inputs, outputs = frame.integer(len(self._unknowns)), frame.integer(len(self._terms))
        with loop(draws) as draw:
            with loop(inputs) as k:
                value = frame.at(self._input)[draw * inputs + k]
                store_natural(frame, frame.integers(self._unknowns)[k], value, PLANES - 1)
            write_program(frame, self._program)
            with loop(outputs) as k:
                frame.at(self._output)[draw * outputs + k] = frame.memory[
                    frame.integers(self._terms)[k]
                ]

    def batches(self, draws: Floats) -> Iterator[Floats]:
        """For draws of shape (chain, draw, unknown), arrays of shape (draw, observation)."""
        words = self._memory.words
        for chain in draws:
            for start in range(0, len(chain), self._batch):
                batch = chain[start : start + self._batch]
                words[self._input : self._input + batch.size] = batch.ravel()
                self._code.call(self._name, self._memory, len(batch))
                yield (
                    words[self._output :][: len(batch) * len(self._terms)]
                    .reshape(len(batch), -1)
                    .copy()
                )

    def criteria(self, draws: Floats) -> Record:
        """DIC takes pD as half the variance of the deviance, which no parameterisation changes."""
        count = draws.shape[0] * draws.shape[1]
        totals, origin = [], None
        log_sum, first, second = np.full(len(self.nodes), -np.inf), 0.0, 0.0
        with np.errstate(all="ignore"):
            for batch in self.batches(draws):
                origin, top = batch[0] if origin is None else origin, batch.max(axis=0)
                log_sum = np.logaddexp(log_sum, top + np.log(np.exp(batch - top).sum(axis=0)))
                first, second = (
                    first + (batch - origin).sum(axis=0),
                    second + ((batch - origin) ** 2).sum(axis=0),
                )
                totals.append(-2 * batch.sum(axis=1))
            deviance, penalty = (
                np.concatenate(totals),
                (second - first**2 / count) / max(count - 1, 1),
            )
            each = -2 * (log_sum - np.log(count) - penalty)
            p_d = deviance.var(ddof=count > 1) / 2
            numbers = {
                "mean_deviance": deviance.mean(),
                "pD": p_d,
                "DIC": deviance.mean() + p_d,
                "p_WAIC": np.sum(penalty),
                "WAIC": each.sum(),
                "WAIC_se": np.sqrt(len(each) * each.var()) if len(each) else None,
            }
        return Record({key: finite(x) for key, x in numbers.items()}, pD_method="var(deviance) / 2")
