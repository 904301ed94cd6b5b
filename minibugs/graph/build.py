"""Syntax tree and data to the graph IR."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from minibugs.algebra.flow import Flow, strong_components
from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.nodes import Map
from minibugs.algebra.schedule import current, interpret, schedule
from minibugs.algebra.store import Kind
from minibugs.errors import ModelError
from minibugs.graph import simplify
from minibugs.graph.checks import check_data, check_subscripts
from minibugs.graph.cycles import find_mutual_parents, require_acyclic
from minibugs.graph.dialect import TITLES, Dialect, ambiguity, dialect_of_text
from minibugs.graph.forward import draw_forward
from minibugs.graph.layout import Layout, in_parts, needs_value_for_shape
from minibugs.graph.lowering import Context
from minibugs.graph.model import Graph
from minibugs.graph.special_forms import special_form
from minibugs.graph.statements import add_deterministic, add_stochastic
from minibugs.syntax.tree import Program, Relation, Variable, walk


@dataclass(frozen=True)
class Evidence:
    """The data as the graph needs them, and how to treat them."""

    values: Mapping[str, Floats] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)
    dialect: str | None = None
    """What the data files' format suggests."""
    inputs: Collection[str] = ()
    """Arrays whose values may be replaced later."""
    ignore_observations: bool = False


def build_graph(
    program: Program, evidence: Evidence, dialect: str | None = None, seed: int = 0
) -> Graph:
    """Where the dialects differ, the option decides, then the model's text, then the data's."""
    likely = dialect or dialect_of_text(program) or evidence.dialect
    attempt = partial(_Builder, program, evidence, likely == "bugs", seed)
    first = attempt(likely or "bugs")
    fault = first.attempt()
    if dialect or first.dialect.consulted is None or (likely and not fault):
        return first.result(fault)
    second = attempt("jags" if first.dialect.name == "bugs" else "bugs")
    if second.attempt():
        return first.result(fault)
    if fault:
        span = first.dialect.consulted
        second.graph.notes.append(
            f"{span}: {span.text} is read as {TITLES[second.dialect.name]} does, "
            "since the other reading is not valid"
        )
        return second.graph
    if difference := first.dialect.first_difference(second.dialect):
        raise ambiguity(difference)
    return first.graph


class _Builder:
    def __init__(
        self, program: Program, evidence: Evidence, lenient: bool, seed: int, dialect: str
    ) -> None:
        self.program, self.evidence, self.lenient, self.seed = program, evidence, lenient, seed
        self.graph = Graph()
        self.dialect = Dialect(dialect, self.graph.store)

    def attempt(self) -> ModelError | None:
        try:
            for block in (self.program.constants, self.program.data_relations):
                if block:
                    self._run_data_block(block)
            self.graph = self._build(self.program.relations, self.evidence)
        except ModelError as fault:
            return fault
        return None

    def result(self, fault: ModelError | None) -> Graph:
        if fault:
            raise fault
        return self.graph

    def _run_data_block(self, relations: list[Relation]) -> None:
        """Runs statements forward once, and adds what they define to the data."""
        graph = self._build(relations, replace(self.evidence, inputs=(), ignore_observations=False))
        for plate in graph.unknown_plates:
            if not plate.law.can_draw or len(graph.mutual):
                raise ModelError("the data block cannot draw from this", plate.relation.span)
            draw_forward(plate)
        names = graph.names.cells.keys() & {relation.target.name for relation in relations}
        flow = schedule(graph.store, join(graph.names.cells[name] for name in sorted(names)))
        memory = graph.store.memory()
        interpret(flow, memory, np.random.default_rng(self.seed) if graph.unknown_plates else None)
        values = {name: np.asarray(memory[0, graph.names.cells[name]]) for name in names}
        origins = dict.fromkeys(
            names, "the data block" if relations is self.program.data_relations else "const"
        )
        self.evidence = replace(
            self.evidence,
            values={**self.evidence.values, **values},
            origins={**origins, **self.evidence.origins},
        )

    def _build(self, relations: list[Relation], evidence: Evidence) -> Graph:
        graph = Graph(given=set(evidence.values))
        self.dialect.store = graph.store
        context = Context(graph, self.dialect, special_form, dict(evidence.origins))
        context.defined.update(relation.target.name for relation in relations)
        declarations = {d.name: d for d in self.program.declarations if d.subscripts}
        layout = Layout(context, declarations, evidence.values, evidence.inputs)
        _define_arrays(layout, relations, evidence.ignore_observations)
        for relation in relations:
            if relation.stochastic:
                uncensored = (
                    evidence.ignore_observations and relation.target.name in evidence.values
                )
                work = partial(add_stochastic, layout, relation, uncensored=uncensored)
                in_parts(work, layout.scope(relation.loops))
        _simplify(graph)
        if context.postponed:
            for finish in context.postponed:
                finish()
            _simplify(graph)
        check_data(graph, fractional_counts=self.lenient)
        graph.plates = simplify.merge_like_plates(graph.plates)
        _find_sinks(graph, context)
        return graph


