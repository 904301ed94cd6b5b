"""A network and its cases to the graph IR, by way of its BUGS model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minibugs.algebra.indexing import (
    Floats,
    Ints,
    Mask,
    distinct,
    expand,
    group_rows,
    join,
    offsets,
)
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

_WORTH_SHARING = 4
"""Cases to a distinct case, on average, above which equal ones are computed once and weighted."""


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
    counts = cases.counts[cases.has_gap]
    return bool((counts % 1).any() or counts.sum() >= _WORTH_SHARING * len(counts))


def lower(text: ModelText, cases: Cases, share_gaps: bool) -> Lowered:
    rows, weights = _rows(cases, share_gaps)
    values = {f"prior.{text.names[k]}": x for k, x in text.priors.items() if not text.is_even(k)}
    for name, own in text.names.items():
        values[own] = cases.coded(name, rows)
    program = parse(source_from_text("the network's model", "\n".join(text.lines(str(len(rows))))))
    evidence = Evidence(values, dict.fromkeys(values, "the cases"))
    graph = build_graph(program, evidence)
    of_cell = np.ones(graph.store.size)
    for name, own in text.names.items():
        of_cell[graph.names.cells[own]] = weights[name]
    graph.plates = [
        plate
        if (weight := of_cell[plate.cells[:, 0]]).min() == 1 == weight.max()
        else replace(plate, weight=weight)
        for plate in graph.plates
    ]
    return Lowered(text, program, evidence, graph, share_gaps)


def _rows(cases: Cases, share_gaps: bool) -> tuple[Ints, dict[str, Floats]]:
    """The case in each row of the model's data, and each variable's weight in that row.

    To one variable, the complete cases that agree on its family are equal. So however many there
    are, about one for each entry of the tables is enough to carry their weight.
    """
    complete = np.flatnonzero(~cases.has_gap & (cases.counts > 0))
    weights: dict[str, Floats] = {}
    merged = {}
    for name in cases.nodes:
        columns = [cases.states[member][complete] for member in family(cases.nodes, name)]
        first, group = group_rows(columns, len(complete))
        merged[name] = complete[first], np.bincount(group, cases.counts[complete])
    carriers = distinct(join(rows for rows, _ in merged.values()))
    gapped = spelled_out(
        cases, np.where(cases.has_gap, cases.counts > 0 if share_gaps else cases.counts, 0.0)
    )
    for name, (rows, counts) in merged.items():
        carried = np.bincount(np.searchsorted(carriers, rows), counts, len(carriers))
        *above, own = (cases.states[member][gapped] == GAP for member in family(cases.nodes, name))
        # The weight of a gap is its number of copies, and a child of it counts once in each.
        counts_once = (np.any(above, axis=0) & ~own) | (not share_gaps)
        weights[name] = np.append(carried, np.where(counts_once, 1, cases.counts[gapped]))
    return np.append(carriers, gapped), weights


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
