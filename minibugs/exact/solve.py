"""Solves each independent part of a graph whose posterior provably has a closed form."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from minibugs.algebra.indexing import Ints, Mask, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.schedule import current, memory_with, only_rows, values_at
from minibugs.algebra.store import Kind
from minibugs.catalog.conjugacy import FAMILY_OF
from minibugs.exact import pairs
from minibugs.exact.finite import solve_finite
from minibugs.exact.marginals import Marginals
from minibugs.exact.normal import solve_normal
from minibugs.exact.solution import Solution
from minibugs.graph.checks import fault_at
from minibugs.graph.model import CUT, Graph, Plate
from minibugs.structure.conjugate import find_conjugate
from minibugs.structure.gaussian import quadratic_of
from minibugs.structure.target import Target, has_parents, informed, target_of


@np.errstate(all="ignore")
def solve(graph: Graph, wanted: Ints) -> Solution:
    """The marginals of as many of the wanted cells as have a closed form, and the evidence."""
    solution, store = Solution(), graph.store
    flow = graph.flow()
    needed, evidence = flow.upstream(store.mask(wanted)), informed(graph, wanted)
    cuts = [plate for plate in graph.plates if plate.distribution is CUT]
    if graph.inputs:
        return solution
    base = target_of(graph, evidence)
    ahead = [
        part
        for p in graph.unknown_plates
        for part in p.where((needed & ~evidence)[p.targets].any(axis=1))
    ]
    roots = [plate for plate in ahead if not has_parents(plate) and plate.distribution in FAMILY_OF]
    target = Target(store, [*base.plates, *roots])
    labels = target.components()
    unprovable = join([graph.mutual, *(cut.cells for cut in cuts)])
    unknowns = target.unknowns()
    if len(unprovable):
        target = target.split(unknowns[~np.isin(labels[unknowns], labels[unprovable])])[0]
    log_finite = solve_finite(
        solution,
        graph,
        base.split(target.unknowns())[0] if len(unprovable) else base,
        labels,
        wanted,
    )
    finite = solution.solved
    _solve_lone_nodes(solution, target, labels)
    rest = np.setdiff1d(target.unknowns(), solution.solved)
    vectors = [p for p in ahead if not has_parents(p) and p.shape and quadratic_of(p)]
    joints = []
    if len(rest) or vectors:
        part = Target(store, [*target.split(rest)[0].plates, *vectors])
        joints = solve_normal(solution, part, part.components())
    solution.derivers.append(partial(pairs.rescaled, solution))
    for plate in (
        part for each in ahead for part in each.where(~solution.covers(each.cells).all(axis=1))
    ):
        attempts: list[Callable[[Plate], Marginals | None]] = [joint.predictive for joint in joints]
        attempts.append(partial(pairs.predictive, solution))
        if (
            found := next(filter(None, (attempt(plate) for attempt in attempts)), None)
        ) is not None:
            solution.add(plate.cells.ravel(), found)
    _derive(solution, graph, wanted)
    _find_evidence(
        solution, graph, Target(store, [*base.plates, *roots, *vectors]), finite, log_finite
    )
    return solution


def _solve_lone_nodes(solution: Solution, target: Target, labels: Ints) -> None:
    """Nodes that share their part of the graph with no other unknown."""
    store = target.store
    firsts = [
        np.where(store.kind[p.cells] == Kind.UNKNOWN, p.cells, 0).max(axis=1) for p in target.priors
    ]
    nodes_in = np.bincount(labels[join(firsts)], minlength=len(labels))
    blocked: Mask | None = None
    for plate, first in zip(target.priors, firsts, strict=True):
        for lone in (
            plate.where(nodes_in[labels[first]] == 1) if plate.distribution in FAMILY_OF else []
        ):
            blocked = target.read_indirectly() if blocked is None else blocked
            found = find_conjugate(target, lone, blocked)[0]
            if found and found.is_closed:
                pairs.solve_pair(solution, found)


def _derive(solution: Solution, graph: Graph, wanted: Ints) -> None:
    store = graph.store
    if not solution.known:
        return
    open_cells = store.mask(wanted[~solution.covers(wanted)])
    for node in (
        node
        for k in np.unique(store.node[wanted[open_cells[wanted]]])
        if k
        for node in current(store, k)
    ):
        for part in (
            only_rows(node, open_cells[node.targets[:, 0]]) if isinstance(node, Map) else []
        ):
            assert isinstance(part, Map)
            if (found := solution.marginals(part.exprs[0], len(part.cells))) is not None:
                solution.add(part.cells, found)


def _find_evidence(
    solution: Solution, graph: Graph, target: Target, finite: Ints, log_finite: float
) -> None:
    """At any point, the evidence is the joint density over the posterior density (Chib's identity).

    That also shows data that are impossible, which a conjugate update alone would not notice.
    """
    store, unsolved = graph.store, np.setdiff1d(target.unknowns(), solution.solved)
    cuts = [plate.cells for plate in graph.plates if plate.distribution is CUT]
    apart = join([finite, unsolved, *cuts])
    target = target.split(apart)[1] if len(apart) else target
    cells = join(cells for cells, _ in solution.centres)
    memory = memory_with(
        store, cells, np.concatenate([np.zeros(0), *(x for _, x in solution.centres)])
    )
    total = sum(
        float(values_at(store, [t.value], t.rows, memory)[0].sum()) for t in target.all_terms()
    )
    if not np.isfinite(total) and (fault := fault_at(graph, memory, target.plates)):
        raise fault
    proper = all(plate.distribution.proper or plate.observed for plate in target.plates)
    if proper and not len(unsolved) and not cuts and np.isfinite(total):
        solution.log_evidence = total - solution.log_density_at_centres + log_finite
