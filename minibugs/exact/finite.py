"""Posteriors of groups whose unknowns are all finite and discrete, by variable elimination."""

from __future__ import annotations

import numpy as np

from minibugs.algebra.expr import Facts
from minibugs.algebra.indexing import Floats, Ints, expand, join
from minibugs.algebra.nodes import Term
from minibugs.algebra.ops import equal, require
from minibugs.algebra.schedule import values_at
from minibugs.algebra.store import Kind, Store
from minibugs.catalog.distribution import Space
from minibugs.exact.marginals import Finite
from minibugs.exact.solution import Solution
from minibugs.graph.model import CUT, Graph
from minibugs.structure.path_sums import Paths
from minibugs.structure.summing_out import MOST_STATES, sum_out
from minibugs.structure.target import Target

_MOST_DERIVED = 50
"""States of a computed node whose distribution is tabulated. Each adds work to the sum."""


def solve_finite(
    solution: Solution, graph: Graph, target: Target, labels: Ints, wanted: Ints
) -> float:
    """Gives the log probability of the solved groups' data."""
    store, flow = graph.store, graph.flow()
    scalars = [
        p for p in graph.unknown_plates if p.law.space is Space.WHOLE and p.distribution is not CUT
    ]
    cells = graph.unknowns(scalars)
    finite = store.mask(cells[store.states(cells) <= MOST_STATES])
    finite[graph.mutual] = False
    informed, everything = target.unknowns(), graph.unknowns()
    spoiled = np.isin(labels[informed], labels[informed[~finite[informed]]])
    tainted = flow.downstream(
        store.mask(join([informed[spoiled], everything[~finite[everything]]]))
    )
    core, needed = informed[~spoiled], flow.upstream(store.mask(wanted))
    ahead = needed & ~tainted & ~store.mask(informed)
    predictions = [part for plate in scalars for part in plate.where(ahead[plate.cells[:, 0]])]
    if not len(core) and not predictions:
        return 0.0
    derived = wanted[ahead[wanted] & (store.kind[wanted] == Kind.COMPUTED) & store.is_whole(wanted)]
    derived = derived[store.states(derived) <= _MOST_DERIVED]
    base = target.split(core)[0]
    attempts = [(predictions, derived), (predictions, derived[:0]), ([], derived[:0])]
    for plates, functions in attempts[len(derived) == 0 or len(derived) > _MOST_DERIVED :]:
        evidence = _eliminate(
            solution, Target(store, [*base.plates, *plates]).on(store.copy()), functions
        )
        if evidence is not None:
            return evidence
    return 0.0


def _eliminate(solution: Solution, target: Target, functions: Ints) -> float | None:
    """Each function gets a stand-in: an unknown that is required to equal it."""
    store, cells = target.store, target.unknowns()
    stand_ins = store.variables(len(functions), Facts(whole=True, finite=True))
    store.low[stand_ins], store.high[stand_ins] = store.low[functions], store.high[functions]
    ties = [
        Term(1, require(equal(store.read(a[None]), store.read(b[None]))))
        for a, b in zip(stand_ins, functions, strict=True)
    ]
    summed = sum_out(Target(store, target.plates, ties), narrow_only=False, extra=stand_ins)
    if summed is None or len(summed.paths.cells) < len(cells) + len(stand_ins):
        return None
    memory, paths = store.memory(), summed.paths
    chances = values_at(store, [store.read(paths.chance)], len(paths.chance), memory)[0]
    evidence = sum(
        values_at(store, [term.value], term.rows, memory)[0].sum()
        for term in summed.target.all_terms()
    )
    if not np.isfinite(evidence):
        return None
    name = np.arange(store.size)
    name[stand_ins] = functions
    solution.add(
        name[paths.cells], Finite(store.low[paths.cells], _marginal_table(store, paths, chances))
    )
    solution.methods.append((cells, "variable elimination"))
    return float(evidence)


def _marginal_table(store: Store, paths: Paths, chances: Floats) -> Floats:
    """Pushes each group's probability along its edges, one layer at a time."""
    low, sizes = store.low[paths.cells], np.diff(paths.starts)
    table = np.zeros((len(low), int(store.states(paths.cells).max())))
    group, vertex, mass = np.arange(len(sizes)), paths.root, np.ones(len(sizes))
    vertices = len(paths.first_edge)
    for layer in range(sizes.max()):
        which, step = expand(np.diff(paths.first_edge)[vertex])
        edge, place = paths.first_edge[vertex[which]] + step, paths.starts[group[which]] + layer
        flow = mass[which] * np.nan_to_num(chances[edge])
        np.add.at(table, (place, (paths.value[edge] - low[place]).astype(int)), flow)
        onward = paths.successor[edge] >= 0
        keys, same = np.unique(
            group[which][onward] * vertices + paths.successor[edge][onward], return_inverse=True
        )
        group, vertex = np.divmod(keys, vertices)
        mass = np.bincount(same, flow[onward]).astype(np.float64)
    return table
