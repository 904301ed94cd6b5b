"""Lays out the arrays and adds the computed nodes, each after all that it needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from minibugs.algebra.flow import Flow, strong_components
from minibugs.algebra.schedule import current
from minibugs.errors import ModelError
from minibugs.graph.cycles import require_acyclic
from minibugs.graph.layout import Layout, needs_value_for_shape
from minibugs.graph.lookup import NotLaidOut
from minibugs.graph.simplify import fold_constants
from minibugs.graph.statements import add_deterministic, require_known_link
from minibugs.syntax.tree import Relation, children, names_in

Task = Callable[[], object]


def define_arrays(layout: Layout, relations: list[Relation], ignore_observations: bool) -> None:
    definers: dict[str, list[Relation]] = {}
    for relation in relations:
        require_known_link(relation)
        definers.setdefault(relation.target.name, []).append(relation)
    needs: dict[str, list[str]] = {}
    pending = [*definers, *sorted(layout.context.used)]
    for name in pending:
        if name not in needs:
            needs[name] = sorted(_needs(layout, name, definers.get(name, [])))
            pending += needs[name]
    for names in strong_components(needs):
        tasks: list[Task] = []
        for name in names:
            own = definers.get(name, [])
            tasks.append(partial(layout.allocate, name, own))
            tasks.append(partial(layout.claim, own, ignore_observations))
        computed = [r for name in names for r in definers.get(name, []) if not r.stochastic]
        tasks += [partial(_add_computed, layout, relation) for relation in computed]
        if len(names) > 1 or names[0] in needs[names[0]]:
            _run_in_some_order(layout, tasks)
        else:
            for task in tasks:
                task()


def _needs(layout: Layout, name: str, relations: list[Relation]) -> set[str]:
    """The arrays that must be laid out, or computed, before this one."""
    declaration = layout.declarations.get(name)
    found = names_in(children(declaration)) if declaration else set()
    for relation in relations:
        open_size = needs_value_for_shape(relation) and not layout.has_given_shape(name)
        only_left = relation.stochastic and not open_size
        found |= relation.names_in_layout() if only_left else relation.names_read()
    return found


def _add_computed(layout: Layout, relation: Relation) -> None:
    if layout.scope(relation.loops).rows and relation not in layout.claimed:
        raise NotLaidOut.of(relation.target)
    layout.each_part(partial(add_deterministic, layout), relation)


def _run_in_some_order(layout: Layout, tasks: list[Task]) -> None:
    """Arrays that need one another: a step that fails is tried again while others succeed."""
    graph, store = layout.graph, layout.graph.store
    first_node = len(store.nodes)
    while tasks:
        faults: dict[Task, ModelError] = {}
        for task in tasks:
            try:
                task()
            except ModelError as fault:
                faults[task] = fault
        if len(faults) == len(tasks):
            cause = min(faults.values(), key=lambda fault: isinstance(fault, NotLaidOut))
            if layout.assumes_scalars or not isinstance(cause, NotLaidOut):
                raise cause
            layout.assumes_scalars = True  # so that x <- x + 1 is reported as the cycle that it is
        nodes = [node for k in range(first_node, len(store.nodes)) for node in current(store, k)]
        flow = Flow(nodes, store.size)
        require_acyclic(graph, flow)
        fold_constants(store, flow)
        tasks = list(faults)
