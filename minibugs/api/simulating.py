"""Draws data sets from a model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from minibugs.algebra.indexing import Floats, join
from minibugs.algebra.store import Kind, set_values
from minibugs.api.model import Model, opened
from minibugs.api.problem import (
    DataSource,
    ModelSource,
    Problem,
    require_count,
    seed_or_random,
)
from minibugs.catalog.distributions import common_entry
from minibugs.codegen.runner import Runner
from minibugs.data import write_data
from minibugs.errors import DataError, ModelError
from minibugs.estimate.point_estimates import bounds_of
from minibugs.graph.checks import fault_at
from minibugs.graph.forward import draw_forward
from minibugs.graph.initial_values import NOTHING_GIVEN, Given
from minibugs.graph.inputs import as_list
from minibugs.graph.transformed import inverted, transformations
from minibugs.structure.target import has_parents
from minibugs.syntax.tree import Call, Relation

DataFormat = Literal["r", "list", "json", "csv"]


class Simulation(dict[str, Floats]):
    """A data set, as `data=` takes it. `truth` has the other random nodes' values behind it."""

    truth: dict[str, Floats]

    def to_text(self, format: DataFormat = "r") -> str:
        comments = [
            f"# {name} was {float(x):.6g}\n" for name, x in self.truth.items() if x.ndim == 0
        ]
        heading = "".join(comments) if format in ("r", "list") else ""
        return heading + write_data(self, format)


def _is_bare_likelihood(relation: Relation, data: Mapping[str, Floats]) -> bool:
    """dloglik, or the zeros or ones trick. Of dummies in the data, only the name tells."""
    assert isinstance(relation.value, Call)
    if relation.value.name == "dloglik":
        return True
    name, entry = relation.target.name, common_entry(relation.value.name)
    if name not in data or entry is None or entry.trick is None:
        return False
    word = name.lower().partition(".")[0].rstrip("s")
    return word == entry.trick.word and bool((data[name] == entry.trick.dummy).all())


def _untransformed(problem: Problem) -> tuple[Problem, dict[str, str]]:
    """The model with its data computed from the nodes that were computed from them.

    Also gives the name of the data behind each such node.
    """
    program, evidence = problem.program, problem.inputs.evidence
    for relation in program.relations:
        if relation.stochastic and _is_bare_likelihood(relation, evidence.values):
            raise ModelError(
                "no data can be drawn from a likelihood that is given only by its formula",
                relation.span,
                "give the data a distribution of their own",
            )
    inverses = {}
    for relation in transformations(program, problem.prior.graph):
        if (inverse := inverted(program, relation)) is None:
            name = relation.target.name
            raise ModelError(
                f"{name} gets its values here, so no data can be worked out from a draw of it",
                relation.span,
                f"take this statement out, to draw {name} itself; "
                "a likelihood from the zeros or ones trick cannot be drawn from",
            )
        inverses[relation] = inverse
    if not inverses:
        return problem, {}
    program = replace(
        program,
        data_relations=[r for r in program.data_relations if r not in inverses],
        relations=[*(r for r in program.relations if r not in inverses), *inverses.values()],
    )
    raw_names = {r.target.name: inverse.target.name for r, inverse in inverses.items()}
    values = {n: x * np.nan if n in raw_names.values() else x for n, x in evidence.values.items()}
    return replace(problem.with_evidence(values=values), program=program), raw_names