def _define_arrays(layout: Layout, relations: list[Relation], ignore_observations: bool) -> None:
    """Lays out every array and adds the computed nodes, each after what it needs."""
    definers: dict[str, list[Relation]] = {}
    for relation in relations:
        definers.setdefault(relation.target.name, []).append(relation)
    needs: dict[str, list[str]] = {}
    pending = [
        *definers,
        *sorted({name for relation in relations for name in relation.names_read()}),
    ]
    for name in pending:
        if name not in needs:
            needs[name] = sorted(_needs(layout, name, definers.get(name, [])))
            pending += needs[name]
    for names in strong_components(needs):
        tasks: list[Callable[[], object]] = []
        for name in names:
            own = definers.get(name, [])
            tasks.append(partial(layout.allocate, name, own))
            tasks.append(partial(_claim, layout, own, ignore_observations))
        for relation in (r for name in names for r in definers.get(name, []) if not r.stochastic):
            tasks.append(partial(_add_computed, layout, relation))
        _run_in_some_order(layout.graph, tasks, len(names) > 1 or names[0] in needs[names[0]])


def _needs(layout: Layout, name: str, relations: list[Relation]) -> set[str]:
    """The arrays that must be laid out, or computed, before this one."""
    declaration = layout.declarations.get(name)
    found = {p.name for p in walk(declaration) if isinstance(p, Variable)} if declaration else set()
    found.discard(name)
    for relation in relations:
        open_size = needs_value_for_shape(relation) and not layout.has_given_shape(name)
        if relation.stochastic and not open_size:
            relation = replace(relation, value=relation.target._replace(name=""), bounds=())
        found |= relation.names_read()
    return found - {""}


class _TooEarly(ModelError):
    """A step that waits for another, whose own fault is the one to report."""


def _claim(layout: Layout, relations: list[Relation], ignore_observations: bool) -> None:
    if any(layout.scope(relation.loops).rows for relation in relations):
        layout.claim(relations, ignore_observations)


def _add_computed(layout: Layout, relation: Relation) -> None:
    scope = layout.scope(relation.loops)
    if scope.rows and relation not in layout.claimed:
        raise _TooEarly(f"{relation.target.name} cannot be laid out", relation.span)
    in_parts(partial(add_deterministic, layout, relation), scope)


def _run_in_some_order(graph: Graph, tasks: list[Callable[[], object]], recursive: bool) -> None:
    """Arrays that need one another: a step that fails is tried again while others succeed."""
    store, first_node = graph.store, len(graph.store.nodes)
    while tasks:
        failed: list[tuple[Callable[[], object], ModelError]] = []
        for task in tasks:
            try:
                task()
            except ModelError as fault:
                if not recursive:
                    raise
                failed.append((task, fault))
        if len(failed) == len(tasks):
            raise min(
                (fault for _, fault in failed), key=lambda fault: isinstance(fault, _TooEarly)
            )
        if recursive:
            nodes = [
                node for k in range(first_node, len(store.nodes)) for node in current(store, k)
            ]
            flow = Flow(nodes, store.size)
            require_acyclic(graph, flow)
            simplify.fold_constants(store, flow)
        tasks = [task for task, _ in failed]


def _simplify(graph: Graph) -> None:
    store = graph.store
    find_mutual_parents(graph)
    for _ in range(2):  # the second round sees the bounds of the bounds
        for plate in graph.unknown_plates:
            simplify.declare_support(plate.on(store))
    flow = Flow(graph.computed_nodes(), store.size)
    require_acyclic(graph, flow)
    simplify.inline_nodes(store, flow)
    for node in graph.computed_nodes():
        check_subscripts(graph, list(node.exprs) if isinstance(node, Map) else [])
    graph.plates = [part for plate in graph.plates for part in simplify.inline_plate(plate)]
    simplify.absorb_intervals(graph)
    for plate in graph.unknown_plates:
        simplify.declare_support(plate)


def _find_sinks(graph: Graph, context: Context) -> None:
    read = graph.store.mask(join(context.read))
    unread = graph.store.of_kind(Kind.COMPUTED) & ~read
    graph.sinks = [name for name, cells in graph.names.cells.items() if unread[cells].any()]
