"""Syntax tree and data to the graph IR."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from minibugs.algebra.expr import UNBOUNDED
from minibugs.algebra.flow import Flow
from minibugs.algebra.indexing import Floats, Ints, join
from minibugs.algebra.nodes import Map, touching
from minibugs.algebra.schedule import interpret, schedule
from minibugs.algebra.store import Kind
from minibugs.errors import ModelError
from minibugs.graph import simplify
from minibugs.graph.checks import (
    check_data,
    check_subscripts,
    note_unused_observations,
    require_numbers,
)
from minibugs.graph.context import Context
from minibugs.graph.cycles import find_mutual_parents, require_acyclic
from minibugs.graph.dialect import TITLES, Dialect, ambiguity, marks_of_text
from minibugs.graph.forward import draw_forward
from minibugs.graph.intervals import absorb_intervals
from minibugs.graph.layout import Layout
from minibugs.graph.merging import merge_like_plates
from minibugs.graph.model import Graph, Language
from minibugs.graph.ordering import define_arrays
from minibugs.graph.roles import Roles
from minibugs.graph.statements import add_stochastic
from minibugs.syntax.tree import Program, Relation, Variable, children, names_in


@dataclass(frozen=True)
class Evidence:
    """The data as the graph needs them, and how to treat them."""

    values: Mapping[str, Floats] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)
    dialect: str | None = None
    """The only dialect that has the data files' format, if one has."""
    inputs: Collection[str] = ()
    """Arrays whose values may be replaced later."""
    ignore_observations: bool = False
    is_bugs_readable: bool = False
    """Whether WinBUGS could read the files, so that what only it allows is allowed."""


def build_graph(
    program: Program, evidence: Evidence, dialect: str | None = None, seed: int = 0
) -> Graph:
    """Where the dialects differ, the option decides, then the model's text, then the data's."""

    def likely_given(marks: set[str]) -> str | None:
        return dialect or (next(iter(marks)) if len(marks) == 1 else evidence.dialect)

    marks = marks_of_text(program)
    if dialect == "nimble" or (not dialect and "nimbleCode" in marks):
        return _as_nimble(program, evidence, seed)
    has_signs_of_nimble = not dialect and "nimble" in marks
    marks &= TITLES.keys()
    likely = likely_given(marks)
    fractional_counts = likely == "bugs" or (not likely and evidence.is_bugs_readable)
    readings = {name: Dialect(name, has_signs_of_nimble) for name in TITLES}

    @cache
    def attempt(name: str) -> Graph | ModelError:
        return _Reading(program, evidence, fractional_counts, seed, readings[name]).attempt()

    first = readings[likely or "bugs"]
    graph = attempt(first.name)
    if first.consulted and (first.marks - marks):  # some marks show only once shapes are known
        likely = likely_given(marks | first.marks)
        first = readings[likely or "bugs"]
        graph = attempt(first.name)
    is_settled = dialect or not first.consulted or (likely and isinstance(graph, Graph))
    second = readings["jags" if first.name == "bugs" else "bugs"]
    rival = None if is_settled else attempt(second.name)
    if isinstance(graph, ModelError):
        if not isinstance(rival, Graph):
            raise graph
        span, title = first.consulted[0], TITLES[second.name]
        rival.note(span, f"{span.text} is read as in {title}, since the other reading is not valid")
        return rival
    if isinstance(rival, Graph) and (difference := first.first_difference(second)):
        # As when JAGS starts the loop 1:n+m at m + 1.
        if not (evidence.is_bugs_readable and graph.unused_count < rival.unused_count):
            raise ambiguity(difference)
        words = "is read as in WinBUGS, since the other reading leaves out observations"
        graph.note(difference, f"{difference.text} {words}")
    for span, words in () if dialect else first.surprises():
        graph.note(span, words)
    return graph


def _as_nimble(program: Program, evidence: Evidence, seed: int) -> Graph:
    graph = _Reading(program, evidence, False, seed, Dialect("nimble")).attempt()
    if isinstance(graph, ModelError):
        raise graph
    graph.dialect = "nimble"
    return graph


def declared_shape(
    program: Program, declaration: Variable, values: Mapping[str, Floats]
) -> tuple[int, ...] | None:
    """The shape in a `var` statement, if the constants and these data decide it."""
    evidence = Evidence(values, dict.fromkeys(values, "the data"))
    with suppress(ModelError):
        reading = _Reading(program, evidence, False, 0, Dialect("bugs"))
        reading.run_forward(program.constants, "const")
        layout = reading.layout([], reading.evidence)
        layout.context.used = names_in(children(declaration))
        define_arrays(layout, [], ignore_observations=False)
        return layout.declared_shape(declaration)
    return None