class Simulator:
    """A model that is ready to draw data sets from, with some parameters at given values."""

    def __init__(self, problem: Problem, values: DataSource, monitor: Sequence[str]) -> None:
        self.notes = list(problem.inputs.notes)
        self.problem, raw_names = _untransformed(problem)
        self.graph = graph = self.problem.prior.graph.copy()
        self.random = list(
            dict.fromkeys(r.target.name for r, _ in graph.definitions if r.stochastic)
        )
        self.observables = list(monitor) or self._observables(raw_names)
        self.observables = [raw_names.get(name, name) for name in self.observables]
        observed = [graph.names.require(name) for name in self.observables]
        self.given, self._constants = self._given(values), self._not_drawn({*raw_names.values()})
        self.store = store = graph.store.copy()
        self.wanted = join([*observed, *(graph.names.cells[name] for name in self.random)])
        is_given = store.mask(self.given.cells)
        for plate in (
            part
            for each in graph.unknown_plates
            for part in each.where(~is_given[each.cells].any(axis=1))
        ):
            if not plate.law.can_draw or np.isin(plate.cells, graph.mutual).any():
                name = graph.names.listing(plate.cells)
                raise ModelError(
                    f"the prior of {name} cannot be drawn from",
                    plate.relation.span,
                    "give its value, with --set or --values",
                )
            draw_forward(plate.on(store))
        self._runner = Runner(store, self.wanted)

    def _observables(self, transformed: Collection[str]) -> list[str]:
        """The random arrays in the data, except parameters; or else those with no children."""
        program, graph = self.problem.program, self.graph
        read = {
            name
            for r in program.relations
            for name in replace(r, loops=()).names_read() - {r.target.name}
        }
        leaves = [name for name in self.random if name not in read]
        loops = {id(loop) for r in program.relations if r.target.name in leaves for loop in r.loops}
        beside = {r.target.name for r in program.relations if loops & set(map(id, r.loops))}
        parents = {plate.relation.target.name for plate in graph.plates if has_parents(plate)}
        named = {name for file in program.data_files for name in file.names} | graph.given
        # Bounds that the prior has dropped were data: they stood for censored observations.
        bounded = {r.target.name for r in program.relations if r.bounds}
        kept = graph.store.mask(join(plate.cells for plate in graph.plates if plate.law.is_bounded))
        named |= {
            n for n in bounded & graph.names.cells.keys() if not kept[graph.names.cells[n]].any()
        }
        found = [
            name
            for name in self.random
            if name in named and (name in leaves or name in beside | parents)
        ]
        return list(dict.fromkeys([*found, *transformed])) or leaves

    def _given(self, values: DataSource) -> Given:
        graph, data = self.graph, self.problem.inputs.evidence.values
        kept = {
            name: data[name]
            for name in self.random
            if name in data and name not in self.observables
        }
        notes: list[str] = []
        prior, sources = self.problem.prior, as_list(values)
        parts = prior.initial_values(kept, []) if kept else [NOTHING_GIVEN]
        parts += prior.initial_values(sources, notes) if sources else []
        if notes:
            raise DataError(notes[0], hint=f"its random nodes are {', '.join(self.random)}")
        given = Given(join(p.cells for p in parts), np.concatenate([p.values for p in parts]))
        low, high = bounds_of(graph.store, given.cells)
        for k in np.flatnonzero((given.values < low) | (given.values > high))[:1]:
            raise DataError(
                f"{graph.names.element(int(given.cells[k]))} cannot be {given.values[k]:g}: "
                f"its prior runs from {low[k]:g} to {high[k]:g}"
            )
        for k in np.flatnonzero(graph.store.is_whole(given.cells) & (given.values % 1 != 0))[:1]:
            name = graph.names.element(int(given.cells[k]))
            raise DataError(f"{name} cannot be {given.values[k]:g}: it is a whole number")
        return given

    def _not_drawn(self, raw: set[str]) -> dict[str, Floats]:
        """The data that every data set repeats, with any fixed elements of a random array."""
        found = {}
        for name, x in self.problem.inputs.evidence.values.items():
            if name in self.random:
                fixed = self.graph.data_at(self.graph.names.cells[name]).reshape(x.shape)
                if not np.isnan(fixed + x).all():
                    found[name] = np.where(np.isnan(fixed), np.nan, x)
            elif name not in raw:
                found[name] = x
        return found

    def draw(self, rng: np.random.Generator) -> Simulation:
        graph, memory = self.graph, self.graph.memory(self.store)
        set_values(memory, self.given.cells, self.given.values)
        self._runner.run(memory, rng)
        drawn = self.wanted[self.store.kind[self.wanted] > Kind.INPUT]
        if len(failed := drawn[~np.isfinite(memory[0, drawn])]):
            fault = fault_at(graph, memory[:, : graph.store.size], every_row=True)
            raise ModelError(
                f"a draw of {graph.names.element(int(failed[0]))} is not a number"
                + (f": {fault.message}" if fault else ""),
                graph.span(int(failed[0])),
                "a vague prior gives extreme values; give the parameters with --set or --values",
            )
        arrays = {name: np.asarray(memory[0, cells]) for name, cells in graph.names.cells.items()}
        result = Simulation(self._constants)
        for name in self.observables:
            defined = join(
                cells
                for r, cells in graph.definitions
                if r.target.name == name and not r.stochastic
            )
            computed = np.isin(graph.names.cells[name], defined) & (name in self.random)
            result[name] = np.where(computed, np.nan, arrays[name])
        result.truth = {name: arrays[name] for name in self.random if name not in self.observables}
        return result

    def draws(self, count: int, seed: int) -> Iterator[Simulation]:
        return (
            self.draw(np.random.default_rng(own))
            for own in np.random.SeedSequence(seed).spawn(count)
        )


def simulator(
    model: Model, data: DataSource, values: DataSource, monitor: Any, seed: int
) -> Simulator:
    problem = Problem.load(
        model.program,
        model.data if data is None else data,
        model.reading,
        seed,
        files_are_optional=True,
    )
    return Simulator(problem, values, as_list(monitor))


@overload
def simulate(
    model: ModelSource | Model, data: DataSource = None, *, count: None = None, **options: Any
) -> Simulation: ...
@overload
def simulate(
    model: ModelSource | Model, data: DataSource = None, *, count: int, **options: Any
) -> list[Simulation]: ...
def simulate(
    model: ModelSource | Model,
    data: DataSource = None,
    *,
    values: DataSource = None,
    monitor: str | Sequence[str] | None = None,
    count: int | None = None,
    seed: int | None = None,
    **reading: Any,
) -> Simulation | list[Simulation]:
    """A data set, or a list of `count`. Parameters come from `values`, or else from their priors.

    `data` gives sizes and covariates. `monitor` names the arrays to draw, if the default is wrong.
    """
    require_count("the count", count, 1, 1e7)
    seed = seed_or_random(seed)
    drawn = list(
        simulator(opened(model, reading), data, values, monitor, seed).draws(count or 1, seed)
    )
    return drawn[0] if count is None else drawn
