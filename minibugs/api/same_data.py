"""Models can be compared only if they give a distribution to the same values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from minibugs.algebra.indexing import Floats, Ints, Mask, join
from minibugs.algebra.nodes import touching
from minibugs.algebra.store import Kind
from minibugs.api.problem import Problem
from minibugs.catalog.discrete import INTERVAL, ROUNDED, SUM
from minibugs.errors import ModelError
from minibugs.graph.model import Graph, Plate
from minibugs.graph.transformed import data_behind


def matching_cells(problems: Sequence[Problem], names: Sequence[str], what: str) -> list[Ints]:
    """The observed cells of each model, in one order. `what` is to be compared."""
    seen = [_observations(problem) for problem in problems]
    if any(own.keys() != seen[0].keys() for own in seen):
        seen = [_observations(problem, by_indicators=True) for problem in problems]
    for name, own in zip(names, seen, strict=True):
        _require_same_data(f"the {what} of {names[0]} and {name}", seen[0], own)
    return [join(own[key].cells for key in seen[0]) for own in seen]


class _Observed(NamedTuple):
    """What a model observes of one array."""

    node: str
    cells: Ints
    elements: Floats
    """A line for each: its place in the array, and its value or, if it is censored, its bounds."""
    is_discrete: Mask


def _observations(problem: Problem, by_indicators: bool = False) -> dict[str, _Observed]:
    """By the data that they come from, which have another name if the model transforms them.

    With `by_indicators`, a probit's `y ~ dinterval(z, 0)` observes y, and not a censored z.
    """
    graph, store = problem.graph, problem.graph.store
    is_observed, is_discrete = store.mask(), store.mask()
    for plate in _informative(graph):
        is_observed[plate.cells] = plate.censored | (store.kind[plate.cells] == Kind.FIXED)
        is_discrete[plate.cells] = _is_discrete(plate)
    counted_as = np.arange(store.size)
    if by_indicators:
        latent, indicators = _never_seen(graph).T
        is_observed[latent], counted_as[indicators] = False, latent
        is_observed[indicators] = is_discrete[indicators] = True
    found = {}
    for node, array in graph.defined_arrays().items():
        if len(places := np.flatnonzero(is_observed[array.ravel("F")])):
            cells = array.ravel("F")[places]
            sources = data_behind(problem.program, node, problem.inputs.evidence.values)
            key = ", ".join(sorted(sources)) or node
            elements = np.column_stack([places, store.low[cells], store.high[cells]])
            found[node if key in found else key] = _Observed(
                node, counted_as[cells], elements, is_discrete[cells]
            )
    return found


def _never_seen(graph: Graph) -> Ints:
    """The `indicators` of the censored values of which they alone tell."""
    latent, store = graph.indicators[:, 0], graph.store
    seen = {plate.relation.target.name for plate in graph.plates if plate.observed}
    is_hidden = store.mask(
        join(
            plate.cells
            for plate in graph.plates
            if plate.censored
            and plate.relation.target.name not in seen
            and all(bounds.kind == "T" for bounds in plate.relation.bounds)
        )
    )
    return np.asarray(graph.indicators[is_hidden[latent] & (np.bincount(latent)[latent] == 1)])


def _informative(graph: Graph) -> Iterator[Plate]:
    """The evidence, without the dinterval nodes of values that were seen, which say no more."""
    is_open = graph.store.of_kind(Kind.UNKNOWN) | graph.store.of_kind(Kind.COMPUTED)
    for plate in graph.plates:
        if plate.distribution.function:
            yield from plate.where(touching(plate.links, plate.rows, is_open))
        elif plate.is_evidence:
            yield plate


def _is_discrete(plate: Plate) -> bool:
    if plate.distribution is SUM:
        return all(plate.law.store.facts(link.cell_sets).whole for link in plate.links)
    return plate.law.space.discrete or plate.distribution in (INTERVAL, ROUNDED)


def _require_same_data(
    subject: str, first: dict[str, _Observed], second: dict[str, _Observed]
) -> None:
    def refusal(
        cause: str, hint: str = "let both give a distribution to the same data"
    ) -> ModelError:
        return ModelError(f"{subject} cannot be compared: {cause}", hint=hint)

    if first.keys() != second.keys():
        one, other = (", ".join(each) or "nothing" for each in (first, second))
        raise refusal(f"the first observes {one}, and the second {other}")
    for data, a in first.items():
        b = second[data]
        if not np.array_equal(a.elements[:, 0], b.elements[:, 0]):
            counts = f"{len(a.elements)} and {len(b.elements)}"
            raise refusal(f"they observe different elements of {data}, {counts} of them")
        if not np.allclose(a.elements, b.elements, rtol=1e-12, atol=0):
            if {a.node, b.node} == {data}:
                raise refusal(f"they have different values of {data}")
            raise refusal(
                f"they observe {data} on different scales, as {a.node} and {b.node}",
                "transform the data in the same way in both, or use a distribution such as dlnorm",
            )
        if (a.is_discrete != b.is_discrete).any():
            raise refusal(
                f"one gives {data} probabilities, and the other a density",
                "use discrete distributions in both, or continuous ones in both",
            )