@dataclass
class _Reading:
    """The model as one dialect reads it."""

    program: Program
    evidence: Evidence
    fractional_counts: bool
    seed: int
    dialect: Dialect

    def attempt(self) -> Graph | ModelError:
        try:
            with np.errstate(all="ignore"):  # NaN and infinity are values here, and are checked
                self.run_forward(self.program.constants, "const")
                notes = self.run_forward(self.program.data_relations, "the data block")
                graph = self._build(self.program.relations, self.evidence)
        except ModelError as fault:
            return fault
        if self.dialect.consulted:
            graph.dialect = self.dialect.name
        graph.language = Language(
            self.dialect.name, self.dialect.has_signs_of_nimble, self.program.definitions
        )
        graph.notes[:0] = [*self.program.notes, *notes]
        return graph

    def run_forward(self, relations: list[Relation], origin: str) -> list[str]:
        """Runs statements once, and adds what they define to the data. Gives any notes."""
        if not relations:
            return []
        graph = self._build(relations, replace(self.evidence, inputs=(), ignore_observations=False))
        for plate in graph.unknown_plates:
            if not plate.law.can_draw or len(graph.mutual):
                raise ModelError("the data block cannot draw from this", plate.relation.span)
            draw_forward(plate)
        arrays = graph.defined_arrays()
        flow, memory = schedule(graph.store, join(arrays.values())), graph.store.memory()
        interpret(flow, memory, np.random.default_rng(self.seed) if graph.unknown_plates else None)
        require_numbers(graph, memory[0])
        values = {name: np.asarray(memory[0, cells]) for name, cells in arrays.items()}
        self.evidence = replace(
            self.evidence,
            values={**self.evidence.values, **values},
            origins={**dict.fromkeys(arrays, origin), **self.evidence.origins},
        )
        return graph.notes

    def layout(self, relations: list[Relation], evidence: Evidence) -> Layout:
        context = Context(Graph(given=set(evidence.values)), self.dialect, dict(evidence.origins))
        context.fractional_counts = self.fractional_counts
        context.childless = Roles(self.program).childless
        if self.program.definitions:
            from minibugs.graph.definitions import add_definitions

            add_definitions(context, self.program.definitions)
        for relation in relations:
            context.defined.add(relation.target.name)
            context.used |= relation.names_read()
            context.counters.update(loop.counter for loop in relation.loops)
        declarations = {d.name: d for d in self.program.declarations if d.subscripts}
        by_row = evidence.dialect != "jags"  # R would mean a flat vector to fill by column
        return Layout(context, declarations, evidence.values, evidence.inputs, by_row)

    def _build(self, relations: list[Relation], evidence: Evidence) -> Graph:
        layout = self.layout(relations, evidence)
        graph, context = layout.graph, layout.context
        define_arrays(layout, relations, evidence.ignore_observations)
        for relation in relations:
            if relation.stochastic:
                add = partial(add_stochastic, layout, evidence.ignore_observations)
                layout.each_part(add, relation)
        for define in context.formulas.values():
            define()
        _simplify(graph)
        if context.postponed:
            for finish in context.postponed:
                finish()
            _simplify(graph)
        if context.free_variables:
            _retire(graph, join(context.free_variables))
        if len(graph.mutual):
            self.dialect.marks.add("bugs")
        check_data(graph)
        if self.program.definitions:
            from minibugs.graph.normalisation import check_distributions

            check_distributions(graph, self.program.definitions)
        graph.plates = merge_like_plates(graph.plates)
        read = graph.store.mask(join(context.read))
        unread = graph.store.of_kind(Kind.COMPUTED) & ~read
        graph.sinks = [name for name, cells in graph.names.cells.items() if unread[cells].any()]
        note_unused_observations(graph, read)
        return graph


def _retire(graph: Graph, free: Ints) -> None:
    """Free variables have done their work, and no distribution may read them."""
    moving = graph.flow().downstream(graph.store.mask(free))
    for plate in graph.plates:
        if touching(plate.links, plate.rows, moving).any():
            raise ModelError(
                "this depends on the variable of a D(...), F(...) or H(...), which has no value",
                plate.relation.span,
                "for the state of differential equations, use the result of ode",
            )
    graph.store.declare(np.flatnonzero(moving), Kind.UNDEFINED, UNBOUNDED)


def _simplify(graph: Graph) -> None:
    store = graph.store
    find_mutual_parents(graph)
    simplify.declare_supports(graph)
    flow = Flow(graph.computed_nodes(), store.size)
    require_acyclic(graph, flow)
    simplify.inline_nodes(store, flow)
    for node in graph.computed_nodes():
        check_subscripts(graph, list(node.exprs) if isinstance(node, Map) else [])
    graph.plates = [part for plate in graph.plates for part in simplify.inline_plate(plate)]
    absorb_intervals(graph)
    for plate in graph.unknown_plates:
        simplify.declare_support(plate)
