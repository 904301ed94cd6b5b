"""Validates a model with its data, without sampling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from minibugs.algebra.evaluate import evaluate
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.schedule import cells_read, extended
from minibugs.algebra.store import Kind
from minibugs.api.model import Model, opened
from minibugs.api.problem import DataSource, ModelSource, Reading
from minibugs.codegen.runner import Runner
from minibugs.graph.initial_values import NOTHING_GIVEN
from minibugs.graph.labels import Codings
from minibugs.graph.model import Graph
from minibugs.mcmc.starts.feasible import Starter
from minibugs.results.layout import coding_lines
from minibugs.results.summary import Record
from minibugs.results.text import Report, wrapped
from minibugs.structure.sums import fixed_sums
from minibugs.structure.target import Target, informed, target_of


@dataclass(repr=False)
class Check(Report):
    """A valid model's elements: how many of each kind, and their arrays."""

    kinds: dict[str, Record]
    codings: Codings
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"valid": True, **self.kinds, "levels": self.codings}

    def __str__(self) -> str:
        lines = [
            wrapped(f"{row.count:,} {kind}: {row.nodes}" if row.count else f"0 {kind}", "  ")
            for kind, row in self.kinds.items()
        ]
        return "\n".join(
            [
                "The model is valid, and the data are possible under it.",
                *lines,
                *coding_lines(self.codings),
            ]
        )


def check(
    model: ModelSource | Model,
    data: DataSource = None,
    *,
    inits: DataSource = None,
    **reading: Unpack[Reading],
) -> Check:
    """Raises the error that a run would, up to and including the search for a start."""
    problem = opened(model, reading).problem(data)
    graph, notes = problem.graph.copy(), list(problem.inputs.notes)
    target = target_of(graph, informed(graph, graph.unknowns()))
    starter, log_density = Starter(graph, target, fixed_sums(target)), _log_density_of(target)
    for given in problem.initial_values(inits, notes) or [NOTHING_GIVEN]:
        notes += starter.find(given, np.random.default_rng(0), log_density).notes
    kinds = {
        kind: Record(count=len(cells), nodes=graph.names.listing(cells, 20))
        for kind, cells in _kinds(graph).items()
    }
    return Check(kinds, problem.inputs.codings, [*notes, *graph.notes])


def _log_density_of(target: Target) -> Callable[[Floats], float]:
    store, terms = target.store, target.all_terms()
    runner = Runner(store, cells_read([term.value for term in terms]))

    def log_density(state: Floats) -> float:
        memory = state
        if runner.flow.stages or state.shape[1] < store.size:
            memory = extended(store, state)
            runner.run(memory, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            total = sum(float(evaluate([t.value], memory, t.rows)[0].sum()) for t in terms)
        return total if math.isfinite(total) else -math.inf

    return log_density


def _kinds(graph: Graph) -> dict[str, Ints]:
    random, others = (
        join(cells for r, cells in graph.definitions if r.stochastic == flag)
        for flag in (True, False)
    )
    kind = graph.store.kind
    return {
        "observed": random[kind[random] == Kind.FIXED],
        "unknown": random[kind[random] != Kind.FIXED],
        "deterministic": others[~graph.store.mask(random)[others]],
    }
