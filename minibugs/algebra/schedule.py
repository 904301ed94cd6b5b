"""Which computed nodes must run to bring some cells up to date, and running them in NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from minibugs.algebra.evaluate import evaluate
from minibugs.algebra.expr import Expr, reads_in
from minibugs.algebra.flow import Flow, N, Stage
from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.algebra.nodes import Computed, Map, RoutineCall
from minibugs.algebra.store import Store, apply_routine, set_values

C = TypeVar("C", Map, RoutineCall, Computed)


def cells_read(exprs: Sequence[Expr]) -> Ints:
    return join(read.data for read in reads_in(exprs))


def only_rows(node: C, wanted: Mask) -> list[C]:
    return [node] if wanted.all() else [node.take(np.flatnonzero(wanted))] if wanted.any() else []


def current(store: Store, number: int) -> list[Computed]:
    """A node, less the rows whose cells have since been defined otherwise."""
    node = store.nodes[number]
    return only_rows(node, store.node[node.targets[:, 0]] == number)


def schedule(store: Store, wanted: Ints) -> Flow[Computed]:
    """The rows of computed nodes that the wanted cells depend on."""
    seen = np.zeros(len(store.nodes), bool)
    seen[0] = True
    nodes: list[Computed] = []
    frontier = [wanted]
    while frontier:
        numbers = store.node[frontier.pop()]
        for number in np.unique(numbers[~seen[numbers]]):
            seen[number] = True
            for node in current(store, number):
                nodes.append(node)
                frontier += [link.cell_sets for link in node.links]
    flow = Flow(nodes, store.size)
    needed = flow.upstream(store.mask(wanted))
    rows = [np.asarray(needed[node.targets].any(axis=1)) for node in nodes]
    if all(used.all() for used in rows):
        return flow
    kept = [part for node, used in zip(nodes, rows, strict=True) for part in only_rows(node, used)]
    return Flow(kept, store.size)


def steps(stage: Stage[N]) -> Iterator[tuple[N, Ints]]:
    """Each node with its rows of one level, from the first level to the last."""
    if not stage.recursive:
        yield stage.nodes[0], np.arange(len(stage.nodes[0].targets))
        return
    owner = np.repeat(np.arange(len(stage.nodes)), np.diff(stage.starts))
    keys = stage.levels * len(stage.nodes) + owner
    order = np.argsort(keys, kind="stable")
    ends = np.flatnonzero(np.diff(keys[order])) + 1
    for first, stop in pairwise(chain([0], ends, [len(keys)])):
        rows = order[first:stop]
        yield stage.nodes[owner[rows[0]]], rows - stage.starts[owner[rows[0]]]


def interpret(flow: Flow[Computed], memory: Floats, rng: np.random.Generator | None = None) -> None:
    for stage in flow.stages:
        for node, rows in steps(stage):
            if isinstance(node, Map):
                memory[: len(node.exprs), node.cells[rows]] = evaluate(
                    node.exprs, memory, rows, rng
                )
            else:
                results = apply_routine(node.routine, node.take(rows).links, memory[0])
                memory[0, node.targets[rows]] = results


def extended(store: Store, memory: Floats) -> Floats:
    """A copy of the memory with room for the cells that the store has gained."""
    larger = store.memory()
    shared = min(memory.shape[1], store.size)
    larger[:, :shared] = memory[: len(larger), :shared]
    return larger


def values_at(store: Store, exprs: Sequence[Expr], rows: int, memory: Floats) -> list[Floats]:
    """Evaluates expressions for the unknowns' values in memory, computing whatever they read."""
    flow = schedule(store, cells_read(exprs))
    if flow.stages or memory.shape[1] < store.size:
        memory = extended(store, memory)
        interpret(flow, memory)
    return evaluate(exprs, memory, rows)


def memory_with(store: Store, cells: Ints, values: Floats) -> Floats:
    memory = store.memory()
    set_values(memory, cells, values)
    return memory
