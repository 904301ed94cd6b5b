"""A network and its cases to the graph IR, by way of its BUGS model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, expand, join, offsets
from minibugs.errors import DataError
from minibugs.graph.build import Evidence, build_graph
from minibugs.graph.model import Graph
from minibugs.limits import MAX_ELEMENTS
from minibugs.networks.cases import GAP, Cases
from minibugs.networks.model_text import ModelText
from minibugs.networks.nodes import Tables, family
from minibugs.structure.target import informed
from minibugs.syntax import parse
from minibugs.syntax.tree import Program
from minibugs.text import source_from_text

RULED_OUT_HINT = "a probability of 0 stays 0: replace it by a small number, or use --bdeu"
_WORTH_SHARING = 4


@dataclass(frozen=True)
class Lowered:
    """A flat array here has the entries of all the tables in turn."""

    text: ModelText
    program: Program
    evidence: Evidence
    graph: Graph
    shares_gaps: bool
    """Whether equal cases share the unknowns for their gaps, which must then be summed out."""

    @property
    def arrays(self) -> dict[str, str]:
        """The model's name for each table."""
        return {name: f"p.{own}" for name, own in self.text.names.items()}

    @cached_property
    def cells(self) -> Ints:
        return join(self.graph.names.cells[array] for array in self.arrays.values())

    @cached_property
    def prior(self) -> Floats:
        return self.flat(self.text.priors)

    @cached_property
    def row(self) -> Ints:
        """For each entry, the number of its row."""
        priors = self.text.priors.values()
        return expand(join(np.full(p.size // p.shape[-1], p.shape[-1]) for p in priors))[0]

    @cached_property
    def informed(self) -> Mask:
        """The graph's cells that the cases bear on."""
        return informed(self.graph, self.cells)

    @property
    def monitors(self) -> list[str]:
        """The rows that can vary. One that allows a single state would look like a stuck chain."""
        found = []
        for name, array in self.arrays.items():
            varies = np.count_nonzero(self.text.priors[name], axis=-1) > 1
            rows = ("".join(f"{k + 1}," for k in row) for row in np.argwhere(varies))
            found += [array] if varies.all() else [f"{array}[{row}]" for row in rows]
        return found

    @property
    def has_gaps(self) -> bool:
        """Whether any gap matters, as it does if something below it is observed."""
        return bool(self.informed[np.setdiff1d(self.graph.unknowns(), self.cells)].any())

    def flat(self, tables: Tables) -> Floats:
        return np.concatenate([table.ravel() for table in tables.values()])

    def tables(self, flat: Floats) -> dict[str, Floats]:
        priors = self.text.priors
        parts = np.split(flat, offsets(np.array([p.size for p in priors.values()]))[1:-1])
        return {name: x.reshape(priors[name].shape) for name, x in zip(priors, parts, strict=True)}

    def row_totals(self, flat: Floats) -> Floats:
        """For each entry, the sum of its row."""
        return np.asarray(np.bincount(self.row, flat)[self.row], np.float64)


def gains_by_sharing(cases: Cases) -> bool:
    """Whether the cases with gaps repeat so often that summing beats sampling each gap."""
    counts = cases.counts[_has_gap(cases)]
    return bool((counts % 1).any() or counts.sum() >= _WORTH_SHARING * len(counts))


def lower(text: ModelText, cases: Cases, share_gaps: bool) -> Lowered:
    _require_possible(text.priors, cases)
    is_split = _has_gap(cases) & (not share_gaps)
    rows = spelled_out(cases, np.where(is_split, cases.counts, cases.counts > 0))
    weight = np.where(is_split, 1.0, cases.counts)[rows]
    missing = {name: states[rows] == GAP for name, states in cases.states.items()}
    values = {f"prior.{text.names[k]}": x for k, x in text.priors.items() if not text.is_even(k)}
    for name, own in text.names.items():
        values[own] = np.where(missing[name], np.nan, cases.states[name][rows] + 1.0)
    program = parse(source_from_text("the network's model", "\n".join(text.lines(str(len(rows))))))
    evidence = Evidence(values, dict.fromkeys(values, "the cases"))
    graph = build_graph(program, evidence)
    if (weight != 1).any():
        of_cell = np.ones(graph.store.size)
        for name, own in text.names.items():
            # A child of a gap counts once in each copy of that gap.
            below_gap = np.any([missing[parent] for parent in cases.nodes[name].parents], axis=0)
            of_cell[graph.names.cells[own]] = np.where(below_gap & ~missing[name], 1, weight)
        graph.plates = [
            plate if plate.shape else replace(plate, weight=of_cell[plate.cells[:, 0]])
            for plate in graph.plates
        ]
    return Lowered(text, program, evidence, graph, share_gaps)


def spelled_out(cases: Cases, copies: Floats) -> Ints:
    """The number of each distinct case, repeated so many times."""
    if (copies % 1).any():
        problem = "has a fractional count, but each case needs a row of its own here"
        raise cases.error(int(np.argmax(copies % 1)), problem, "round the counts")
    if copies.sum() * len(cases.nodes) > MAX_ELEMENTS:
        raise DataError(
            f"{copies.sum():,.0f} separate cases pass the limit of {MAX_ELEMENTS:,} cells",
            hint="use fewer cases",
        )
    return np.arange(len(copies)).repeat(copies.astype(np.int64))


def _has_gap(cases: Cases) -> Mask:
    return np.asarray(np.any([states == GAP for states in cases.states.values()], axis=0))


def _require_possible(priors: Tables, cases: Cases) -> None:
    """A Dirichlet parameter of 0 rules a state out, whatever the cases say."""
    for name in (name for name, prior in priors.items() if not prior.all()):
        members, possible = family(cases.nodes, name), priors[name] > 0
        for axis in range(possible.ndim):  # GAP then indexes a last place that stands for any state
            possible = np.append(possible, possible.any(axis=axis, keepdims=True), axis)
        index = tuple(cases.states[member] for member in members)
        for case in np.flatnonzero(~possible[index] & (cases.counts > 0))[:1]:
            known = [(member, k) for member in members if (k := cases.states[member][case]) != GAP]
            seen = ", ".join(f"{member}={cases.nodes[member].states[k]}" for member, k in known)
            raise cases.error(int(case), f"has {seen}, which the prior rules out", RULED_OUT_HINT)
